package active

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/internal/settings"
	"github.com/orderd/orderd/internal/text"
)

// Config is a runtime's settings. A field left zero takes the default that its
// tag or comment gives; only Store is required.
type Config struct {
	// Store is the path of a SQLite file, or a postgres:// URL.
	Store string
	// Node names this replica in attempts. Default: the host name.
	Node string
	// Workers is the size of the pool.
	Workers int `default:"64" min:"1"`
	// HeartbeatTimeout is the longest silence of a handler.
	HeartbeatTimeout time.Duration `default:"1m" min:"1ns"`
	// Timeout is the longest run of one attempt.
	Timeout time.Duration `default:"15m" min:"1ns"`
	// MaxAttempts is how many attempts a call gets.
	MaxAttempts int `default:"100" min:"1"`
	// RetryMin is the pause after the first failed attempt. It doubles with each further one.
	RetryMin time.Duration `default:"1s" min:"1ns"`
	// RetryMax is the longest pause, even if RetryMin is longer.
	RetryMax time.Duration `default:"15m" min:"1ns"`
	// MaxAbandoned is how many handlers may still run a second after their worker
	// was replaced. With one more, Run drains and fails. A negative number tolerates none.
	MaxAbandoned int `default:"256" min:"0"`
	// QueueLimit is the most unfinished calls of one method.
	QueueLimit int64 `default:"1000000" min:"1"`
	// Drain is how long handlers may go on once Run's context has ended. If it is
	// negative, they are interrupted at once.
	Drain time.Duration `default:"8s" min:"0"`
	// Lease is how long a silent replica keeps its calls, on PostgreSQL.
	Lease time.Duration `default:"10s" min:"1s"`
	// Retention is how long finished tickets are kept, except those of once
	// methods, which stay.
	Retention time.Duration `default:"24h" min:"1ns"`
	// EventRetention is how long the feed keeps an event.
	EventRetention time.Duration `default:"168h" min:"1ns"`
	// AuditRetention is how long the audit trail keeps an entry.
	AuditRetention time.Duration `default:"8760h" min:"1ns"`
	// CallbackTimeout lets the handlers of once methods return [ErrDeferred]. It is
	// the longest silence of the wait that follows. Default: they may not.
	CallbackTimeout time.Duration `min:"0"`
	// Pace slows a method down while its calls are throttled or all fail, and
	// in the second case lets none run out of attempts. A method that sets its own
	// max_attempts is never paced.
	Pace bool
	// StartPaused pauses the pool, on every replica, before any call can run. It is for a restore that the
	// runtime cannot recognise, so a cancel or an expiry takes every step of an older call for sent.
	StartPaused bool
	// Logger defaults to slog.Default.
	Logger *slog.Logger
	// Metrics, if set, gets the metrics of the queue and the pool.
	Metrics prometheus.Registerer
	// Tracing, if set, gets a span for each attempt, in its caller's trace.
	Tracing trace.TracerProvider
}

var defaultLease = Config{}.filled().Lease

// filled returns the settings as they apply: from here on, zero means zero.
func (c Config) filled() Config {
	for _, setting := range settings.Of[Config](&c) {
		setting.Fill()
	}
	host, _ := os.Hostname() // a nameless node works as well
	c.Node = text.Clip(cmp.Or(c.Node, host), text.MaxNote)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.MaxAttempts = min(c.MaxAttempts, math.MaxInt32)
	c.MaxAbandoned, c.Drain = max(c.MaxAbandoned, 0), max(c.Drain, 0)
	return c
}

func (c Config) withDefaults() (Config, error) {
	if c = c.filled(); c.Store == "" {
		return c, errors.New("no store is set: name a SQLite file or a postgres:// URL")
	}
	for _, setting := range settings.Of[Config](&c) {
		if err := setting.Check(); err != nil {
			return c, fmt.Errorf("%s is %v, and %w", setting.Name, setting.Value, err)
		}
	}
	c.RetryMin = min(c.RetryMin, c.RetryMax)
	return c, nil
}

func (c Config) retries() call.Policy { return call.Policy{MinPause: c.RetryMin, MaxPause: c.RetryMax} }
