package test

import (
	"context"
	"encoding/hex"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	collectorv1 "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracev1 "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/test/internal/harness"
)

const callerTrace, callerSpan = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"

// spanCollector receives OTLP, and passes on the spans of the caller's trace.
type spanCollector struct {
	collectorv1.UnimplementedTraceServiceServer
	spans chan *tracev1.Span
}

func (c spanCollector) Export(_ context.Context, request *collectorv1.ExportTraceServiceRequest) (*collectorv1.ExportTraceServiceResponse, error) {
	for _, resource := range request.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				if hex.EncodeToString(span.GetTraceId()) == callerTrace {
					c.spans <- span
				}
			}
		}
	}
	return &collectorv1.ExportTraceServiceResponse{}, nil
}

func (c spanCollector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request collectorv1.ExportTraceServiceRequest
	if body, err := io.ReadAll(r.Body); err != nil || proto.Unmarshal(body, &request) != nil {
		w.WriteHeader(http.StatusBadRequest)
	}
	_, _ = c.Export(r.Context(), &request)
}

func (c spanCollector) serve(t *testing.T, protocol string) (url string) {
	if protocol != "grpc" {
		server := httptest.NewServer(c)
		t.Cleanup(server.Close)
		return server.URL
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	server := grpc.NewServer()
	collectorv1.RegisterTraceServiceServer(server, c)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return "http://" + listener.Addr().String()
}

func TestATraceOutlivesARestartAndReachesTheBackend(t *testing.T) {
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			collector, webhook := spanCollector{spans: make(chan *tracev1.Span, 16)}, newHeldWebhook(t)
			server := harness.StartEnv(t, []string{
				"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.serve(t, protocol),
				"OTEL_EXPORTER_OTLP_PROTOCOL=" + protocol,
				"OTEL_BSP_SCHEDULE_DELAY=20",
			}, "--fulfill-url", webhook.url, "--drain=0s")
			api := stubsOf(t, server.Conn())
			api.pause()
			ticket := api.withHeader("traceparent", "00-"+callerTrace+"-"+callerSpan+"-01").order(7)
			call := receiveFrom(t, collector.spans)
			if call.GetName() != "orders.v1.OrderService/Order" || hex.EncodeToString(call.GetParentSpanId()) != callerSpan {
				t.Errorf("the call's span: %v", call)
			}

			server.Restart()
			api.resume()
			request := webhook.next(t)
			_, err := api.CancelTicket(api.ctx, &activev1.CancelTicketRequest{Id: ticket})
			noError(t, err)
			attempt := receiveFrom(t, collector.spans)
			if !strings.HasPrefix(attempt.GetName(), "attempt ") || string(attempt.GetParentSpanId()) != string(call.GetSpanId()) {
				t.Errorf("the attempt's span: %v", attempt)
			}
			want := "00-" + callerTrace + "-" + hex.EncodeToString(attempt.GetSpanId()) + "-01"
			if got := request.Get("traceparent"); got != want {
				t.Errorf("the backend got traceparent %q, want %q", got, want)
			}
			server.AwaitLog("ticket=" + ticket + ` object=7 attempt=1 worker=\d+ trace=` + callerTrace)
		})
	}
}
