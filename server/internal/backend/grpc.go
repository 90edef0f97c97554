package backend

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/orderd/orderd/active"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/event"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/text"
)

// GRPC is a named backend that implements BackendService.
type GRPC struct {
	Address string
	// Plaintext, if nil, is true for a loopback address without Authorities.
	Plaintext *bool
	// Authorities, unless nil, take the place of the system's.
	Authorities *x509.CertPool
	// Bearer, unless empty, is sent as the authorization.
	Bearer                    string
	Timeout, HeartbeatTimeout time.Duration
	// Callbacks lets it answer later.
	Callbacks bool
}

// GRPC checks a gRPC backend's address. Nothing is dialled before the first attempt.
func (b *Backend) GRPC(g GRPC) (Destination, error) {
	host, port, err := net.SplitHostPort(g.Address)
	if number, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || number == 0 || host == "" || strings.ContainsAny(host, "/@?#% ") {
		return nil, errors.New("not an address like stock.internal:50051")
	}
	transport := insecure.NewCredentials()
	if !g.inPlainText(host) {
		transport = credentials.NewTLS(&tls.Config{RootCAs: g.Authorities})
	}
	dial := func() (*grpc.ClientConn, error) {
		return grpc.NewClient("passthrough:///"+g.Address, grpc.WithTransportCredentials(transport), grpc.WithUserAgent("orderd"),
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: connectTimeout}))
	}
	return &performer{GRPC: g, channels: channels{dial: dial, idleTimeout: b.config.idleTimeout}}, nil
}

func (g GRPC) inPlainText(host string) bool {
	if g.Plaintext != nil {
		return *g.Plaintext
	}
	ip, _ := netip.ParseAddr(host)
	return g.Authorities == nil && (ip.IsLoopback() || strings.EqualFold(host, "localhost"))
}

// A performer delivers events by BackendService.Perform.
type performer struct {
	GRPC
	channels
}

func (p *performer) deliver(ctx context.Context, e event.Event) (string, error) {
	channel, err := p.acquire()
	if err != nil {
		return "", failure(fault.Unsent, 0, "the gRPC backend could not be reached: %v", err)
	}
	ctx, cancel := context.WithTimeout(p.withHeaders(ctx), p.Timeout)
	defer cancel()
	var (
		reached peer.Peer   // set once the request has a stream on a connection
		trailer metadata.MD // empty unless the status came from the other side
	)
	work := &ordersv1.Work{Type: e.Type, Data: e.Order, HeartbeatTimeout: durationpb.New(p.HeartbeatTimeout)}
	response, err := ordersv1.NewBackendServiceClient(channel).Perform(ctx, &ordersv1.PerformRequest{Work: work}, grpc.Peer(&reached), grpc.Trailer(&trailer))
	// With these codes the connection may be dead, or lead to an instance that is going away. Any other is an answer.
	code := status.Code(err)
	suspect := code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Canceled
	p.release(channel, suspect)
	if err != nil {
		return "", p.failed(err, reached.Addr != nil, !suspect || len(trailer) > 0)
	}

	switch answer := response.GetAnswer().(type) {
	case *ordersv1.PerformResponse_Receipt:
		return text.Clip(p.hideBearer(answer.Receipt), text.MaxReply), nil
	case *ordersv1.PerformResponse_Rejection:
		return "", rejection(cmp.Or(p.hideBearer(answer.Rejection), "rejected by the backend"))
	case *ordersv1.PerformResponse_Later:
		if !p.Callbacks {
			return "", failure(backendFailed, 0, "the gRPC backend will answer later, but it has no callback_timeout")
		}
		return "", active.ErrDeferred
	default:
		return "", failure(backendFailed, 0, "the gRPC backend's response has no receipt, rejection or later")
	}
}

func (p *performer) withHeaders(ctx context.Context) context.Context {
	headers := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, headers)
	if p.Bearer != "" {
		headers.Set("authorization", "Bearer "+p.Bearer)
	}
	return metadata.NewOutgoingContext(ctx, metadata.New(headers))
}

// failed makes any error one that is retried, since a proxy or a framework can return any code.
func (p *performer) failed(err error, sent, answered bool) error {
	cause := status.Convert(err)
	pause, _ := fault.Pause(err)
	reason, did := backendFailed, fmt.Sprint("the gRPC backend answered ", cause.Code())
	switch {
	case !sent:
		reason, did = fault.Unsent, "the gRPC backend could not be reached"
	case !answered:
		reason, did = fault.Unreachable, "the gRPC backend did not answer"
	case cause.Code() == codes.ResourceExhausted, cause.Code() == codes.Unavailable && pause > 0:
		reason = fault.Throttled
	}
	return failure(reason, pause, "%s", explain(did, p.hideBearer(cause.Message())))
}

// hideBearer is for receipts and reasons, which every caller can read.
func (p *performer) hideBearer(said string) string {
	if len(p.Bearer) < minSecret {
		return said
	}
	return strings.ReplaceAll(said, p.Bearer, "…")
}
