package auth

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
)

// A Token is one that the server is told to accept.
type Token struct {
	Secret string
	Role   Role
	Name   string // may be empty
	// Backend, unless it is empty, is the backend whose orders the token is for. One token may be given for several.
	Backend string
}

// kind says where to look for a token that an error is about.
func (t Token) kind() string {
	if t.Backend != "" {
		return "a token in the token_file of " + t.Backend
	}
	return t.Role.token()
}

// A Caller is whoever shows a token. It never changes, and does not hold the token.
type Caller struct {
	Role Role
	// Name is the token's name, or else its role and the start of its digest.
	Name string

	backends []string // It sees only their orders, or all if there are none.
	digest   digest
	// since is the generation that added the token. It tells a token that was
	// removed and put back from one that stayed.
	since int
}

// Tokens are looked up by digest, so the time that takes says nothing of a token.
type digest [sha256.Size]byte

func digestOf(secret string) digest { return sha256.Sum256([]byte(secret)) }

// Tokens are those that the server accepts. The zero value accepts none.
type Tokens struct {
	// callers is swapped whole, so that a lookup takes no lock.
	callers atomic.Pointer[map[digest]*Caller]

	mu         sync.Mutex
	generation int // counts the calls of Replace
	waiting    map[*waitingCall]struct{}
}

// Replace makes given the only tokens, and ends the streams and long polls that
// they no longer allow. After an error, nothing has changed.
func (t *Tokens) Replace(given []Token) error {
	callers, err := callersOf(given)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.generation++
	for digest, caller := range callers {
		caller.since = t.generation
		if was := t.lookUp(digest); was != nil {
			caller.since = was.since
		}
	}
	t.callers.Store(&callers)
	for call := range t.waiting {
		if err := t.recheck(call.caller, call.method); err != nil {
			call.end(err)
		}
	}
	return nil
}

func callersOf(given []Token) (map[digest]*Caller, error) {
	callers := map[digest]*Caller{}
	for _, token := range given {
		digest := digestOf(token.Secret)
		switch same := callers[digest]; {
		case same == nil:
			callers[digest] = &Caller{Role: token.Role, Name: token.Name, digest: digest}
		case same.Role != token.Role:
			return nil, fmt.Errorf("%s is also %s: give each role its own", same.Role.token(), token.kind())
		case (same.backends == nil) != (token.Backend == ""):
			return nil, fmt.Errorf("%s is also a --backend-token, which sees every order: give the backend its own", token.kind())
		case same.Name == "":
			same.Name = token.Name
		case token.Name != "" && token.Name != same.Name:
			return nil, fmt.Errorf("%s has two names, so the audit trail could not tell them apart: give each name its own", token.kind())
		}
		if token.Backend != "" {
			callers[digest].backends = append(callers[digest].backends, token.Backend)
		}
	}
	for digest, caller := range callers {
		caller.Name = cmp.Or(caller.Name, fmt.Sprintf("%s-%x", caller.Role, digest[:4]))
	}
	return callers, nil
}

// Identify returns nil for a token that is not known.
func (t *Tokens) Identify(secret string) *Caller { return t.lookUp(digestOf(secret)) }

// Refresh returns a caller with the role and name that its token has now. It
// returns nil if the token has been removed meanwhile, even if it is back.
func (t *Tokens) Refresh(was *Caller) *Caller {
	if now := t.lookUp(was.digest); now != nil && now.since == was.since {
		return now
	}
	return nil
}

// recheck returns why a call that was let in earlier may not go on. One that began
// as an admin's may use force and see stacks, so no other role can take it over.
func (t *Tokens) recheck(was *Caller, method string) error {
	switch now := t.Refresh(was); {
	case now == nil, !now.Role.May(method), was.Role == Admin && now.Role != Admin:
		return errWithdrawn
	case !slices.Equal(was.backends, now.backends):
		return errOtherBackends
	default:
		return nil
	}
}

func (t *Tokens) lookUp(digest digest) *Caller {
	if callers := t.callers.Load(); callers != nil {
		return (*callers)[digest]
	}
	return nil
}
