package dashboard

import (
	"crypto/rand"
	"crypto/sha256"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/metadata"
)

const sessionLife = 12 * time.Hour

// sessions are the browsers that have signed in. A cookie goes to every port of
// its host, so it holds a random id and never the token.
type sessions struct {
	// cookie differs by process, so that replicas on one host keep a session each.
	cookie string

	mu   sync.Mutex
	open map[sessionKey]session
}

// sessionKey is a hash, so that the time a lookup takes says nothing of an id.
type sessionKey [sha256.Size]byte

type session struct {
	token string
	ends  time.Time
}

func newSessions() *sessions {
	return &sessions{cookie: "orderd-" + rand.Text()[:8], open: map[sessionKey]session{}}
}

func (s *sessions) start(w http.ResponseWriter, r *http.Request, token string) {
	id, now := rand.Text(), time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.open, func(_ sessionKey, old session) bool { return now.After(old.ends) })
	s.open[sha256.Sum256([]byte(id))] = session{token: token, ends: now.Add(sessionLife)}
	s.setCookie(w, r, id, sessionLife)
}

func (s *sessions) end(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, s.key(r))
	s.setCookie(w, r, "", -time.Second)
}

// token returns the token that the request's browser signed in with.
func (s *sessions) token(r *http.Request) (string, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := s.open[s.key(r)]
	return found.token, time.Now().Before(found.ends)
}

func (s *sessions) key(r *http.Request) sessionKey {
	cookie, err := r.Cookie(s.cookie)
	if err != nil {
		return sessionKey{}
	}
	return sha256.Sum256([]byte(cookie.Value))
}

func (s *sessions) setCookie(w http.ResponseWriter, r *http.Request, id string, life time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: s.cookie, Value: id, Path: "/", MaxAge: int(life.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode,
		// The Origin tells of TLS that ends at a proxy.
		Secure: r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https://"),
	})
}

type signInView struct {
	Next    string
	Refused bool
}

// adminsOnly makes the calls of a page carry its operator's token. It shows
// everyone else the sign-in form in place of the page.
func (d *Dashboard) adminsOnly(next http.Handler) http.Handler {
	if d.config.IsAdmin == nil {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch token, ok := d.adminToken(r); {
		case ok:
			next.ServeHTTP(w, r.WithContext(metadata.AppendToOutgoingContext(r.Context(), "authorization", "Bearer "+token)))
		case r.Method == http.MethodGet:
			d.askForToken(w, r, signInView{Next: r.URL.RequestURI()})
		default:
			d.askForToken(w, r, signInView{Next: "/"})
		}
	})
}

// adminToken returns the admin's token in the request's header, or else in its session.
func (d *Dashboard) adminToken(r *http.Request) (token string, ok bool) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") && d.config.IsAdmin(token) {
		return token, true
	}
	token, ok = d.sessions.token(r)
	return token, ok && d.config.IsAdmin(token)
}

func (d *Dashboard) askForToken(w http.ResponseWriter, r *http.Request, view signInView) {
	w.Header().Set("WWW-Authenticate", `Bearer realm="orderd"`)
	d.render(w, r, http.StatusUnauthorized, signInPage, view)
}

func (d *Dashboard) signIn(w http.ResponseWriter, r *http.Request) {
	token, next := strings.TrimSpace(r.PostFormValue("token")), localPath(r.PostFormValue("next"))
	if !d.config.IsAdmin(token) {
		d.config.Logger.Warn("dashboard sign-in refused", "peer", r.RemoteAddr)
		d.askForToken(w, r, signInView{Next: next, Refused: true})
		return
	}
	d.sessions.start(w, r, token)
	http.Redirect(w, r, next, http.StatusSeeOther)
}

func (d *Dashboard) signOut(w http.ResponseWriter, r *http.Request) {
	d.sessions.end(w, r)
	http.Redirect(w, r, "/", http.StatusSeeOther)
}
