package dashboard

import (
	"bytes"
	"context"
	"html/template"
	"net/http"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/orderd/orderd/internal/text"
	"github.com/orderd/orderd/server/internal/auth"
)

// storeTimeout is how long a page waits for the store before it says so.
const storeTimeout = 5 * time.Second

var (
	searchPage = parse("search.html")
	signInPage = parse("signin.html")
	errorPage  = parse("error.html")
)

// A page has a template for each role that can sign in, so that any part of it can
// ask what the role may do. Each is parsed when it is first needed.
type page map[auth.Role]func() *template.Template

func parse(name string) page {
	variants := page{}
	for _, role := range []auth.Role{auth.Viewer, auth.Support, auth.Admin} {
		variants[role] = sync.OnceValue(func() *template.Template {
			access := template.FuncMap{"may": func(method string) bool { return may(role, method) }}
			return template.Must(template.New("layout.html").Funcs(formats).Funcs(access).
				ParseFS(files, "templates/layout.html", "templates/parts.html", "templates/buttons.html", "templates/limits.html", "templates/"+name))
		})
	}
	return variants
}

// frame is what the layout shows around a page's own view.
type frame struct {
	View    any
	Section string // the first part of the path
	Version string
	Caller  *auth.Caller // nil unless somebody has signed in
	Live    bool         // whether fetching the page again is harmless
}

func (d *Dashboard) render(w http.ResponseWriter, r *http.Request, code int, page page, view any) {
	section, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	var body bytes.Buffer
	err := page[d.roleOf(r)]().Execute(&body, frame{
		View: view, Section: section, Version: d.config.Version,
		Caller: callerOf(r), Live: r.Method == http.MethodGet,
	})
	if err != nil {
		d.config.Logger.Error("dashboard page not rendered", "path", r.URL.Path, "error", err)
		http.Error(w, "The page could not be rendered. The server's log says why.", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(code)
	_, _ = body.WriteTo(w) // It fails only if the browser has left.
}

// show returns the handler of a page, which fills a template with the view that read returns.
func show[View any](d *Dashboard, name string, read func(*http.Request) (View, error)) http.Handler {
	page := parse(name)
	return d.handle(func(w http.ResponseWriter, r *http.Request) error {
		view, err := read(r)
		if err == nil {
			d.render(w, r, http.StatusOK, page, view)
		}
		return err
	})
}

type errorView struct{ Title, Message, Back string }

// handle gives a handler its deadline, and shows the gRPC error that it returns.
func (d *Dashboard) handle(serve func(http.ResponseWriter, *http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), storeTimeout)
		defer cancel()
		r = r.WithContext(ctx)
		if err := serve(w, r); err != nil {
			code, title := explain(err)
			d.render(w, r, code, errorPage, errorView{title, status.Convert(err).Message(), backTo(r)})
		}
	})
}

func explain(err error) (code int, title string) {
	switch status.Code(err) {
	case codes.NotFound:
		return http.StatusNotFound, "Not found"
	case codes.InvalidArgument:
		return http.StatusBadRequest, "That request is not valid"
	case codes.Unauthenticated:
		return http.StatusUnauthorized, "You have been signed out"
	case codes.PermissionDenied:
		return http.StatusForbidden, "Your token does not allow that"
	case codes.FailedPrecondition:
		return http.StatusConflict, "Nothing was changed"
	case codes.ResourceExhausted:
		return http.StatusServiceUnavailable, "The server is overloaded"
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled:
		return http.StatusServiceUnavailable, "The store is not answering"
	default:
		return http.StatusInternalServerError, "Something went wrong"
	}
}

var errNoSuchPage = status.Error(codes.NotFound, "The dashboard has no such page.")

func noSuchPage(http.ResponseWriter, *http.Request) error { return errNoSuchPage }

// field returns a query parameter as valid text of a modest length. gRPC would
// refuse to send anything else, with an error that explains nothing.
func field(r *http.Request, name string) string {
	return text.Clip(r.URL.Query().Get(name), text.MaxNote)
}

// pathID is like field for the {id} in the path.
func pathID(r *http.Request) string {
	return text.Clip(r.PathValue("id"), text.MaxNote)
}
