package server

import (
	"context"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// testConfig is the default, but on free ports and a store of its own.
func testConfig(t *testing.T) Config {
	config := DefaultConfig()
	config.Listen, config.HTTPListen = "127.0.0.1:0", "127.0.0.1:0"
	config.Store = filepath.Join(t.TempDir(), "orderd.db")
	config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	return config
}

// running is the production wiring, in this process.
type running struct {
	grpcAddr, httpAddr string
	stop               func() error // returns what Run did
}

func start(t *testing.T, config Config) *running {
	t.Helper()
	r := &running{}
	listening, result := make(chan struct{}), make(chan error, 1)
	config.OnListen = func(grpcAddr, httpAddr string) {
		r.grpcAddr, r.httpAddr = grpcAddr, httpAddr
		close(listening)
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() { result <- Run(ctx, config) }()
	r.stop = sync.OnceValue(func() error {
		cancel()
		return <-result
	})
	select {
	case err := <-result:
		t.Fatal(err)
	case <-listening:
	}
	t.Cleanup(func() {
		if err := r.stop(); err != nil {
			t.Error("Run:", err)
		}
	})
	return r
}

func (r *running) dial(t *testing.T, options ...grpc.DialOption) *grpc.ClientConn {
	t.Helper()
	plain := grpc.WithTransportCredentials(insecure.NewCredentials())
	conn, err := grpc.NewClient(r.grpcAddr, append([]grpc.DialOption{plain}, options...)...)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// httpStatus gets a path in plain text, with the header's value unless it is empty.
func (r *running) httpStatus(t *testing.T, path, header, value string) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+r.httpAddr+path, nil)
	must(t, err)
	request.Close = true
	if value != "" {
		request.Header.Set(header, value)
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	must(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
