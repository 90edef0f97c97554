//go:build unix

package server

import (
	"context"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// reloading is a guarded server in this process, which the test's own SIGHUP reaches.
type reloading struct {
	*running
	t        *testing.T
	config   Config
	conn     *grpc.ClientConn
	outcomes chan string // the log's lines about reloads
}

func startReloading(t *testing.T, config Config) *reloading {
	r := &reloading{t: t, config: config, outcomes: make(chan string, 8)}
	r.config.Logger = slog.New(slog.NewTextHandler(r, nil))
	r.running = start(t, r.config)
	r.conn = r.dial(t)
	return r
}

func (r *reloading) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "reloaded") {
		r.outcomes <- string(line)
	}
	return len(line), nil
}

func (r *reloading) save(file, content string) {
	must(r.t, os.WriteFile(file, []byte(content), 0o600))
}

func (r *reloading) hangUp(want string) {
	r.t.Helper()
	must(r.t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	if line := <-r.outcomes; !strings.Contains(line, want) {
		r.t.Fatalf("the log says %s, want %q", line, want)
	}
}

func (r *reloading) wantKnown(token string, known bool) {
	r.t.Helper()
	got := callEmpty(authorized(r.t, "Bearer "+token), r.t, r.conn, activev1.TicketService_GetTicket_FullMethodName)
	if (got != codes.Unauthenticated) != known {
		r.t.Errorf("a call with the token %q: %v", token, got)
	}
}

// open sends a call's headers and nothing else.
func (r *reloading) open(token, method string) grpc.ClientStream {
	ctx, cancel := context.WithTimeout(authorized(r.t, "Bearer "+token), time.Minute)
	r.t.Cleanup(cancel)
	stream, err := r.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	must(r.t, err)
	return stream
}

// watch returns a stream that has had its first reply.
func (r *reloading) watch(token, method string, request proto.Message) grpc.ClientStream {
	stream := r.open(token, method)
	must(r.t, stream.SendMsg(request))
	must(r.t, stream.CloseSend())
	must(r.t, stream.RecvMsg(&emptypb.Empty{}))
	return stream
}

func endOf(stream grpc.ClientStream) (err error) {
	for err == nil {
		err = stream.RecvMsg(&emptypb.Empty{})
	}
	return err
}

func TestABadFileKeepsItsOwnTokensAndNoOthers(t *testing.T) {
	r := startReloading(t, guardedConfig(t))
	admins, till := r.config.AdminTokenFile, "till"
	for _, bad := range []struct {
		want  string
		spoil func()
	}{
		{"line 2 of", func() { r.save(admins, "new-boss\nnaïve\n") }},
		{"put a # comment in it", func() { r.save(admins, "") }},
		{"no such file", func() { must(t, os.Remove(admins)) }},
		{"not a regular file", func() { must(t, syscall.Mkfifo(admins, 0o600)) }},
	} {
		revoked := till
		till = "new-" + till
		r.save(r.config.ClientTokenFile, till)
		bad.spoil()
		r.hangUp(bad.want)
		for token, known := range map[string]bool{revoked: false, till: true, "boss": true, "ops": true, "new-boss": false, "": false} {
			r.wantKnown(token, known)
		}
	}
}

func TestFilesThatConflictRevokeAndAddNothing(t *testing.T) {
	r := startReloading(t, guardedConfig(t))
	r.save(r.config.ClientTokenFile, "twice\n")
	r.save(r.config.AdminTokenFile, "boss\ntwice\n")
	r.hangUp("is also an admin token")
	for token, known := range map[string]bool{"till": false, "twice": false, "boss": true, "crane": true} {
		r.wantKnown(token, known)
	}
}

func TestRemovingEveryTokenLeavesTheServerShut(t *testing.T) {
	config := testConfig(t)
	config.ViewerTokenFile = writeFile(t, "desk\n")
	r := startReloading(t, config)

	r.save(config.ViewerTokenFile, "# desk\n")
	r.hangUp("tokens=0")
	r.wantKnown("desk", false)
	if got := callEmpty(t.Context(), t, r.conn, activev1.PoolService_GetPool_FullMethodName); got != codes.Unauthenticated {
		t.Errorf("a call without a token: %v", got)
	}
	if got := r.httpStatus(t, "/", "", ""); got != http.StatusUnauthorized {
		t.Errorf("the dashboard without a token: %d", got)
	}
}

func TestOpenCallsEndWithTheirTokenOrItsRole(t *testing.T) {
	const ticketWatch, feedWatch = activev1.TicketService_WatchTicket_FullMethodName, ordersv1.OrderService_WatchOrderEvents_FullMethodName
	r := startReloading(t, guardedConfig(t))
	ops, pool := authorized(t, "Bearer ops"), activev1.NewPoolServiceClient(r.conn)
	place(ops, t, r.conn, 1)
	feed := &ordersv1.WatchOrderEventsRequest{}
	ended := map[string]grpc.ClientStream{"the feed of a client that became a backend": r.watch("till", feedWatch, feed)}
	_, err := pool.PausePool(ops, nil)
	must(t, err)
	ticket := &activev1.WatchTicketRequest{Id: place(ops, t, r.conn, 2)}

	ended["a watch of a removed token"] = r.watch("crane", ticketWatch, ticket)
	ended["a watch of an admin that became a viewer"] = r.watch("boss", ticketWatch, ticket)
	kept := []grpc.ClientStream{r.watch("till", ticketWatch, ticket), r.watch("desk-5be07d31c9a2", ticketWatch, ticket)}
	reflection := r.open("crane", reflectionv1.ServerReflection_ServerReflectionInfo_FullMethodName)
	must(t, reflection.SendMsg(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}}))
	must(t, reflection.RecvMsg(&emptypb.Empty{}))

	r.save(r.config.ClientTokenFile, "# none\n")
	r.save(r.config.BackendTokenFile, "till\n")
	r.save(r.config.ViewerTokenFile, "desk-5be07d31c9a2 Renamed\nboss\n")
	r.save(r.config.AdminTokenFile, "new-boss\n")
	r.hangUp("token files reloaded")

	must(t, reflection.SendMsg(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}}))
	if err := reflection.RecvMsg(&emptypb.Empty{}); status.Code(err) != codes.Unauthenticated {
		t.Errorf("reflection with a removed token: %v", err)
	}
	for what, stream := range ended {
		if err := endOf(stream); status.Code(err) != codes.Unauthenticated {
			t.Errorf("%s: %v", what, err)
		}
	}
	_, err = pool.ResumePool(authorized(t, "Bearer new-boss"), nil)
	must(t, err)
	for _, stream := range kept {
		for seen := new(activev1.Ticket); seen.GetState() != activev1.State_STATE_SUCCEEDED; {
			must(t, stream.RecvMsg(seen))
		}
	}
}

func TestARequestThatIsHeldBackDoesNotOutliveItsToken(t *testing.T) {
	r := startReloading(t, guardedConfig(t))
	pause := r.open("boss", activev1.PoolService_PausePool_FullMethodName)
	r.wantKnown("boss", true) // This follows the held call on its connection.
	r.save(r.config.AdminTokenFile, "# none\n")
	r.hangUp("token files reloaded")

	_ = pause.SendMsg(&activev1.PausePoolRequest{}) // Any error comes again with the reply.
	must(t, pause.CloseSend())
	if err := pause.RecvMsg(&activev1.Pool{}); status.Code(err) != codes.Unauthenticated {
		t.Errorf("got %v", err)
	}
}
