package dashboard

import (
	"context"
	"net/http"
	"path"
	"strings"

	"google.golang.org/grpc/metadata"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/server/internal/auth"
)

type signInView struct {
	Next    string
	Refused bool
}

// mayLook lets in whoever may call GetPool. The charts tell as much as that method does.
func mayLook(caller *auth.Caller) bool {
	return caller != nil && caller.Role.May(activev1.PoolService_GetPool_FullMethodName)
}

type callerKey struct{}

// callerOf returns nil unless the request has passed [Dashboard.signedIn] with a token.
func callerOf(r *http.Request) *auth.Caller {
	caller, _ := r.Context().Value(callerKey{}).(*auth.Caller)
	return caller
}

// roleOf returns the role of the request's operator. Somebody who has yet to sign in gets no buttons.
func (d *Dashboard) roleOf(r *http.Request) auth.Role {
	switch caller := callerOf(r); {
	case d.config.Tokens == nil:
		return auth.Admin
	case caller == nil:
		return auth.Viewer
	default:
		return caller.Role
	}
}

// may reports whether a role may make a change, given by the short name of its method, such as "EraseOrder".
func may(role auth.Role, method string) bool {
	for fullName := range actionNames {
		if path.Base(fullName) == method {
			return role.May(fullName)
		}
	}
	return false
}

// signedIn makes the calls of a page carry its operator's token. It shows
// everyone else the sign-in form in place of the page.
func (d *Dashboard) signedIn(next http.Handler) http.Handler {
	if d.config.Tokens == nil {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch token, caller := d.identify(r); {
		case mayLook(caller):
			next.ServeHTTP(w, r.WithContext(context.WithValue(withBearer(r.Context(), token), callerKey{}, caller)))
		case r.Method == http.MethodGet:
			d.askForToken(w, r, signInView{Next: r.URL.RequestURI()})
		default:
			d.askForToken(w, r, signInView{Next: "/"})
		}
	})
}

func withBearer(ctx context.Context, token string) context.Context {
	return metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
}

// identify returns the token in the request's header, or else that of its session.
// The caller is nil if there is none, or the token has been removed since sign-in.
func (d *Dashboard) identify(r *http.Request) (token string, caller *auth.Caller) {
	if token, ok := auth.Bearer(r.Header.Get("Authorization")); ok {
		if caller := d.config.Tokens.Identify(token); mayLook(caller) {
			return token, caller
		}
	}
	if session, ok := d.sessions.find(r); ok {
		return session.token, d.config.Tokens.Refresh(session.caller)
	}
	return "", nil
}

func (d *Dashboard) askForToken(w http.ResponseWriter, r *http.Request, view signInView) {
	w.Header().Set("WWW-Authenticate", `Bearer realm="orderd"`)
	d.render(w, r, http.StatusUnauthorized, signInPage, view)
}

func (d *Dashboard) signIn(w http.ResponseWriter, r *http.Request) {
	token, next := strings.TrimSpace(r.PostFormValue("token")), localPath(r.PostFormValue("next"))
	caller := d.config.Tokens.Identify(token)
	if !mayLook(caller) {
		d.config.Logger.Warn("dashboard sign-in refused", "peer", r.RemoteAddr)
		d.askForToken(w, r, signInView{Next: next, Refused: true})
		return
	}
	d.sessions.start(w, r, token, caller)
	http.Redirect(w, r, next, http.StatusSeeOther)
}

func (d *Dashboard) signOut(w http.ResponseWriter, r *http.Request) {
	d.sessions.end(w, r)
	http.Redirect(w, r, "/", http.StatusSeeOther)
}
