package server

import (
	"crypto/tls"
	"net/http"
	"os"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/orderd/orderd/internal/testenv/testcert"
)

// wantTLS checks that a new client is let in on both ports, or on neither.
func (r *running) wantTLS(t *testing.T, who string, client *tls.Config, admitted bool) {
	t.Helper()
	conn := r.dial(t, grpc.WithTransportCredentials(credentials.NewTLS(client)))
	defer conn.Close()
	if _, err := healthv1.NewHealthClient(conn).Check(t.Context(), nil); (err == nil) != admitted {
		t.Errorf("%s, over gRPC: %v", who, err)
	}
	web := http.Client{Transport: &http.Transport{TLSClientConfig: client, DisableKeepAlives: true}}
	response, err := web.Get("https://" + r.httpAddr + "/readyz")
	if err == nil {
		response.Body.Close()
	}
	if (err == nil) != admitted {
		t.Errorf("%s, over HTTP: %v", who, err)
	}
}

func TestTLSFollowsARenewal(t *testing.T) {
	t.Parallel()
	before, after := testcert.NewAuthority(t), testcert.NewAuthority(t)
	served, renewed := before.Issue(t), after.Issue(t)
	config := testConfig(t)
	config.TLSCert, config.TLSKey = served.CertFile, served.KeyFile
	server := start(t, config)

	server.wantTLS(t, "at first", before.Client(), true)
	if _, err := healthv1.NewHealthClient(server.dial(t)).Check(t.Context(), nil); err == nil {
		t.Error("gRPC was served in plain text")
	}
	if got := server.httpStatus(t, "/readyz", "", ""); got != http.StatusBadRequest {
		t.Errorf("HTTP in plain text: %d", got)
	}

	must(t, os.Rename(renewed.CertFile, served.CertFile))
	server.wantTLS(t, "with a new certificate and the old key", before.Client(), true)
	must(t, os.Remove(served.KeyFile))
	server.wantTLS(t, "with no key", before.Client(), true)
	must(t, os.Rename(renewed.KeyFile, served.KeyFile))
	server.wantTLS(t, "trusting the new authority", after.Client(), true)
	server.wantTLS(t, "trusting the old authority", before.Client(), false)
}

func TestMutualTLSFollowsItsAuthorities(t *testing.T) {
	t.Parallel()
	ours, theirs := testcert.NewAuthority(t), testcert.NewAuthority(t)
	served := ours.Issue(t)
	member, outsider := ours.Client(ours.Issue(t)), ours.Client(theirs.Issue(t))
	member.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	config := testConfig(t)
	config.TLSCert, config.TLSKey, config.TLSClientCA = served.CertFile, served.KeyFile, ours.CertFile
	server := start(t, config)

	server.wantTLS(t, "a member", member, true)
	server.wantTLS(t, "an outsider", outsider, false)
	server.wantTLS(t, "no certificate", ours.Client(), false)

	pem, err := os.ReadFile(theirs.CertFile)
	must(t, err)
	asNotepadSavesIt := "\ufeff" + strings.ReplaceAll(string(pem), "\n", "\r\n")
	must(t, os.WriteFile(ours.CertFile, []byte(asNotepadSavesIt), 0o600))
	server.wantTLS(t, "a former member", member, false)
	server.wantTLS(t, "a former outsider", outsider, true)
}
