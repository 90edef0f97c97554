package server

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/orderd/orderd/active"
	"github.com/orderd/orderd/internal/textfile"
	"github.com/orderd/orderd/server/internal/auth"
	"github.com/orderd/orderd/server/internal/backend"
	"github.com/orderd/orderd/server/internal/backendfile"
	"github.com/orderd/orderd/service"
)

// routing is the backends and steps of the flags, the program and the backends file together.
type routing struct {
	active.Routes
	destinations map[string]backend.Destination // of the backends that do not fetch
	tokenSources []tokenSource
}

// A keyError is a fault in one value of a backend or a step.
type keyError struct {
	keys []string // lead from the backend or step to the value
	error
}

func faultAt(key, format string, args ...any) *keyError {
	return &keyError{[]string{key}, fmt.Errorf(format, args...)}
}

func badValue(key string, err error) *keyError { return faultAt(key, "%s: %w", key, err) }

func (s *server) newDispatcher() (*backend.Backend, error) {
	c := &s.config
	signing, err := secrets("--webhook-secret", c.WebhookSecrets, c.WebhookSecretFile)
	if err != nil {
		return nil, err
	}
	fallback := c.Backend
	if fallback == nil {
		fallback = service.Default{}
	}
	return backend.New(backend.Config{
		FulfillURL:     c.FulfillURL,
		FulfillCommand: c.FulfillCommand,
		DetailsURL:     c.DetailsURL,
		DetailsCommand: c.DetailsCommand,
		NotifyURL:      c.NotifyURL,
		Callbacks:      c.CallbackTimeout > 0,
		Secrets:        signing,
		StrictReplies:  onByDefault(c.Strict),
		Store:          c.Store,
		Workers:        c.Workers,
		Logger:         s.log,
	}, fallback)
}

// readRouting checks all that can be checked without sending an order, and changes nothing.
func (s *server) readRouting() (*routing, error) {
	c := &s.config
	r := &routing{Routes: active.Routes{Backends: map[string]active.Backend{}, Steps: c.Steps}, destinations: map[string]backend.Destination{}}
	// Beside real backends, the one that only confirms would pass off orders as fulfilled.
	if c.setsDefault() || !c.fulfils() {
		r.Backends[active.DefaultBackend], r.destinations[active.DefaultBackend] = active.Backend{}, s.dispatcher.Default()
	}
	for name, inGo := range c.Backends {
		if err := r.checkNew(name); err != nil {
			return nil, fmt.Errorf("in Config.Backends: %w", err)
		}
		if inGo == nil {
			return nil, fmt.Errorf("in Config.Backends: %s is nil", name)
		}
		r.Backends[name], r.destinations[name] = active.Backend{}, backend.InProcess(inGo)
	}
	if c.BackendsFile != "" {
		if err := s.addFile(r); err != nil {
			return nil, fmt.Errorf("--backends: %w", err)
		}
	}
	if fault := r.checkSteps(); fault != nil {
		return nil, fmt.Errorf("in Config.Steps: %w", fault)
	}
	return r, nil
}

func (r *routing) checkNew(name string) error {
	if _, taken := r.Backends[name]; taken {
		return fmt.Errorf("the backend %s is also set by --fulfill-url, --fulfill-command or the Go program: drop one of them", name)
	}
	return checkName("backend", name)
}

func (s *server) addFile(r *routing) error {
	file, err := backendfile.Read(s.config.BackendsFile)
	if err != nil {
		return err
	}
	unsigned := 0
	for _, name := range slices.Sorted(maps.Keys(file.Backends)) {
		entry := file.Backends[name]
		if fault := s.addBackend(r, file, name); fault != nil {
			return fmt.Errorf("%s: backend %q: %w", file.Locate(append([]string{"backends", name}, fault.keys...)...), name, fault)
		}
		if entry.URL != "" && entry.SecretFile == "" && len(s.config.WebhookSecrets) == 0 && s.config.WebhookSecretFile == "" {
			unsigned++
		}
	}
	if len(s.config.Steps) > 0 && len(file.Steps) > 0 {
		return fmt.Errorf("%s: the Go program sets the steps too: drop one of them", file.Locate("steps"))
	}
	if len(s.config.Steps) == 0 {
		if fault := cmp.Or(r.setSteps(file.Steps), r.checkSteps()); fault != nil {
			return fmt.Errorf("%s: %w", file.Locate(append([]string{"steps"}, fault.keys...)...), fault)
		}
	}
	if unsigned > 0 {
		s.log.Warn("webhook requests are unsigned, so the backend cannot tell them from forgeries: set secret_file or --webhook-secret", "backends", unsigned)
	}
	return nil
}

func (s *server) addBackend(r *routing, file *backendfile.File, name string) *keyError {
	entry := file.Backends[name]
	if err := r.checkNew(name); err != nil {
		return &keyError{error: err}
	}
	if fault := checkKeys(entry); fault != nil {
		return fault
	}
	if entry.TokenFile != "" {
		source := tokenSource{role: auth.Backend, file: file.Path(entry.TokenFile), backend: name}
		if fault := s.checkTokenFile(source); fault != nil {
			return fault
		}
		r.tokenSources = append(r.tokenSources, source)
	}

	c := &s.config
	limits := active.Backend{
		Timeout:          valueOr(entry.Timeout, c.Timeout),
		HeartbeatTimeout: valueOr(entry.HeartbeatTimeout, c.HeartbeatTimeout),
		CallbackTimeout:  cmp.Or(valueOr(entry.CallbackTimeout, c.CallbackTimeout), none),
		MaxAttempts:      valueOr((*int)(entry.MaxAttempts), c.MaxAttempts),
		Fetch:            entry.Fetch,
	}
	r.Backends[name] = limits
	var fault *keyError
	switch {
	case entry.URL != "":
		r.destinations[name], fault = s.newWebhook(file, entry, limits)
	case entry.Command != "":
		r.destinations[name], fault = s.newCommand(file, entry, limits)
	case entry.GRPC != "":
		r.destinations[name], fault = s.newGRPCBackend(file, entry, limits)
	}
	return fault
}

// checkKeys finds the keys of a backend that are out of bounds or do not go together.
func checkKeys(b backendfile.Backend) *keyError {
	kinds := slices.DeleteFunc([]bool{b.URL != "", b.Command != "", b.GRPC != "", b.Fetch}, func(set bool) bool { return !set })
	if len(kinds) != 1 {
		return &keyError{error: errors.New("needs exactly one of url, command, grpc and fetch: true")}
	}
	for _, rule := range []struct {
		key   string
		holds bool
		says  string
	}{
		{"timeout", valueOr(b.Timeout, time.Second) > 0, "must be more than 0s"},
		{"heartbeat_timeout", valueOr(b.HeartbeatTimeout, time.Second) > 0, "must be more than 0s"},
		{"callback_timeout", valueOr(b.CallbackTimeout, 0) >= 0, "must not be negative"},
		{"max_attempts", valueOr(b.MaxAttempts, 1) >= 1 && valueOr(b.MaxAttempts, 1) <= math.MaxInt32, "must be from 1 to 2147483647"},
		{"secret_file", b.SecretFile == "" || b.URL != "", "is only for a backend with url"},
		{"bearer_file", b.BearerFile == "" || b.GRPC != "", "is only for a backend with grpc"},
		{"plaintext", b.Plaintext == nil || b.GRPC != "", "is only for a backend with grpc"},
		{"tls_ca", b.TLSCA == "" || b.GRPC != "", "is only for a backend with grpc"},
		{"tls_ca", b.TLSCA == "" || !valueOr(b.Plaintext, false), "contradicts plaintext: true"},
	} {
		if !rule.holds {
			return faultAt(rule.key, "%s %s", rule.key, rule.says)
		}
	}
	return nil
}

func (s *server) checkTokenFile(source tokenSource) *keyError {
	if s.routing != nil && s.tokens == nil {
		return faultAt("token_file", "the server started without tokens, so every caller is an admin: restart it to use token_file")
	}
	if _, err := s.rereadTokens(source); err != nil {
		return faultAt("token_file", "%w", err)
	}
	return nil
}

func (s *server) newWebhook(file *backendfile.File, entry backendfile.Backend, limits active.Backend) (backend.Destination, *keyError) {
	signing, err := secretsIn(file.Path(entry.SecretFile))
	if err != nil {
		return nil, badValue("secret_file", err)
	}
	keys, err := s.dispatcher.Keys(signing)
	if err != nil {
		return nil, badValue("secret_file", err)
	}
	to, err := s.dispatcher.Webhook(entry.URL, keys, valueOr(entry.StrictReplies, onByDefault(s.config.Strict)), limits.CallbackTimeout > 0)
	if err != nil {
		return nil, badValue("url", err)
	}
	return to, nil
}

func (s *server) newCommand(file *backendfile.File, entry backendfile.Backend, limits active.Backend) (backend.Destination, *keyError) {
	path := file.Path(entry.Command)
	if _, err := os.Stat(path); err != nil && filepath.Base(entry.Command) == entry.Command {
		path = entry.Command // a name on the PATH
	}
	to, err := s.dispatcher.Command(path, limits.CallbackTimeout > 0)
	if err != nil {
		return nil, faultAt("command", "%w", err)
	}
	return to, nil
}

func (s *server) newGRPCBackend(file *backendfile.File, entry backendfile.Backend, limits active.Backend) (backend.Destination, *keyError) {
	settings := backend.GRPC{
		Address: entry.GRPC, Plaintext: entry.Plaintext,
		Timeout: limits.Timeout, HeartbeatTimeout: limits.HeartbeatTimeout, Callbacks: limits.CallbackTimeout > 0,
	}
	switch bearers, err := secretsIn(file.Path(entry.BearerFile)); {
	case err != nil:
		return nil, badValue("bearer_file", err)
	case len(bearers) > 1:
		return nil, faultAt("bearer_file", "bearer_file must hold one token, and has %d", len(bearers))
	case len(bearers) == 1:
		settings.Bearer = bearers[0]
	}
	if entry.TLSCA != "" {
		pem, err := textfile.Read(file.Path(entry.TLSCA))
		if err != nil {
			return nil, badValue("tls_ca", err)
		}
		if settings.Authorities = x509.NewCertPool(); !settings.Authorities.AppendCertsFromPEM([]byte(pem)) {
			return nil, faultAt("tls_ca", "tls_ca: %s holds no PEM certificate", entry.TLSCA)
		}
	}
	to, err := s.dispatcher.GRPC(settings)
	if err != nil {
		return nil, badValue("grpc", err)
	}
	return to, nil
}

func valueOr[T any](set *T, otherwise T) T {
	if set == nil {
		return otherwise
	}
	return *set
}
