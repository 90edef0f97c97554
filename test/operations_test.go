package test

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"

	"github.com/orderd/orderd/internal/testenv/testcert"
	"github.com/orderd/orderd/test/internal/harness"
)

// captures returns each distinct match of a pattern, as its groups joined, sorted.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, strings.TrimSpace(strings.Join(match[1:], " ")))
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func TestHelpOffersAVariableForEachFlag(t *testing.T) {
	help := mustRun(t, "--help")
	offered := captures(`(?m)^ {2,6}(?:-h, )?--([a-z-]+)`, strings.ReplaceAll(help, "--[no-]", "--"))
	offered = slices.DeleteFunc(offered, func(name string) bool { return name == "help" || name == "version" })
	if len(offered) == 0 {
		t.Errorf("--help has no flags:\n%s", help)
	}
	for _, name := range offered {
		if variable := "($ORDERD_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_")) + ")"; !strings.Contains(help, variable) {
			t.Errorf("--help does not offer %s", variable)
		}
	}
}

func TestTheManualAndTheAlertsNameMetricsThatAreServed(t *testing.T) {
	server := harness.Start(t, "--notify-url="+newHeldWebhook(t).url)
	api := stubsOf(t, server.Conn())
	api.awaitSuccess(api.order(1))
	if err := server.Conn().Invoke(api.ctx, "/hello.Unknown/hello", nil, nil); err == nil {
		t.Error("an unknown method was served")
	}
	_, metrics := fetchPage(t, server, "/metrics")
	if strings.Contains(metrics, "hello") {
		t.Error("a caller's text, its account or a method's name, became a label")
	}

	page, alerts := projectFile(t, "docs/operations.md"), projectFile(t, "deploy/alerts.yml")
	described := captures(`(?m)^# HELP (\w+) \S`, metrics)
	for _, name := range captures(`(?m)^# TYPE (\w+)`, metrics) {
		if !slices.Contains(described, name) {
			t.Errorf("%s has no help, which the manual relies on", name)
		}
	}
	for _, name := range captures("`((?:orderd|grpc)_\\w+)`", page) {
		if !slices.Contains(described, name) {
			t.Errorf("the page names %s, which /metrics lacks", name)
		}
	}
	// A rule on a name or label that is not served would never fire.
	for _, used := range captures(`\b((?:orderd|grpc_server)_\w+|(?:grpc_\w+|method|cause|state)="[^"]+")`, alerts) {
		if !strings.Contains(metrics, used) {
			t.Errorf("an alert uses %s, which /metrics lacks", used)
		}
	}
	if rules, explained := captures(`alert: (\w+)`, alerts), captures(`(?m)^### (Orderd\w+)`, projectFile(t, "docs/runbooks.md")); !slices.Equal(rules, explained) {
		t.Errorf("the alerts are\n%q\nand the page has\n%q", rules, explained)
	}
}

func TestFlagsBeatTheEnvironment(t *testing.T) {
	server := harness.StartEnv(t, []string{"ORDERD_WORKERS=3", "ORDERD_NODE=ignored", "ORDERD_LOG_FORMAT=json", "ORDERD_VERSION=v1"}, "--node=east")
	api := stubsOf(t, server.Conn())
	if pool, err := api.GetPool(api.ctx, nil); len(pool.GetWorkers()) != 3 || pool.GetNode() != "east" {
		t.Errorf("the pool: %v, %v", pool, err)
	}
	server.Stop()
	for line := range strings.Lines(server.Log()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
}

func TestSlipsOnTheCommandLineGetOneLine(t *testing.T) {
	store := newSQLitePath(t)
	wantRefusal(t, `did you mean "--workers"`, serveFlags(store, "--wrkers=3")...)
	wantRefusal(t, "--drain", serveFlags(store, "--drain=8")...)
	wantRefusal(t, "--log-level", serveFlags(store, "--log-level=loud")...)
	wantRefusal(t, "--workers must", serveFlags(store, "--workers=0")...)
	wantRefusal(t, "--event-retention must", serveFlags(store, "--event-retention=0s")...)
	wantRefusal(t, "--admin-token", serveFlags(store, "--admin-token=")...)
	wantRefusal(t, "--fulfill-url is empty", serveFlags(store, "--fulfill-url", "")...)
	wantRefusal(t, "--webhook-secret is empty", serveFlags(store, "--webhook-secret=")...)
	wantRefusal(t, "nowhere", serveFlags(filepath.Join(store, "nowhere", "orderd.db"))...)
	wantRefusal(t, store, "backup", "--store", store, "snapshot.db")
	wantRefusal(t, store, "copy", "--from", store, "--to", "copy.db")
	if output := mustRun(t, "--version"); !regexp.MustCompile(`^orderd \S+\n$`).MatchString(output) {
		t.Errorf("--version: %q", output)
	}
}

func TestNoBackendIsAWarningUnlessAskedFor(t *testing.T) {
	server := harness.Start(t)
	server.AwaitLog(`level=WARN msg="no fulfilment backend`)
	server.Restart("--no-backend")
	server.AwaitLog(`level=INFO msg="no fulfilment backend`)
}

func TestTheHealthCommandDoesNotBlameTLSForAnAnswer(t *testing.T) {
	port, err := net.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	bare := grpc.NewServer()
	go func() { _ = bare.Serve(port) }()
	defer bare.Stop()
	if line := wantRefusal(t, "unknown service", "health", "--listen", port.Addr().String()); strings.Contains(line, "TLS") {
		t.Errorf("the server answered, and the advice is about TLS: %s", line)
	}
}

func TestTheHealthCommandSpeaksMutualTLS(t *testing.T) {
	authority := testcert.NewAuthority(t)
	pair := authority.Issue(t)
	cert, err := os.ReadFile(pair.CertFile)
	noError(t, err)
	noError(t, os.WriteFile(pair.CertFile, append([]byte("\ufeff"), cert...), 0o600))
	t.Setenv("ORDERD_TLS_CERT", pair.CertFile)
	t.Setenv("ORDERD_TLS_KEY", pair.KeyFile)
	server := harness.Start(t, "--tls-client-ca", authority.CertFile, "--admin-token=secret")
	t.Setenv("ORDERD_LISTEN", strings.TrimPrefix(server.Addr, "127.0.0.1"))
	mustRun(t, "health")

	stranger := testcert.NewAuthority(t).Issue(t)
	wantRefusal(t, "no answer", "health", "--tls-cert", stranger.CertFile, "--tls-key", stranger.KeyFile)
	wantRefusal(t, "if the server uses TLS", "health", "--tls-cert=", "--tls-key=")
	server.Stop()
	if line := wantRefusal(t, "no answer", "health", "--tls-cert=", "--tls-key="); strings.Contains(line, "TLS") {
		t.Errorf("nothing listens, and the advice is about TLS: %s", line)
	}
}
