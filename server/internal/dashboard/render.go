package dashboard

import (
	"bytes"
	"context"
	"html/template"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/orderd/orderd/internal/text"
)

// storeTimeout is how long a page waits for the store before it says so.
const storeTimeout = 5 * time.Second

var (
	overviewPage      = parse("overview.html")
	ordersPage        = parse("orders.html")
	ticketsPage       = parse("tickets.html")
	notificationsPage = parse("notifications.html")
	ticketPage        = parse("ticket.html")
	searchPage        = parse("search.html")
	poolPage          = parse("pool.html")
	signInPage        = parse("signin.html")
	errorPage         = parse("error.html")
)

func parse(page string) *template.Template {
	return template.Must(template.New("layout.html").Funcs(formats).
		ParseFS(files, "templates/layout.html", "templates/parts.html", "templates/buttons.html", "templates/limits.html", "templates/"+page))
}

// frame is what the layout shows around a page's own view.
type frame struct {
	View    any
	Section string // the first part of the path
	Version string
	Tokens  bool
	Live    bool // whether fetching the page again is harmless
}

func (d *Dashboard) render(w http.ResponseWriter, r *http.Request, code int, page *template.Template, view any) {
	section, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	var body bytes.Buffer
	err := page.Execute(&body, frame{
		View: view, Section: section, Version: d.config.Version,
		Tokens: d.config.IsAdmin != nil, Live: r.Method == http.MethodGet,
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

func noSuchPage(http.ResponseWriter, *http.Request) error {
	return status.Error(codes.NotFound, "The dashboard has no such page.")
}

// field returns a query parameter as valid text of a modest length. gRPC would
// refuse to send anything else, with an error that explains nothing.
func field(r *http.Request, name string) string {
	return text.Clip(r.URL.Query().Get(name), text.MaxNote)
}

// pathID is like field for the {id} in the path.
func pathID(r *http.Request) string {
	return text.Clip(r.PathValue("id"), text.MaxNote)
}
