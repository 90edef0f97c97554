package server

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/alecthomas/kong"

	"github.com/orderd/orderd/internal/settings"
	"github.com/orderd/orderd/service"
)

// Config holds what the flags of orderd set; each field's tag describes it.
// Start from [DefaultConfig], or embed it in a command line that kong parses.
type Config struct {
	Listen     string `group:"Serving" default:"127.0.0.1:50051" help:"Address for gRPC, with reflection and health."`
	HTTPListen string `group:"Serving" default:"127.0.0.1:8051" help:"Address for the HTTP API, the dashboard, /metrics, /healthz and /readyz. Empty turns them off."`
	Node       string `group:"Serving" placeholder:"NAME" help:"This replica's name in attempts and logs. The default is the host name."`

	Store          string        `group:"Store" default:"orderd.db" help:"A SQLite file, for one server at a time, or a postgres:// URL, for any number."`
	QueueLimit     int64         `group:"Store" default:"1000000" help:"Unfinished calls of one method past which new ones are refused."`
	Retention      time.Duration `group:"Store" default:"24h" help:"How long finished lookups are kept. Orders stay, but see --order-retention."`
	OrderRetention time.Duration `group:"Store" placeholder:"DURATION" help:"Erase the personal data of confirmed, rejected and cancelled orders this long after they finished, in hours: 90 days is 2160h. 0, the default, means never."`
	AuditRetention time.Duration `group:"Store" default:"8760h" help:"How long audit entries are kept."`
	EventRetention time.Duration `group:"Store" default:"168h" help:"How long the feed keeps an event."`
	StartPaused    bool          `group:"Store" help:"Pause the pool before anything can run, as after a restore. orderctl pool resume ends that."`
	Lease          time.Duration `group:"Store" default:"10s" help:"How long a replica may be out of touch with PostgreSQL before others take its work."`

	FulfillURL        string        `group:"Backends" placeholder:"URL" help:"Webhook that fulfils each order."`
	FulfillCommand    string        `group:"Backends" placeholder:"PATH" help:"Executable that fulfils each order, given as JSON on its standard input."`
	DetailsURL        string        `group:"Backends" placeholder:"URL" help:"Webhook that answers FindOrderDetails."`
	DetailsCommand    string        `group:"Backends" placeholder:"PATH" help:"Executable that answers FindOrderDetails."`
	NotifyURL         string        `group:"Backends" placeholder:"URL" help:"Webhook that is told when an order finishes or is reopened."`
	CallbackTimeout   time.Duration `group:"Backends" placeholder:"DURATION" help:"Let status 202, or exit code 202, leave an order PROCESSING until CompleteOrder settles it. After this long without that or a heartbeat, the order is sent again."`
	NoBackend         bool          `group:"Backends" help:"Confirm orders without fulfilling them, even on PostgreSQL, off loopback, or on a store that has had a backend."`
	StrictReplies     bool          `group:"Backends" help:"Retry a webhook's 200 if its body is a whole HTML document, as from a proxy or a login page."`
	WebhookSecrets    []string      `group:"Backends" name:"webhook-secret" placeholder:"SECRET" help:"Secret (whsec_...) that signs webhooks. Give two during a rotation."`
	WebhookSecretFile string        `group:"Backends" placeholder:"FILE" help:"File of webhook secrets, one on each line."`

	Workers          int           `group:"Workers" default:"64" help:"How many calls run at once."`
	HeartbeatTimeout time.Duration `group:"Workers" default:"1m" help:"Longest silence of an attempt before its worker is replaced. A plain webhook has this long to answer."`
	Timeout          time.Duration `group:"Workers" default:"15m" help:"Longest run of an attempt, heartbeats or not."`
	MaxAttempts      int           `group:"Workers" default:"100" help:"Attempts before an order fails. The defaults add up to about a day."`
	RetryMin         time.Duration `group:"Workers" default:"1s" help:"Pause after the first failed attempt. It doubles with each further one."`
	RetryMax         time.Duration `group:"Workers" default:"15m" help:"Longest pause between attempts."`
	Pace             *bool         `group:"Workers" negatable:"" help:"Slow down for a backend that turns calls away, and let no order fail meanwhile. On unless --max-attempts is changed."`
	MaxAbandoned     int           `group:"Workers" default:"256" help:"Handlers that may stay stuck after they were replaced. One more, and the server exits 1."`

	ClientTokens     []string `group:"Access" name:"client-token" placeholder:"TOKEN" help:"Bearer token that may place and follow orders. Repeatable."`
	ClientTokenFile  string   `group:"Access" placeholder:"FILE" help:"File of client tokens, one on each line with an optional name. SIGHUP reads it again."`
	BackendTokens    []string `group:"Access" name:"backend-token" placeholder:"TOKEN" help:"Bearer token that may get, complete and send heartbeats for orders. Repeatable."`
	BackendTokenFile string   `group:"Access" placeholder:"FILE" help:"File of backend tokens, one on each line with an optional name. SIGHUP reads it again."`
	ViewerTokens     []string `group:"Access" name:"viewer-token" placeholder:"TOKEN" help:"Bearer token that may look at orders, the audit trail and the dashboard, and change nothing. Repeatable."`
	ViewerTokenFile  string   `group:"Access" placeholder:"FILE" help:"File of viewer tokens, one on each line with an optional name. SIGHUP reads it again."`
	AdminTokens      []string `group:"Access" name:"admin-token" placeholder:"TOKEN" help:"Bearer token that may do everything. Repeatable. While no token is set, every caller is an admin."`
	AdminTokenFile   string   `group:"Access" placeholder:"FILE" help:"File of admin tokens, one on each line with an optional name. SIGHUP reads it again."`
	TLSCert          string   `group:"Access" placeholder:"FILE" help:"PEM certificate chain for both ports. A renewed one is picked up without a restart."`
	TLSKey           string   `group:"Access" placeholder:"FILE" help:"PEM key of the certificate."`
	TLSClientCA      string   `group:"Access" placeholder:"FILE" help:"PEM authorities. Every caller must show a certificate that one of them signed."`
	Insecure         bool     `group:"Access" help:"Listen off loopback without tokens or client certificates."`

	ShutdownDelay time.Duration `group:"Shutdown" default:"0s" help:"How long to serve on with health off, while load balancers catch up."`
	Drain         time.Duration `group:"Shutdown" default:"8s" help:"How long running attempts then get to finish. The rest go back in line at no cost."`

	// Backend does whatever no webhook or command is set for. If it is nil,
	// [service.Default] does.
	Backend service.Backend `kong:"-"`
	// Logger is [slog.Default] if nil. Its lines pass through a queue, and are
	// dropped if it falls far behind. So that it may write to a pipe that has
	// closed, Run catches SIGPIPE.
	Logger *slog.Logger `kong:"-"`
	// OnListen, if set, is told the addresses once they take connections, which
	// is of use with port 0. httpAddr is empty if that port is off.
	OnListen func(grpcAddr, httpAddr string) `kong:"-"`
}

// These repeat the defaults in the tags above, which cannot name a constant.
const (
	defaultEventRetention = 168 * time.Hour
	defaultAuditRetention = 8760 * time.Hour
	defaultMaxAttempts    = 100
)

// DefaultConfig returns the settings of orderd run with no flags. It does not
// read the environment.
func DefaultConfig() Config {
	var c Config
	if err := kong.ApplyDefaults(&c); err != nil {
		panic(err) // only a malformed tag above can cause this
	}
	return c
}

// check returns the first setting that makes no sense, by its flag's name. The
// rules here are for the settings that the runtime does not have.
func (c *Config) check() error {
	for _, rule := range []struct {
		holds bool
		says  string
	}{
		{c.Listen != "", "--listen must not be empty"},
		{c.ShutdownDelay >= 0, "--shutdown-delay must not be negative"},
		{c.OrderRetention >= 0, "--order-retention must not be negative"},
		{(c.TLSCert == "") == (c.TLSKey == ""), "--tls-cert and --tls-key must be set together"},
		{c.TLSClientCA == "" || c.TLSCert != "", "--tls-client-ca needs --tls-cert and --tls-key"},
		{!c.NoBackend || !c.fulfils(), "--no-backend contradicts the fulfilment backend that is set: drop one of them"},
	} {
		if !rule.holds {
			return errors.New(rule.says)
		}
	}
	return settings.Runtime{
		Store: c.Store, Workers: c.Workers, MaxAttempts: c.MaxAttempts, MaxAbandoned: c.MaxAbandoned, QueueLimit: c.QueueLimit,
		HeartbeatTimeout: c.HeartbeatTimeout, Timeout: c.Timeout, RetryMin: c.RetryMin, RetryMax: c.RetryMax,
		Drain: c.Drain, Lease: c.Lease, Retention: c.Retention, EventRetention: c.EventRetention, AuditRetention: c.AuditRetention,
		CallbackTimeout: c.CallbackTimeout,
	}.Check(settings.Flags)
}

// fillIn takes zero for the default of the settings that the first release lacks,
// since a program that fills in each field by itself may be older than they are.
func (c *Config) fillIn() {
	c.EventRetention = cmp.Or(c.EventRetention, defaultEventRetention)
	c.AuditRetention = cmp.Or(c.AuditRetention, defaultAuditRetention)
}

// paces is off by default for whoever has changed the attempts, and so counts on orders failing by them.
func (c *Config) paces() bool {
	if c.Pace != nil {
		return *c.Pace
	}
	return c.MaxAttempts == defaultMaxAttempts
}

func (c *Config) fulfils() bool {
	return c.FulfillURL != "" || c.FulfillCommand != "" || c.Backend != nil
}

// resolve returns the address that a flag names, unless strangers could reach
// it and would all be admins.
func (c *Config) resolve(flag, address string) (*net.TCPAddr, error) {
	addr, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s must be host:port, such as 127.0.0.1:50051: %w", flag, err)
	}
	if !addr.IP.IsLoopback() && !c.hasTokens() && c.TLSClientCA == "" && !c.Insecure {
		return nil, fmt.Errorf("%s %s is not loopback, so anyone who reaches it would be an admin: "+
			"set --admin-token, --client-token or --tls-client-ca, or allow it with --insecure", flag, address)
	}
	return addr, nil
}

// guardBackend keeps what looks like production from confirming orders that
// nobody fulfils, as it would after a typo in a variable's name.
func (c *Config) guardBackend(addr *net.TCPAddr, sharedStore bool) error {
	if c.fulfils() || c.NoBackend || addr.IP.IsLoopback() && !sharedStore {
		return nil
	}
	return errors.New("no fulfilment backend is set, so orders would be confirmed and never fulfilled: " +
		"on PostgreSQL or off loopback, set --fulfill-url or --fulfill-command, or allow it with --no-backend")
}
