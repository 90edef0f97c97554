package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"
	"golang.org/x/text/encoding/unicode"

	"github.com/orderd/orderd/active"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/settings"
	"github.com/orderd/orderd/internal/testenv/testcert"
	"github.com/orderd/orderd/service"
)

func TestBadSettingsAreNamedAndLeaveNoStore(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	pair, other := testcert.NewAuthority(t), testcert.NewAuthority(t)
	prose := writeFile(t, "\nhunter2 is the token\n")
	header := writeFile(t, "\nBearer hunter2\n")

	for want, spoil := range map[string]func(*Config){
		"--listen must not be empty":       func(c *Config) { c.Listen = "" },
		"--listen must be host:port":       func(c *Config) { c.Listen = "50051" },
		"--listen: listen tcp":             func(c *Config) { c.Listen = taken.Addr().String() },
		"--http-listen: listen tcp":        func(c *Config) { c.HTTPListen = taken.Addr().String() },
		"--store must":                     func(c *Config) { c.Store = "" },
		"--queue-limit must":               func(c *Config) { c.QueueLimit = 0 },
		"--retention must":                 func(c *Config) { c.Retention = 0 },
		"--event-retention must":           func(c *Config) { c.EventRetention = 0 },
		"--callback-timeout must":          func(c *Config) { c.CallbackTimeout = -time.Hour },
		"--notify-url: not a URL":          func(c *Config) { c.NotifyURL = "shop/hunter2" },
		"--backend-token-file: line 2 of":  func(c *Config) { c.BackendTokenFile = header },
		"also a backend token":             func(c *Config) { c.ClientTokens, c.BackendTokens = []string{"hunter2"}, []string{"hunter2"} },
		"--lease must":                     func(c *Config) { c.Lease = time.Millisecond },
		"--workers must":                   func(c *Config) { c.Workers = 0 },
		"--workers must be from 1 to":      func(c *Config) { c.Workers = 1e9 },
		"--heartbeat-timeout must":         func(c *Config) { c.HeartbeatTimeout = 0 },
		"--timeout must":                   func(c *Config) { c.Timeout = -time.Second },
		"--max-attempts must":              func(c *Config) { c.MaxAttempts = 0 },
		"--retry-min must":                 func(c *Config) { c.RetryMin = 0 },
		"--retry-max must":                 func(c *Config) { c.RetryMax = time.Millisecond },
		"--max-abandoned must":             func(c *Config) { c.MaxAbandoned = -1 },
		"--shutdown-delay must":            func(c *Config) { c.ShutdownDelay = -1 },
		"--drain must":                     func(c *Config) { c.Drain = -1 },
		"--no-backend contradicts":         func(c *Config) { c.NoBackend, c.Backend = true, service.Default{} },
		"--fulfill-command":                func(c *Config) { c.FulfillCommand = prose + ".missing" },
		"--webhook-secret-file: open":      func(c *Config) { c.WebhookSecretFile = prose + ".missing" },
		"--webhook-secret-file: line 2 of": func(c *Config) { c.WebhookSecretFile = prose },
		"--viewer-token-file: open":        func(c *Config) { c.ViewerTokenFile = prose + ".missing" },
		"put a # comment in it":            func(c *Config) { c.AdminTokens, c.ViewerTokenFile = []string{"hunter2"}, writeFile(t, "\n") },
		"has two names":                    func(c *Config) { c.AdminTokenFile = writeFile(t, long("hunter2 Ada\nhunter2 Bo\n")) },
		"--admin-token must be printable":  func(c *Config) { c.AdminTokens = []string{"Bearer hunter2"} },
		"--client-token must be printable": func(c *Config) { c.ClientTokens = []string{""} },
		"--admin-token-file: line 2 of":    func(c *Config) { c.AdminTokenFile = header },
		"is empty but for":                 func(c *Config) { c.ClientTokenFile = writeFile(t, "\n#hunter2\n") },
		"also an admin token":              func(c *Config) { c.ClientTokens, c.AdminTokens = []string{"hunter2"}, []string{"hunter2"} },
		"must be set together":             func(c *Config) { c.TLSCert = pair.CertFile },
		"--tls-client-ca needs":            func(c *Config) { c.TLSClientCA = pair.CertFile },
		"--tls-key: open":                  func(c *Config) { c.TLSCert, c.TLSKey = pair.CertFile, prose+".missing" },
		"does not match":                   func(c *Config) { c.TLSCert, c.TLSKey = pair.CertFile, other.KeyFile },
		"holds no PEM certificate":         func(c *Config) { c.TLSCert, c.TLSKey, c.TLSClientCA = pair.CertFile, pair.KeyFile, prose },
	} {
		t.Run(want, func(t *testing.T) {
			config := testConfig(t)
			spoil(&config)
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			config.OnListen = func(string, string) { stop() }
			err := Run(ctx, config)
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("Run: %v", err)
			}
			if _, err := os.Stat(config.Store); !errors.Is(err, os.ErrNotExist) {
				t.Error("the store was created")
			}
		})
	}
}

func TestAnEmbeddedConfigGetsTheDefaultsAndKeepsAZero(t *testing.T) {
	var line struct {
		Orders  Config        `embed:"" prefix:"orders-"`
		Timeout time.Duration `default:"3s"`
	}
	_, err := kong.Must(&line).Parse([]string{"--orders-drain=0s"})
	must(t, err)
	want := DefaultConfig()
	want.Drain = 0
	if !reflect.DeepEqual(line.Orders, want) || want.Workers != 64 || line.Timeout != 3*time.Second {
		t.Errorf("got %+v, want %+v and the program's own timeout", line, want)
	}
}

func TestEverySharedSettingReachesTheRuntime(t *testing.T) {
	var config Config
	for i, setting := range settings.Of[active.Config](&config) {
		setting.Value.SetInt(int64(i + 1))
	}
	passed := newServer(config).runtimeConfig()
	for i, setting := range settings.Of[active.Config](&passed) {
		if setting.Value.Int() != int64(i+1) {
			t.Errorf("%s is not passed on", setting.Name)
		}
	}
}

func TestAConfigFilledInByHandIsStrictAndPaced(t *testing.T) {
	login := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<!DOCTYPE html><title>Sign in</title>")
	}))
	defer login.Close()
	config := Config{
		Listen: "127.0.0.1:0", Store: testConfig(t).Store, FulfillURL: login.URL, Workers: 1, MaxAttempts: 1, QueueLimit: 1,
		HeartbeatTimeout: time.Hour, Timeout: time.Hour, RetryMin: time.Hour, RetryMax: time.Hour, Lease: time.Hour,
		Retention: time.Hour, EventRetention: time.Hour, AuditRetention: time.Hour,
	}
	if !newServer(config).runtimeConfig().Pace {
		t.Error("pacing is off")
	}
	conn := start(t, config).dial(t)
	watch, err := activev1.NewTicketServiceClient(conn).WatchTicket(t.Context(), &activev1.WatchTicketRequest{Id: place(t.Context(), t, conn, 1)})
	must(t, err)
	for ticket := new(activev1.Ticket); !strings.Contains(ticket.String(), "page"); {
		if ticket, err = watch.Recv(); err != nil || ticket.GetState() == activev1.State_STATE_SUCCEEDED {
			t.Fatalf("want an attempt that failed on the page, got %v, %v", ticket, err)
		}
	}
}

// The guards are asked directly, so that no test listens off loopback.
func TestOffLoopbackNeedsCredentials(t *testing.T) {
	for _, test := range []struct {
		address string
		config  Config
		allowed bool
	}{
		{"127.0.0.1:1", Config{}, true},
		{"localhost:1", Config{}, true},
		{"[::1]:1", Config{}, true},
		{":1", Config{}, false},
		{"0.0.0.0:1", Config{}, false},
		{"[::]:1", Config{}, false},
		{":1", Config{TLSCert: "cert", TLSKey: "key"}, false},
		{":1", Config{TLSClientCA: "ca"}, true},
		{"127.0.0.1:1", Config{ClientTokens: []string{"token"}}, true},
		{":1", Config{ClientTokens: []string{"token"}}, false},
		{":1", Config{AdminTokenFile: "file", Insecure: true}, false},
		{":1", Config{AdminTokenFile: "file", TLSCert: "cert", TLSKey: "key"}, true},
		{":1", Config{AdminTokenFile: "file", Plaintext: true}, true},
		{":1", Config{Plaintext: true}, false},
		{":1", Config{Insecure: true}, true},
	} {
		if _, err := test.config.resolve("--listen", test.address, hasTokens(test.config.tokenSources())); (err == nil) != test.allowed {
			t.Errorf("%s with %+v: %v", test.address, test.config, err)
		}
	}
}

func TestProductionNeedsABackend(t *testing.T) {
	loopback, everywhere := &net.TCPAddr{IP: net.IPv6loopback}, &net.TCPAddr{}
	for _, test := range []struct {
		addr            *net.TCPAddr
		config          Config
		shared, allowed bool
	}{
		{addr: loopback, allowed: true},
		{addr: loopback, shared: true},
		{addr: everywhere},
		{addr: everywhere, config: Config{DetailsURL: "url", Insecure: true}},
		{addr: everywhere, shared: true, config: Config{NoBackend: true}, allowed: true},
		{addr: everywhere, shared: true, config: Config{FulfillURL: "url"}, allowed: true},
		{addr: everywhere, shared: true, config: Config{FulfillCommand: "path"}, allowed: true},
		{addr: everywhere, shared: true, config: Config{Backend: service.Default{}}, allowed: true},
	} {
		if err := test.config.guardBackend(test.addr, test.shared); (err == nil) != test.allowed {
			t.Errorf("%+v: %v", test, err)
		}
	}
}

func TestSecretFilesAsPeopleSaveThem(t *testing.T) {
	utf16 := func(order unicode.Endianness) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String("one\r\ntwo\r\n")
		must(t, err)
		return encoded
	}
	for name, content := range map[string]string{
		"clean":             "one\ntwo\n",
		"no final newline":  "one\ntwo",
		"BOM and CRLF":      "\ufeffone\r\ntwo\r\n",
		"CR":                "one\rtwo\r",
		"UTF-16LE":          utf16(unicode.LittleEndian),
		"UTF-16BE":          utf16(unicode.BigEndian),
		"blanks and spaces": "\n  one\t\n\n \ntwo\u00a0\n\n",
		"comments":          "# the shop\none\n#retired\ntwo\n",
	} {
		got, err := secrets("--webhook-secret", []string{"flag\n"}, writeFile(t, content))
		if err != nil || !slices.Equal(got, []string{"flag", "one", "two"}) {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
}
