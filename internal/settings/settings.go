// Package settings holds the rules for the settings that reach the runtime both
// as flags of orderd and as fields of active.Config.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// Runtime holds the settings once their defaults are filled in, so that a zero
// here means zero.
type Runtime struct {
	Store                                           string
	Workers, MaxAttempts, MaxAbandoned              int
	QueueLimit                                      int64
	HeartbeatTimeout, Timeout, RetryMin, RetryMax   time.Duration
	Drain, Lease, Retention                         time.Duration
	EventRetention, AuditRetention, CallbackTimeout time.Duration
}

// Source is where the settings came from. An error names a setting as it was written there.
type Source int

const (
	Flags Source = iota
	Fields
)

// maxWorkers stops a slip of the finger on a command line from taking all memory.
// A program may ask for more.
const maxWorkers = 100_000

// Check returns an error for the first setting that makes no sense.
func (r Runtime) Check(from Source) error {
	const positive, notNegative = "be more than 0s", "not be negative"
	return cmp.Or(
		r.checkStore(from),
		rule(from, "--queue-limit", "QueueLimit", r.QueueLimit, r.QueueLimit > 0, "be at least 1"),
		rule(from, "--retention", "Retention", r.Retention, r.Retention > 0, positive),
		rule(from, "--event-retention", "EventRetention", r.EventRetention, r.EventRetention > 0, positive),
		rule(from, "--audit-retention", "AuditRetention", r.AuditRetention, r.AuditRetention > 0, positive),
		rule(from, "--callback-timeout", "CallbackTimeout", r.CallbackTimeout, r.CallbackTimeout >= 0, notNegative),
		rule(from, "--lease", "Lease", r.Lease, r.Lease >= time.Second, "be at least 1s"),
		rule(from, "--workers", "Workers", r.Workers, r.Workers > 0 && (r.Workers <= maxWorkers || from == Fields),
			fmt.Sprint("be from 1 to ", maxWorkers)),
		rule(from, "--heartbeat-timeout", "HeartbeatTimeout", r.HeartbeatTimeout, r.HeartbeatTimeout > 0, positive),
		rule(from, "--timeout", "Timeout", r.Timeout, r.Timeout > 0, positive),
		rule(from, "--max-attempts", "MaxAttempts", r.MaxAttempts, r.MaxAttempts > 0, "be at least 1"),
		rule(from, "--retry-min", "RetryMin", r.RetryMin, r.RetryMin > 0, positive),
		rule(from, "--retry-max", "RetryMax", r.RetryMax, r.RetryMax >= r.RetryMin,
			fmt.Sprint("be at least --retry-min, which is ", r.RetryMin)),
		rule(from, "--max-abandoned", "MaxAbandoned", r.MaxAbandoned, r.MaxAbandoned >= 0, notNegative),
		rule(from, "--drain", "Drain", r.Drain, r.Drain >= 0, notNegative),
	)
}

func (r Runtime) checkStore(from Source) error {
	const what = "name a SQLite file or a postgres:// URL"
	switch {
	case r.Store != "":
		return nil
	case from == Flags:
		return errors.New("--store must " + what)
	default:
		return errors.New("no store is set: " + what)
	}
}

// rule returns nil if a setting's rule holds, and otherwise says what it must be.
func rule[T ~int | ~int64](from Source, flag, field string, value T, holds bool, must string) error {
	switch {
	case holds:
		return nil
	case from == Flags:
		return fmt.Errorf("%s must %s", flag, must)
	case value < 0:
		// A field may also be zero, for its default, so the rule's own words would mislead.
		must = "not be negative"
	}
	return fmt.Errorf("%s is %v, and must %s", field, value, must)
}
