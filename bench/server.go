package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// server is a process under test, and the one connection to it.
type server struct {
	ordersv1.OrderServiceClient
	activev1.TicketServiceClient
	activev1.PoolServiceClient

	name      string
	pid       int
	store     store
	address   string       // of gRPC
	httpURL   string       // orderd only
	old       bool         // It is the baseline.
	inherited int64        // orders that its store held at the start
	steps     int64        // of each order, if it has several and each counts as a success
	tail      int64        // orders that may be unfinished when a round's clock stops
	sent      atomic.Int64 // orders, and so the number of the last one
	accounts  accounts     // of the orders that it is sent; merchants by default
	cleanups  []func()
}

func (s *server) String() string { return s.name }

func (s *server) isOrderd() bool { return s.httpURL != "" }

// stop ends the process, and drops the store if the server has it to itself.
func (s *server) stop() {
	for _, cleanup := range s.cleanups {
		cleanup()
	}
	s.cleanups = nil
}

// workers is the size of the pool, unless a part says otherwise.
const workers = 256

// noBackend is the configuration that throughput is measured in.
var noBackend = []string{"--workers", strconv.Itoa(workers), "--no-backend"}

// startOrderd runs orderd on a store of its own: empty, or a copy of the template.
func (l *lab) startOrderd(ctx context.Context, on engine, template string, flags ...string) (*server, error) {
	return l.withStore(ctx, on, template, func(st store) (*server, error) { return l.startReplica(ctx, on, st, flags...) })
}

func (l *lab) withStore(ctx context.Context, on engine, template string, start func(store) (*server, error)) (*server, error) {
	st, err := l.newStore(ctx, on, template)
	if err != nil {
		return nil, err
	}
	s, err := start(st)
	if err != nil {
		st.drop()
		return nil, err
	}
	s.store, s.cleanups = st, append(s.cleanups, st.drop)
	return s, nil
}

// startReplica runs orderd on a store that outlives it.
func (l *lab) startReplica(ctx context.Context, on engine, st store, flags ...string) (*server, error) {
	return l.startBinary(ctx, l.Orderd, on, st, flags...)
}

// startBinary is startReplica for any build of orderd. Only the one under test is profiled.
func (l *lab) startBinary(ctx context.Context, binary string, on engine, st store, flags ...string) (*server, error) {
	addresses, err := freeAddresses()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(binary, "--log-level=warn", "--listen", addresses.grpc, "--http-listen", addresses.http)
	cmd.Args = append(cmd.Args, flags...)
	cmd.Env = append(cleanEnvironment(), "ORDERD_STORE="+st.location)
	stopSignal := syscall.SIGTERM
	if l.Profile != "" && binary == l.Orderd {
		l.launched++
		cmd.Env = append(cmd.Env, "BENCH_PROFILE="+filepath.Join(l.Profile, fmt.Sprintf("%s-%s-%d", l.label, string(on), l.launched)))
		stopSignal = syscall.SIGUSR1
	}
	s := &server{name: "orderd on " + on.String(), httpURL: "http://" + addresses.http, old: binary == l.older}
	return s, s.launch(ctx, cmd, addresses.grpc, stopSignal)
}

// startPeer runs one of this program's hidden commands.
func startPeer(ctx context.Context, command string, flags ...string) (*server, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	addresses, err := freeAddresses()
	if err != nil {
		return nil, err
	}
	s := &server{name: command}
	cmd := exec.Command(self, append([]string{command, "--listen", addresses.grpc}, flags...)...)
	cmd.Env = cleanEnvironment()
	return s, s.launch(ctx, cmd, addresses.grpc, syscall.SIGTERM)
}

// launch returns once the process answers.
func (s *server) launch(ctx context.Context, cmd *exec.Cmd, address string, stopSignal os.Signal) error {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithConnectParams(grpc.ConnectParams{
		Backoff:           backoff.Config{BaseDelay: 10 * time.Millisecond, Multiplier: 1.2, MaxDelay: time.Second},
		MinConnectTimeout: patience,
	}))
	if err != nil {
		return err
	}
	s.OrderServiceClient = ordersv1.NewOrderServiceClient(conn)
	s.TicketServiceClient = activev1.NewTicketServiceClient(conn)
	s.PoolServiceClient = activev1.NewPoolServiceClient(conn)

	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		return errors.Join(err, conn.Close())
	}
	s.pid, s.address = cmd.Process.Pid, address
	running, exited := context.WithCancel(context.Background())
	go func() {
		defer exited()
		if err := cmd.Wait(); err != nil {
			log.Printf("%s: %v", s, err)
		}
	}()
	s.cleanups = append(s.cleanups, func() {
		conn.Close()
		_ = cmd.Process.Signal(stopSignal) // fails if it has exited
		defer time.AfterFunc(patience, func() { _ = cmd.Process.Kill() }).Stop()
		<-running.Done()
	})

	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	defer context.AfterFunc(running, cancel)()
	if _, err := s.GetPool(ctx, &activev1.GetPoolRequest{}, grpc.WaitForReady(true)); err != nil {
		s.stop()
		return fmt.Errorf("%s did not start: %w", s, err)
	}
	return nil
}

// cleanEnvironment leaves out what would configure a server behind the flags' back.
func cleanEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "ORDERD_") || strings.HasPrefix(variable, "OTEL_") || strings.HasPrefix(variable, "DBOS_")
	})
}

type addresses struct{ grpc, http string }

// freeAddresses picks ports, since at level warn orderd does not log its own choice.
func freeAddresses() (addresses, error) {
	var free addresses
	for _, address := range []*string{&free.grpc, &free.http} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return addresses{}, err
		}
		defer listener.Close()
		*address = listener.Addr().String()
	}
	return free, nil
}
