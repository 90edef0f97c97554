package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	middleware "github.com/grpc-ecosystem/go-grpc-middleware/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	grpchealth "google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/orderd/orderd/internal/fault"
)

const healthInterval = 100 * time.Millisecond

var (
	errShuttingDown = errors.New("the server is shutting down")
	// The store's own error may name hosts and users, and probes are open to all.
	errNotReady = errors.New("the server cannot take orders; its log has the cause")
)

// health tells gRPC and HTTP probes whether to send calls here.
type health struct {
	*grpchealth.Server
	runtimeReady func() error
	services     map[string]grpc.ServiceInfo
	shuttingDown atomic.Bool
	// ended is the end of every Watch, which would otherwise hold the server open.
	ended context.Context
	end   context.CancelFunc
}

func newHealth(runtimeReady func() error) *health {
	h := &health{Server: grpchealth.NewServer(), runtimeReady: runtimeReady}
	h.ended, h.end = context.WithCancel(context.Background())
	return h
}

// answerFor names the services that a probe may ask about. It must be called before they are served.
func (h *health) answerFor(services map[string]grpc.ServiceInfo) {
	h.services = services
	h.publish()
}

func (h *health) ready() error {
	switch {
	case h.shuttingDown.Load():
		return errShuttingDown
	case h.runtimeReady() != nil:
		return errNotReady
	}
	return nil
}

// turnOff fails every probe from now on.
func (h *health) turnOff() {
	h.shuttingDown.Store(true)
	h.Shutdown()
}

func (h *health) publish() {
	status := healthv1.HealthCheckResponse_SERVING
	if h.ready() != nil {
		status = healthv1.HealthCheckResponse_NOT_SERVING
	}
	h.SetServingStatus("", status) // the server as a whole
	for service := range h.services {
		h.SetServingStatus(service, status)
	}
}

// actor keeps gRPC health in step with the store.
func (h *health) actor() (execute func() error, interrupt func(error)) {
	execute = func() error {
		for tick := time.Tick(healthInterval); ; {
			select {
			case <-tick:
				h.publish()
			case <-h.ended.Done():
				return nil
			}
		}
	}
	interrupt = func(error) {
		h.turnOff()
		h.end()
	}
	return execute, interrupt
}

// Watch ends like every other stream of a server that stops: with UNAVAILABLE.
func (h *health) Watch(req *healthv1.HealthCheckRequest, stream healthv1.Health_WatchServer) error {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	defer context.AfterFunc(h.ended, cancel)()
	err := h.Server.Watch(req, &grpc.GenericServerStream[healthv1.HealthCheckRequest, healthv1.HealthCheckResponse]{
		ServerStream: &middleware.WrappedServerStream{ServerStream: stream, WrappedContext: ctx},
	})
	if h.ended.Err() != nil {
		return fault.New(codes.Unavailable, "SHUTTING_DOWN", "%v", errShuttingDown)
	}
	return err
}

// serveAlive ignores the store, since restarting the server would not repair it.
func serveAlive(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprintln(w, "ok")
}

func (h *health) serveReady(w http.ResponseWriter, r *http.Request) {
	if err := h.ready(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	serveAlive(w, r)
}
