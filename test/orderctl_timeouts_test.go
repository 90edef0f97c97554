//go:build integration

package test

import (
	"testing"

	"github.com/orderd/orderd/internal/testenv/testcert"
	"github.com/orderd/orderd/test/internal/harness"
)

func TestOrderctlShowsAStallAndCancelsIt(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t, newMoodyBackend(t).flag, "--heartbeat-timeout=100ms", "--retry-min=1h", "--retry-max=1h").Addr}
	ticket := ctl.run(0, "order", "1", "--account=slow", "--json").column("ticketId")
	watch := ctl.start("ticket", "watch", ticket)
	watch.AwaitLog(`(?s)attempt 1 stalled.*retrying at`)
	ctl.run(0, "ticket", "get", ticket).prints(`^1 +stalled`, `^Stack of attempt 1 +\S`, `Next attempt`)
	ctl.run(8, "cancel", "1").warns("add --force")
	ctl.run(0, "ticket", "cancel", ticket).prints(`State +cancelled`)
	if code := watch.Wait(); code != 4 {
		t.Errorf("exit %d, want 4", code)
	}
}

func TestOrderctlTokensAndMutualTLS(t *testing.T) {
	t.Parallel()
	const clientToken, adminToken = "client-token-0123456789", "admin-token-0123456789"
	authority := testcert.NewAuthority(t)
	own, servers := authority.Issue(t), authority.Issue(t)
	tlsFlags := []string{"--tls-cert", servers.CertFile, "--tls-key", servers.KeyFile}
	server := harness.Start(t, append(tlsFlags, "--client-token", clientToken, "--admin-token", adminToken)...)
	ctl := operator{t, server.Addr}
	trust, admin := "--tls-ca="+authority.CertFile, "--token-file="+importFile(t, "\ufeff# rotated today\r\n"+adminToken+" Ada Lovelace\r\nolder\r\n")
	const briefly = "--connect-timeout=300ms"

	ctl.run(6, "list", admin, briefly).warns("add --tls")
	ctl.run(6, "list", admin, briefly, "--tls").warns("--tls-ca")
	ctl.run(6, "list", admin, "--patience=0", trust, "--tls-server-name=other.invalid").warns("with --tls-server-name")
	ctl.run(7, "list", trust).warns("ORDERCTL_TOKEN")
	ctl.run(7, "list", trust, "--token=wrong")
	ctl.run(0, "order", "1", "--account=a", "--wait", trust, "--token", clientToken)
	ctl.run(7, "pool", trust, "--token", clientToken).warns("admin token")
	ctl.run(7, "import", trust, importFile(t, `{"orderId":2,"account":"a"}`)).prints("0 accepted, 0 bad").warns("stopped early")

	fromEnvironment := ctl.command(t.Context(), "pool", trust)
	fromEnvironment.Env = append(fromEnvironment.Env, "ORDERCTL_TOKEN="+adminToken)
	if output, err := fromEnvironment.CombinedOutput(); err != nil {
		t.Errorf("with ORDERCTL_TOKEN: %v\n%s", err, output)
	}

	typed := ctl.command(t.Context(), "pool", trust, "--token", adminToken)
	typed.Env = append(typed.Env, "ORDERCTL_TOKEN_FILE="+importFile(t, clientToken))
	if output, err := typed.CombinedOutput(); err != nil {
		t.Errorf("with --token and ORDERCTL_TOKEN_FILE: %v\n%s", err, output)
	}

	server.Restart("--tls-client-ca", authority.CertFile)
	ctl.run(6, "pool", admin, briefly, trust).warns("--tls-cert")
	// As a list, so that a replica's certificate is checked by its own address.
	ctl.run(0, "pool", admin, trust, "--tls-cert", own.CertFile, "--tls-key", own.KeyFile, "--server", server.HTTPAddr+", "+server.Addr)
}

func TestOrderctlRecognisesTheHTTPPort(t *testing.T) {
	t.Parallel()
	server := harness.Start(t)
	ctl := operator{t, server.Addr}
	ctl.run(6, "get", "1", "--server", server.HTTPAddr, "--connect-timeout=2s").warns("it answers in HTTP, not gRPC")
}
