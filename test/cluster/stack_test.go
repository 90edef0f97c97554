//go:build integration

package cluster

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/orderd/orderd/test/internal/harness"
)

const (
	clientToken  = "dev-client-token"
	adminToken   = "dev-admin-token"
	backendToken = "dev-backend-token"
)

// TestStack follows docs/compose.md, with nothing set but the ports and a time zone.
func TestStack(t *testing.T) {
	s := newStack(t)
	s.set("TZ", "Asia/Kathmandu")
	s.up("--build")
	one := grpcurl{s, harness.Grpcurl(t), s.grpc["orderd-1"], []string{"-plaintext"}}
	two := one
	two.address = s.grpc["orderd-2"]

	t.Log("an order sent to one replica is found through the other")
	one.want(clientToken, "orders.v1.OrderService/Order", `{"account":"hello","orderId":1234}`, "{}")
	var ticket struct{ ID string }
	if err := json.Unmarshal([]byte(two.call(clientToken, "orders.v1.OrderService/FindOrderDetails", `{"orderId":1234}`)), &ticket); err != nil {
		t.Fatal(err)
	}
	one.want(clientToken, "active.v1.TicketService/WatchTicket", fmt.Sprintf(`{"id":%q}`, ticket.ID), "parcel 1 is on its way")
	if got, err := s.orderctl("orderd-2", clientToken, "get", "1234"); err != nil || !strings.Contains(got, "parcel 1") {
		t.Errorf("orderctl in the image did not find the parcel: %v\n%s", err, got)
	}

	t.Log("both programs know time zones, though the image has no files for them")
	if log := s.compose("logs", "orderd-1"); !strings.Contains(log, "+05:45") {
		t.Errorf("the log is not in the time of Kathmandu:\n%s", log)
	}
	if _, err := s.orderctl("orderd-1", clientToken, "order", "7", "--account", "hello", "--start-time", "2099-01-02"); err != nil {
		t.Fatal(err)
	}
	one.want(clientToken, "orders.v1.OrderService/GetOrder", `{"orderId":7}`, "2099-01-01T18:15:00Z")

	t.Log("tokens are needed, and the containers are confined")
	one.want("wrong", "active.v1.PoolService/GetPool", "{}", "Unauthenticated")
	one.want(clientToken, "active.v1.PoolService/GetPool", "{}", "PermissionDenied")
	two.want(adminToken, "active.v1.PoolService/GetPool", "{}", `"node": "orderd-2"`)
	if _, err := s.orderctl("orderd-1", backendToken, "get", "1234"); err == nil || !strings.Contains(err.Error(), "does not know that token") {
		t.Errorf("without the file for callbacks, its public token got %v", err)
	}
	const exposure = "{{.Config.User}}{{range .NetworkSettings.Ports}}{{range .}} {{.HostIp}}{{end}}{{end}}"
	for service, want := range map[string]string{
		"orderd-1": "65532:65532 127.0.0.1 127.0.0.1",
		"orderd-2": "65532:65532 127.0.0.1 127.0.0.1",
		"backend":  "65532:65532",
		"postgres": "",
	} {
		if got := s.inspect(s.container(service), exposure); got != want {
			t.Errorf("%s has the user and published addresses %q, want %q", service, got, want)
		}
	}

	t.Log("with the files for callbacks and steps, the backend answers later, undoes and is notified")
	plain := slices.Clone(s.command)
	s.overlay("docker-compose.callbacks.yml")
	s.overlay("docker-compose.steps.yml")
	s.up()
	piano, err := s.orderctl("orderd-1", clientToken, "order", "88", "--account", "hello", "--item", "piano:1", "--wait")
	if err != nil || !strings.Contains(piano, "parcel 1") {
		t.Fatalf("the piano was not confirmed with its parcel: %v\n%s", err, piano)
	}
	logs := func(order string, lines ...string) {
		for _, line := range lines {
			s.await("the backend to log: "+line, func() bool {
				return strings.Contains(s.compose("logs", "backend"), fmt.Sprintf("order %q: %s", order, line))
			})
		}
	}
	logs("88", "charged", "reserved", "handed to the warehouse", "called back with parcel 1", "notified of order.confirmed")
	one.want(clientToken, "orders.v1.OrderService/Order", `{"account":"hello","orderId":89,"items":[{"sku":"unicorn","quantity":1}]}`, "{}")
	logs("89", "refunded", "notified of order.rejected")
	s.command = plain

	t.Log("the first order outlives its containers, which come back with mutual TLS and a token of the user's")
	s.compose("down")
	cert, key := s.makeCertificate()
	s.overlay("docker-compose.tls.yml")
	s.set("TLS_DIR", filepath.Dir(cert))
	s.set("TLS_GROUP", fmt.Sprint(os.Getegid()))
	s.set("ORDERD_TLS_CLIENT_CA", "/tls/cert.pem")
	s.set("ORDERD_CLIENT_TOKEN", "my-own-token")
	s.up()
	const getOrder, id = "orders.v1.OrderService/GetOrder", `{"orderId":1234}`
	for _, replica := range []grpcurl{one, two} {
		replica.transport = []string{"-cacert", cert, "-cert", cert, "-key", key}
		replica.want("my-own-token", getOrder, id, "STATUS_CONFIRMED")
		replica.want(clientToken, getOrder, id, "Unauthenticated")
		// The refusal comes after the client's half of the handshake, in words that vary.
		replica.transport = []string{"-cacert", cert, "-connect-timeout", "2"}
		replica.want("my-own-token", getOrder, id, "exit status 1")
	}
}

// orderctl runs the program that is in a replica's image.
func (s *stack) orderctl(replica, token string, args ...string) (string, error) {
	return s.try(slices.Concat(s.command, []string{"exec", "-T", replica, "orderctl", "--token", token}, args)...)
}

func (s *stack) makeCertificate() (cert, key string) {
	dir := s.t.TempDir()
	cert, key = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	s.run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=orderd",
		"-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1", "-keyout", key, "-out", cert)
	s.run("chmod", "-R", "g+rX", dir)
	return cert, key
}

// grpcurl is the real program, aimed at one replica.
type grpcurl struct {
	stack         *stack
	path, address string
	transport     []string
}

// call returns the reply, or else the complaint.
func (g grpcurl) call(token, method, request string) string {
	output, err := g.stack.try(slices.Concat([]string{g.path}, g.transport,
		[]string{"-max-time", "120", "-H", "authorization: Bearer " + token, "-d", request, g.address, method})...)
	if err != nil {
		return err.Error()
	}
	return output
}

func (g grpcurl) want(token, method, request, text string) {
	g.stack.t.Helper()
	if got := g.call(token, method, request); !strings.Contains(got, text) {
		g.stack.t.Fatalf("%s %s: want %q in:\n%s", method, request, text, got)
	}
}
