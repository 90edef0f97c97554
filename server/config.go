package server

import (
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/orderd/orderd/active"
	"github.com/orderd/orderd/internal/settings"
	"github.com/orderd/orderd/service"
)

// Config holds what the flags of orderd set; each field's tag describes it.
// Start from [DefaultConfig], or embed it in a command line that kong parses.
// A number that [active.Config] has too gets its default and its bound from there.
type Config struct {
	Listen     string `group:"Serving" default:"127.0.0.1:50051" help:"Address for gRPC, with reflection and health."`
	HTTPListen string `group:"Serving" default:"127.0.0.1:8051" help:"Address for the HTTP API, the dashboard, /metrics, /healthz and /readyz. Empty turns them off."`
	Node       string `group:"Serving" placeholder:"NAME" help:"This replica's name in attempts and logs. The default is the host name."`

	Store          string        `group:"Store" default:"orderd.db" help:"A SQLite file, for one server at a time, or a postgres:// URL, for any number."`
	QueueLimit     int64         `group:"Store" help:"How many orders may be unfinished before new ones are refused. Lookups have the same limit, counted separately."`
	Retention      time.Duration `group:"Store" help:"How long finished lookups are kept. Orders are never deleted, but see --order-retention."`
	OrderRetention time.Duration `group:"Store" placeholder:"DURATION" help:"Erase the personal data of confirmed, rejected and cancelled orders this long after they finished, in hours: 90 days is 2160h. 0, the default, means never."`
	AuditRetention time.Duration `group:"Store" help:"How long audit entries are kept."`
	EventRetention time.Duration `group:"Store" help:"How long the feed keeps an event. A reader that stays away longer gets OUT_OF_RANGE."`
	StartPaused    bool          `group:"Store" help:"Take the store for a restored backup: pause the pool until orderctl pool resume, and count unfinished orders as sent every step."`
	Lease          time.Duration `group:"Store" help:"How long a replica may be out of touch with PostgreSQL before others take its work. At least 1s."`

	FulfillURL        string        `group:"Backends" placeholder:"URL" help:"Webhook that fulfils each order."`
	FulfillCommand    string        `group:"Backends" placeholder:"PATH" help:"Executable that fulfils each order, given as JSON on its standard input."`
	BackendsFile      string        `group:"Backends" name:"backends" placeholder:"FILE" help:"YAML file of named backends, and of the steps that lead each order through them. SIGHUP reads it again."`
	DetailsURL        string        `group:"Backends" placeholder:"URL" help:"Webhook that answers FindOrderDetails."`
	DetailsCommand    string        `group:"Backends" placeholder:"PATH" help:"Executable that answers FindOrderDetails."`
	NotifyURL         string        `group:"Backends" placeholder:"URL" help:"Webhook that is told when an order finishes or is reopened."`
	NoNotify          bool          `group:"Backends" help:"Make no more notifications, on a store that has had --notify-url. Without this they wait for a server that has it."`
	CallbackTimeout   time.Duration `group:"Backends" placeholder:"DURATION" help:"Let status 202, or exit code 202, leave an order PROCESSING until CompleteOrder settles it. After this long without that or a heartbeat, the order is sent again."`
	NoBackend         bool          `group:"Backends" help:"Confirm orders without fulfilling them, even on PostgreSQL, off loopback, or on a store that has had a backend."`
	Strict            *bool         `group:"Backends" name:"strict-replies" negatable:"" help:"Retry a webhook's answer that may not be the backend's: a page, a 402 or 422 without Orderd-Verdict, or a 202 without --callback-timeout. On by default."`
	WebhookSecrets    []string      `group:"Backends" name:"webhook-secret" placeholder:"SECRET" help:"Secret (whsec_...) that signs webhooks. Repeatable, for a rotation."`
	WebhookSecretFile string        `group:"Backends" placeholder:"FILE" help:"File of webhook secrets, one on each line."`

	Workers          int           `group:"Workers" help:"How many attempts run at once on this replica."`
	HeartbeatTimeout time.Duration `group:"Workers" help:"Longest silence of an attempt before its worker is replaced. A plain webhook has this long to answer."`
	Timeout          time.Duration `group:"Workers" help:"Longest run of an attempt, heartbeats or not."`
	MaxAttempts      int           `group:"Workers" help:"Attempts before an order fails. The defaults add up to about a day."`
	RetryMin         time.Duration `group:"Workers" help:"Pause after the first failed attempt. It doubles with each further one, and varies by up to a fifth."`
	RetryMax         time.Duration `group:"Workers" help:"Longest pause between attempts, even if a backend asks for more."`
	Pace             *bool         `group:"Workers" negatable:"" help:"Slow down for a backend that is in trouble, and let no order fail in an outage. On by default."`
	MaxAbandoned     int           `group:"Workers" help:"Go handlers that may stay stuck after the watchdog has replaced their workers. One more, and the server drains and exits 1."`

	ClientTokens      []string `group:"Access" name:"client-token" placeholder:"TOKEN" help:"Bearer token that may place and follow orders. Repeatable."`
	ClientTokenFile   string   `group:"Access" placeholder:"FILE" help:"File of client tokens, one on each line with an optional name. SIGHUP reads it again."`
	BackendTokens     []string `group:"Access" name:"backend-token" placeholder:"TOKEN" help:"Bearer token that may get, fetch, complete and send heartbeats for the orders of any backend. Repeatable."`
	BackendTokenFile  string   `group:"Access" placeholder:"FILE" help:"File of backend tokens, one on each line with an optional name. SIGHUP reads it again."`
	ViewerTokens      []string `group:"Access" name:"viewer-token" placeholder:"TOKEN" help:"Bearer token that may look at orders, the audit trail and the dashboard, and change nothing. Repeatable."`
	ViewerTokenFile   string   `group:"Access" placeholder:"FILE" help:"File of viewer tokens, one on each line with an optional name. SIGHUP reads it again."`
	SupportTokens     []string `group:"Access" name:"support-token" placeholder:"TOKEN" help:"Bearer token that may look as a viewer does, and cancel, amend, retry and complete orders. Repeatable."`
	SupportTokenFile  string   `group:"Access" placeholder:"FILE" help:"File of support tokens, one on each line with an optional name. SIGHUP reads it again."`
	AdminTokens       []string `group:"Access" name:"admin-token" placeholder:"TOKEN" help:"Bearer token that may do everything. Repeatable. While no token is set, every caller is an admin."`
	AdminTokenFile    string   `group:"Access" placeholder:"FILE" help:"File of admin tokens, one on each line with an optional name. SIGHUP reads it again."`
	PlaceholderTokens []string `group:"Access" name:"placeholder-token" placeholder:"TOKEN" help:"One of the tokens above that is only for trying orderd out. It is ignored once any token file is set. Repeatable."`
	TLSCert           string   `group:"Access" placeholder:"FILE" help:"PEM certificate chain for both ports. A renewed one is picked up without a restart."`
	TLSKey            string   `group:"Access" placeholder:"FILE" help:"PEM key of the certificate."`
	TLSClientCA       string   `group:"Access" placeholder:"FILE" help:"PEM authorities. Every caller must show a certificate that one of them signed."`
	Plaintext         bool     `group:"Access" help:"Take tokens off loopback without TLS, as behind a mesh or a proxy that encrypts."`
	Insecure          bool     `group:"Access" help:"Listen off loopback without tokens or client certificates."`

	ShutdownDelay time.Duration `group:"Shutdown" default:"0s" help:"How long to serve on with health off, while load balancers catch up."`
	Drain         time.Duration `group:"Shutdown" help:"How long running attempts then get to finish. The rest go back in line at no cost."`

	// Backend does whatever no webhook or command is set for, and is then the
	// backend "default". If it is nil, [service.Default] does.
	Backend service.Backend `kong:"-"`
	// Backends are further ones, which Steps or the steps in BackendsFile may name. One that
	// is sent undoings must also be a [service.Undoer]. Lookups do not go to them.
	Backends map[string]service.Backend `kong:"-"`
	// Steps take the place of those in BackendsFile. The groups of a step are accounts.
	Steps []active.Step `kong:"-"`
	// Logger is [slog.Default] if nil. Its lines pass through a queue, and are
	// dropped if it falls far behind. So that it may write to a pipe that has
	// closed, Run catches SIGPIPE.
	Logger *slog.Logger `kong:"-"`
	// OnListen, if set, is told the addresses once they take connections, which
	// is of use with port 0. httpAddr is empty if that port is off.
	OnListen func(grpcAddr, httpAddr string) `kong:"-"`

	// Deprecated: Replies are strict unless Strict points to false.
	StrictReplies bool `kong:"-"`
}

// maxWorkers stops a slip of the finger from taking all memory.
const maxWorkers = 100_000

// DefaultConfig returns the settings of orderd run with no flags. It does not
// read the environment.
func DefaultConfig() Config {
	var c Config
	if err := kong.ApplyDefaults(&c, kong.PostBuild(c.BeforeReset)); err != nil {
		panic(err) // only a malformed tag can cause this
	}
	return c
}

// BeforeReset is for kong to call. It gives the flags the defaults of [active.Config].
func (c *Config) BeforeReset(parser *kong.Kong) error {
	return kong.Visit(parser.Model, func(node kong.Visitable, next kong.Next) error {
		if flag, ok := node.(*kong.Value); ok {
			for _, setting := range settings.Of[active.Config](c) {
				if flag.Target.Addr().Equal(setting.Value.Addr()) {
					flag.Default, flag.HasDefault = setting.Default, setting.Default != ""
				}
			}
		}
		return next(nil)
	})
}

// check returns the first setting that makes no sense, by its flag's name.
func (c *Config) check() error {
	for _, setting := range settings.Of[active.Config](c) {
		if err := setting.Check(); err != nil {
			return fmt.Errorf("%s %w", flagOf(setting.Name), err)
		}
	}
	for _, rule := range []struct {
		holds bool
		says  string
	}{
		{c.Listen != "", "--listen must not be empty"},
		{c.Store != "", "--store must name a SQLite file or a postgres:// URL"},
		{c.Workers <= maxWorkers, fmt.Sprint("--workers must be from 1 to ", maxWorkers)},
		{c.RetryMax >= c.RetryMin, fmt.Sprint("--retry-max must be at least --retry-min, which is ", c.RetryMin)},
		{c.ShutdownDelay >= 0, "--shutdown-delay must not be negative"},
		{c.OrderRetention >= 0, "--order-retention must not be negative"},
		{(c.TLSCert == "") == (c.TLSKey == ""), "--tls-cert and --tls-key must be set together"},
		{c.TLSClientCA == "" || c.TLSCert != "", "--tls-client-ca needs --tls-cert and --tls-key"},
		{!c.NoNotify || c.NotifyURL == "", "--no-notify contradicts --notify-url: drop one of them"},
		{!c.NoBackend || !c.fulfils(), "--no-backend contradicts the fulfilment backend that is set: drop one of them"},
	} {
		if !rule.holds {
			return errors.New(rule.says)
		}
	}
	return nil
}

var capital = regexp.MustCompile(`[A-Z]`)

// flagOf turns RetryMin into --retry-min.
func flagOf(field string) string {
	return "-" + strings.ToLower(capital.ReplaceAllString(field, "-$0"))
}

// onByDefault reads a switch that is a pointer so that leaving it out leaves it on.
func onByDefault(setting *bool) bool { return valueOr(setting, true) }

func (c *Config) fulfils() bool {
	return c.setsDefault() || c.BackendsFile != "" || len(c.Backends) > 0 || len(c.Steps) > 0
}

func (c *Config) setsDefault() bool {
	return c.FulfillURL != "" || c.FulfillCommand != "" || c.Backend != nil
}
