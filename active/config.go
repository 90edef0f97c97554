package active

import (
	"cmp"
	"log/slog"
	"math"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"

	"github.com/orderd/orderd/internal/settings"
	"github.com/orderd/orderd/internal/text"
)

// Config is a runtime's settings. A field left zero takes the default that its
// comment gives; only Store is required.
type Config struct {
	// Store is the path of a SQLite file, or a postgres:// URL.
	Store string
	// Node names this replica in attempts. Default: the host name.
	Node string
	// Workers is the size of the pool. Default: 64.
	Workers int
	// HeartbeatTimeout is the longest silence of a handler. Default: 1 minute.
	HeartbeatTimeout time.Duration
	// Timeout is the longest run of one attempt. Default: 15 minutes.
	Timeout time.Duration
	// MaxAttempts is how many attempts a call gets. Default: 100.
	MaxAttempts int
	// RetryMin and RetryMax bound the doubling pause between attempts. RetryMax
	// wins if they conflict. Default: 1 second and 15 minutes.
	RetryMin, RetryMax time.Duration
	// MaxAbandoned is how many handlers may still run a second after their worker
	// was replaced. With one more, Run drains and fails. Default: 256. A negative
	// number tolerates none.
	MaxAbandoned int
	// QueueLimit is the most unfinished calls of one method. Default: 1,000,000.
	QueueLimit int64
	// Drain is how long handlers may go on once Run's context has ended. Default:
	// 8 seconds. If it is negative, they are interrupted at once.
	Drain time.Duration
	// Lease is how long a silent replica keeps its calls, on PostgreSQL. At least
	// 1 second. Default: 10 seconds.
	Lease time.Duration
	// Retention is how long finished tickets are kept, except those of once
	// methods, which stay. Default: 24 hours.
	Retention time.Duration
	// EventRetention is how long the feed keeps an event. Default: 7 days.
	EventRetention time.Duration
	// AuditRetention is how long the audit trail keeps an entry. Default: 365 days.
	AuditRetention time.Duration
	// CallbackTimeout lets the handlers of once methods return [ErrDeferred]. It is
	// the longest silence of the wait that follows. Default: they may not.
	CallbackTimeout time.Duration
	// Pace slows a method down while most of its calls fail in a way that is retried,
	// and lets none run out of attempts meanwhile. A method that sets its own
	// max_attempts is never paced.
	Pace bool
	// StartPaused pauses the pool, on every replica, before any call can run.
	StartPaused bool
	// Logger defaults to slog.Default.
	Logger *slog.Logger
	// Metrics, if set, gets the metrics of the queue and the pool.
	Metrics prometheus.Registerer
	// Tracing, if set, gets a span for each attempt, in its caller's trace.
	Tracing trace.TracerProvider
}

const defaultLease = 10 * time.Second

func (c Config) withDefaults() (Config, error) {
	host, _ := os.Hostname() // a nameless node works as well
	c.Node = text.Clip(cmp.Or(c.Node, host), text.MaxNote)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.Workers = cmp.Or(c.Workers, 64)
	c.HeartbeatTimeout = cmp.Or(c.HeartbeatTimeout, time.Minute)
	c.Timeout = cmp.Or(c.Timeout, 15*time.Minute)
	c.MaxAttempts = min(cmp.Or(c.MaxAttempts, 100), math.MaxInt32)
	c.RetryMin = cmp.Or(c.RetryMin, time.Second)
	c.RetryMax = cmp.Or(c.RetryMax, 15*time.Minute)
	if c.RetryMax > 0 { // A negative one is refused under its own name.
		c.RetryMin = min(c.RetryMin, c.RetryMax)
	}
	c.MaxAbandoned = max(cmp.Or(c.MaxAbandoned, 256), 0)
	c.QueueLimit = cmp.Or(c.QueueLimit, 1_000_000)
	c.Drain = max(cmp.Or(c.Drain, 8*time.Second), 0)
	c.Lease = cmp.Or(c.Lease, defaultLease)
	c.Retention = cmp.Or(c.Retention, 24*time.Hour)
	c.EventRetention = cmp.Or(c.EventRetention, 7*24*time.Hour)
	c.AuditRetention = cmp.Or(c.AuditRetention, 365*24*time.Hour)
	return c, settings.Runtime{
		Store: c.Store, Workers: c.Workers, MaxAttempts: c.MaxAttempts, MaxAbandoned: c.MaxAbandoned, QueueLimit: c.QueueLimit,
		HeartbeatTimeout: c.HeartbeatTimeout, Timeout: c.Timeout, RetryMin: c.RetryMin, RetryMax: c.RetryMax,
		Drain: c.Drain, Lease: c.Lease, Retention: c.Retention, EventRetention: c.EventRetention, AuditRetention: c.AuditRetention,
		CallbackTimeout: c.CallbackTimeout,
	}.Check(settings.Fields)
}
