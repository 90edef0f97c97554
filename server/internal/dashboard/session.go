package dashboard

import (
	"crypto/rand"
	"crypto/sha256"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/orderd/orderd/server/internal/auth"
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
	token  string
	caller *auth.Caller // as it was at sign-in
	ends   time.Time
}

func newSessions() *sessions {
	return &sessions{cookie: "orderd-" + rand.Text()[:8], open: map[sessionKey]session{}}
}

func (s *sessions) start(w http.ResponseWriter, r *http.Request, token string, caller *auth.Caller) {
	id, now := rand.Text(), time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.open, func(_ sessionKey, old session) bool { return now.After(old.ends) })
	s.open[sha256.Sum256([]byte(id))] = session{token: token, caller: caller, ends: now.Add(sessionLife)}
	s.setCookie(w, r, id, sessionLife)
}

func (s *sessions) end(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, s.key(r))
	s.setCookie(w, r, "", -time.Second)
}

// find returns the session of the request's browser.
func (s *sessions) find(r *http.Request) (session, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := s.open[s.key(r)]
	return found, time.Now().Before(found.ends)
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
