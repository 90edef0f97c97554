package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/orderd/orderd/internal/testenv"
)

// servingLine matches orderd's first words in either log format.
const servingLine = `msg\W+serving\W+listen"?[=:]"?([^\s"]+)\W+http"?[=:]"?([^\s"]*).*\n`

// Server is an orderd that is serving. Its Process is that of the latest start.
type Server struct {
	*Process
	Addr     string // gRPC, as host:port
	HTTPAddr string // host:port
	Store    string

	t          testing.TB
	binary     string
	env, flags []string
}

// Start runs orderd on free loopback ports and a new SQLite file, unless the
// flags say otherwise, and waits until it serves. It learns the ports from the
// log, so the level must be info or debug.
func Start(t testing.TB, flags ...string) *Server {
	t.Helper()
	return StartEnv(t, nil, flags...)
}

// StartEnv is Start with more environment variables, each as NAME=value.
func StartEnv(t testing.TB, env []string, flags ...string) *Server {
	t.Helper()
	return start(t, Binary(t, "./cmd/orderd"), env, flags)
}

func start(t testing.TB, binary string, env, flags []string) *Server {
	t.Helper()
	s := &Server{
		Addr:     testenv.ReservePort(t).String(),
		HTTPAddr: testenv.ReservePort(t).String(),
		Store:    filepath.Join(t.TempDir(), "orderd.db"),
		t:        t,
		binary:   binary,
		env:      env,
		flags:    flags,
	}
	for i, flag := range flags {
		if store, ok := strings.CutPrefix(flag, "--store="); ok {
			s.Store = store
		} else if flag == "--store" {
			s.Store = flags[i+1]
		}
	}
	s.Addr, s.HTTPAddr = s.launch(nil)
	return s
}

// Restart kills the server if it still runs, and starts it again on the same
// addresses and store, with the flags of Start and then these.
func (s *Server) Restart(flags ...string) {
	s.t.Helper()
	s.Kill()
	s.launch(flags)
}

func (s *Server) launch(flags []string) (addr, httpAddr string) {
	s.t.Helper()
	place := []string{"--listen=" + s.Addr, "--http-listen=" + s.HTTPAddr, "--store=" + s.Store}
	cmd := exec.Command(s.binary, slices.Concat(place, s.flags, flags)...)
	cmd.Env = append(os.Environ(), s.env...)
	s.Process = Spawn(s.t, cmd)
	serving := s.AwaitLog(servingLine)
	return serving[1], serving[2]
}

// Conn returns a new connection, in plain text unless the options say
// otherwise. Its calls wait while the server is down, and are not retried.
func (s *Server) Conn(options ...grpc.DialOption) *grpc.ClientConn {
	s.t.Helper()
	conn, err := grpc.NewClient(s.Addr, append([]grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.5, MaxDelay: 200 * time.Millisecond},
			MinConnectTimeout: Patience,
		}),
	}, options...)...)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = conn.Close() })
	return conn
}
