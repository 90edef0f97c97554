package server

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/orderd/orderd/active"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/service"
)

// withBackends returns the default settings and a backends file, beside the files that it may name.
func withBackends(t testing.TB, content string) Config {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"backends.yaml": content, "good.whsec": "whsec_b25seSBmb3IgdGhlIHRlc3RzIG9mIGRlcGxveS8=\n", "till.token": "hunter2\n", "two.token": "hunter2\nhunter3\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	config := DefaultConfig()
	config.BackendsFile, config.Logger = filepath.Join(dir, "backends.yaml"), slog.New(slog.DiscardHandler)
	return config
}

func TestAFaultInTheBackendsFileIsNamedWithItsLine(t *testing.T) {
	const (
		entry = "backends:\n  default: {fetch: true}\n  a:\n    "
		hook  = entry + "url: http://127.0.0.1:1\n    "
		rpc   = entry + "grpc: 127.0.0.1:1\n    "
		steps = "backends: {a: {fetch: true}}\nsteps:\n  - {name: one, backend: a}\n  - "
	)
	var tooMany strings.Builder
	for i := range active.MaxSteps {
		fmt.Fprintf(&tooMany, "{name: s%d, backend: a}\n  - ", i)
	}
	for _, test := range []struct {
		content string
		line    int
		want    string
	}{
		{"# a shop\nbackend: {}", 2, `unknown key "backend"`},
		{"backends:\n\ta: {fetch: true}", 2, "indent with spaces"},
		{"backends:\n  - a", 2, "expected keys with values"},
		{"backends: {a: {fetch: true}}", 1, "add steps, or a backend named default"},
		{"backends: {default: {fetch: true}}\n---\nsteps: []", 2, "a second document"},
		{"backends:\n  default: {fetch: true}\n  default: {fetch: true}", 3, "already defined at line 2"},
		{"backends:\n  default: {fetch: true}\n  a b: {fetch: true}", 3, "a backend needs a name of"},
		{entry + "fetch: false", 3, "exactly one of"},
		{entry + "url: ftp://me:hunter2@shop", 4, "url: not a URL"},
		{entry + "command: ./missing.sh", 4, "cannot run"},
		{entry + "grpc: https://stock:443", 4, "grpc: not an address"},
		{entry + "grpc: stock", 4, "grpc: not an address"},
		{hook + "fetch: true", 3, "exactly one of"},
		{hook + "secret: hunter2", 5, `unknown key "secret"`},
		{hook + "timeout: 30", 5, "expected a duration"},
		{hook + "timeout: 0s", 5, "timeout must be more"},
		{hook + "heartbeat_timeout: -1s", 5, "heartbeat_timeout must be more"},
		{hook + "callback_timeout: -1s", 5, "must not be negative"},
		{hook + "max_attempts: 0", 5, "max_attempts must be from 1"},
		{hook + "max_attempts: 1.000", 5, "expected a whole number"},
		{hook + "strict_replies: maybe", 5, "expected true or false"},
		{hook + "token_file:", 5, `"token_file" is empty`},
		{hook + `secret_file: ""`, 5, `"secret_file" is empty`},
		{hook + "token_file: missing.token", 5, "token_file: open"},
		{hook + "secret_file: till.token", 5, "secret_file: secret 1 of 1 is not whsec_"},
		{hook + "bearer_file: till.token", 5, "only for a backend with grpc"},
		{rpc + "secret_file: good.whsec", 5, "only for a backend with url"},
		{rpc + "bearer_file: two.token", 5, "must hold one token"},
		{rpc + "tls_ca: till.token", 5, "holds no PEM certificate"},
		{rpc + "tls_ca: till.token\n    plaintext: true", 5, "contradicts plaintext"},
		{steps + "{backend: a}", 4, "step 2: a step needs a name"},
		{steps + "{name: one, backend: a}", 4, "named one too"},
		{steps + "{name: two}", 4, "backend is required"},
		{steps + "name: two\n    backend: b", 5, `there is no backend "b"`},
		{steps + "{name: two, backend: default}", 4, "set --fulfill-url"},
		{steps + "{name: two, backend: a, undo: true}", 4, "send, skip or never"},
		{steps + "{name: two, backend: a, undo: send}", 4, "cannot follow the step one"},
		{steps + "name: two\n    backend: a\n    accounts:\n      x: a\n      7: b", 8, `there is no backend "b"`},
		{steps + tooMany.String() + "{name: last, backend: a}", 19, "16 steps at most"},
	} {
		config := withBackends(t, test.content)
		where := fmt.Sprintf("--backends: line %d of %s: ", test.line, config.BackendsFile)
		if got := fmt.Sprint(Check(config)); !strings.HasPrefix(got, where) || !strings.Contains(got, test.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q: got %s\nwant line %d, %q and no secret", test.content, got, test.line, test.want)
		}
	}
}

type undoing struct{ service.Default }

func (undoing) Undo(_ context.Context, order *ordersv1.OrderDetails) (string, error) {
	return "undid " + order.GetStep(), nil
}

func TestTheFlagsTheProgramAndTheFileMustAgree(t *testing.T) {
	refund := []active.Step{{Name: "charge", Backend: "pay", Undo: active.UndoSend}}
	for _, test := range []struct {
		want   string
		change func(*Config)
	}{
		{"<nil>", func(c *Config) { c.Backends, c.Steps = map[string]service.Backend{"pay": undoing{}}, refund }},
		{"is no service.Undoer", func(c *Config) { c.Backends, c.Steps = map[string]service.Backend{"pay": service.Default{}}, refund }},
		{`Config.Steps: step 1: there is no backend "pay"`, func(c *Config) { c.Steps = refund }},
		{"pay is nil", func(c *Config) { c.Backends = map[string]service.Backend{"pay": nil} }},
		{"add steps", func(c *Config) { c.BackendsFile, c.Backends = "", map[string]service.Backend{"pay": undoing{}} }},
		{"default is also set by", func(c *Config) { c.FulfillURL = "http://127.0.0.1:1" }},
		{"--no-backend contradicts", func(c *Config) { c.NoBackend = true }},
		{"also a --backend-token", func(c *Config) { c.BackendTokens = []string{"hunter2"} }},
		{"an admin token is also a token in the token_file of default", func(c *Config) { c.AdminTokens = []string{"hunter2"} }},
	} {
		config := withBackends(t, "backends: {default: {fetch: true, token_file: till.token}}")
		test.change(&config)
		if got := fmt.Sprint(Check(config)); !strings.Contains(got, test.want) {
			t.Errorf("got %s, want %q", got, test.want)
		}
	}
}

func TestTheBackendsFileBecomesRoutesHoweverItWasSaved(t *testing.T) {
	const content = `backends:
  pay: &hook {url: "http://127.0.0.1:1", secret_file: good.whsec, max_attempts: 3}
  wms: {<<: *hook, callback_timeout: 0s, timeout: 1h, heartbeat_timeout: 5s}
  café: {fetch: true}
steps:
  - {name: charge, backend: pay, undo: send}
  - {name: note, backend: pay, undo: skip}
  - {name: ship, backend: wms, accounts: {007: café}}
`
	want := active.Routes{
		Backends: map[string]active.Backend{
			"pay":  {Timeout: 15 * time.Minute, HeartbeatTimeout: time.Minute, CallbackTimeout: time.Hour, MaxAttempts: 3},
			"wms":  {Timeout: time.Hour, HeartbeatTimeout: 5 * time.Second, CallbackTimeout: none, MaxAttempts: 3},
			"café": {Timeout: 15 * time.Minute, HeartbeatTimeout: time.Minute, CallbackTimeout: time.Hour, MaxAttempts: 100, Fetch: true},
		},
		Steps: []active.Step{
			{Name: "charge", Backend: "pay", Undo: active.UndoSend},
			{Name: "note", Backend: "pay", Undo: active.UndoSkip},
			{Name: "ship", Backend: "wms", Groups: map[string]string{"007": "café"}},
		},
	}
	windows := strings.ReplaceAll(content, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	must(t, err)
	for _, saved := range []string{content, "\uFEFF" + windows, utf16} {
		config := withBackends(t, saved)
		config.CallbackTimeout = time.Hour
		s := newServer(config)
		must(t, s.readFiles())
		if !reflect.DeepEqual(s.routing.Routes, want) {
			t.Errorf("got  %+v\nwant %+v", s.routing.Routes, want)
		}
	}
}

func BenchmarkReadingAThousandBackends(b *testing.B) {
	var content strings.Builder
	content.WriteString("backends:\n  default: {fetch: true}\n")
	for i := range 1000 {
		fmt.Fprintf(&content, "  m%d: {url: 'https://m%[1]d.example/api/orders/x7Kp2mQ9?shop=merchant-%[1]d', secret_file: good.whsec, token_file: till.token}\n", i)
	}
	config := withBackends(b, content.String())
	b.ReportAllocs()
	for b.Loop() {
		if err := Check(config); err != nil {
			b.Fatal(err)
		}
	}
}

func TestAGoProgramSuppliesBackendsAndSteps(t *testing.T) {
	config := testConfig(t)
	config.Backend = fulfilWith(func(context.Context, *ordersv1.OrderDetails) (string, error) {
		return "", status.Error(codes.FailedPrecondition, "sold out")
	})
	config.Backends = map[string]service.Backend{"pay": undoing{}}
	config.Steps = []active.Step{{Name: "charge", Backend: "pay", Undo: active.UndoSend}, {Name: "ship", Backend: active.DefaultBackend}}
	conn := start(t, config).dial(t)

	_, err := activev1.NewTicketServiceClient(conn).GetTicket(t.Context(), &activev1.GetTicketRequest{Id: place(t.Context(), t, conn, 1), Wait: durationpb.New(time.Minute)})
	must(t, err)
	order, err := ordersv1.NewOrderServiceClient(conn).GetOrder(t.Context(), &ordersv1.GetOrderRequest{OrderId: 1})
	must(t, err)
	if order.GetStatus() != ordersv1.Status_STATUS_REJECTED || order.GetSteps()[0].GetUndoReceipt() != "undid charge" {
		t.Errorf("got %v", order)
	}
}

func TestAReloadRefusesTokensThatItCouldNotPutInForce(t *testing.T) {
	for want, admins := range map[string][]string{"started without tokens": nil, "an admin token is also": {"hunter2"}} {
		config := withBackends(t, "backends: {default: {fetch: true}}")
		config.AdminTokens = admins
		s := newServer(config)
		must(t, s.readFiles())
		must(t, os.WriteFile(config.BackendsFile, []byte("backends: {default: {fetch: true, token_file: till.token}}"), 0o600))
		if _, err := s.rereadRouting(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
