package ctl

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/orderd/orderd/client"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/textfile"
)

type connection struct {
	Server         []string      `env:"ORDERCTL_SERVER" default:"127.0.0.1:50051" placeholder:"HOST:PORT" help:"The server, or its replicas (default: ${default})."`
	Token          string        `env:"ORDERCTL_TOKEN" help:"A client, backend, viewer, support or admin token."`
	TokenFile      string        `env:"ORDERCTL_TOKEN_FILE" placeholder:"FILE" help:"Read the token from this file instead."`
	TLS            bool          `env:"ORDERCTL_TLS" help:"Use TLS, trusting the system's authorities."`
	TLSCA          string        `name:"tls-ca" env:"ORDERCTL_TLS_CA" placeholder:"FILE" help:"Use TLS, trusting these authorities (PEM)."`
	TLSCert        string        `env:"ORDERCTL_TLS_CERT" and:"pair" placeholder:"FILE" help:"Use mutual TLS with this certificate (PEM)."`
	TLSKey         string        `env:"ORDERCTL_TLS_KEY" and:"pair" placeholder:"FILE" help:"The key of that certificate (PEM)."`
	TLSServerName  string        `env:"ORDERCTL_TLS_SERVER_NAME" placeholder:"NAME" help:"Use TLS, expecting this name on the server's certificate."`
	ConnectTimeout time.Duration `env:"ORDERCTL_CONNECT_TIMEOUT" default:"3s" help:"How long to try for a first connection."`
	Patience       time.Duration `env:"ORDERCTL_PATIENCE" default:"1m" help:"How long to ride out a restart or a full queue after that."`
}

// observedTLS notes why a handshake failed, because gRPC passes on only the error's text.
type observedTLS struct {
	credentials.TransportCredentials
	wrongName atomic.Bool // A server's certificate was for another name.
}

func (o *observedTLS) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := o.TransportCredentials.ClientHandshake(ctx, authority, raw)
	if errors.As(err, new(x509.HostnameError)) {
		o.wrongName.Store(true)
	}
	return conn, info, err
}

// open returns a client that has reached the server. A wrong address thus fails
// quickly, while a restart in the middle of a command is waited for.
func (c *connection) open(ctx context.Context, terminal *console) (*client.Client, error) {
	config, err := c.config()
	if err != nil {
		return nil, &failure{exit: exitUsage, message: err.Error()}
	}
	options := []grpc.DialOption{grpc.WithChainUnaryInterceptor(announceWaits(terminal))}
	var handshakes observedTLS
	if config.TLS != nil {
		handshakes.TransportCredentials = credentials.NewTLS(config.TLS)
		options = append(options, grpc.WithTransportCredentials(&handshakes))
	}
	server, err := client.New(config, options...)
	if err != nil {
		return nil, &failure{exit: exitUsage, message: err.Error()}
	}
	ctx, cancel := context.WithTimeout(ctx, c.ConnectTimeout)
	defer cancel()
	_, err = grpc_health_v1.NewHealthClient(server.Conn()).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
	if code := status.Code(err); code != codes.Unavailable && code != codes.DeadlineExceeded {
		return server, nil
	}
	server.Close()
	cause := status.Convert(err).Message()
	advice := "Check that orderd runs there, or set --server. If it uses TLS, add --tls or --tls-ca."
	if strings.Contains(cause, "looked like an HTTP/1.1 header") { // gRPC passes on only the error's text.
		cause, advice = "it answers in HTTP, not gRPC", "Give --server the port of orderd's --listen, not that of --http-listen."
	} else if handshakes.wrongName.Load() {
		advice = "Give --server a name that is on the certificate, or say which to expect with --tls-server-name."
	} else if config.TLS != nil {
		advice = "Check that orderd runs there with TLS, that --tls-ca is its authority, and whether it wants --tls-cert."
	}
	return nil, &failure{exitUnavailable, fmt.Sprintf("cannot reach %s: %s", strings.Join(c.Server, ", "), cause), advice}
}

func (c *connection) config() (config client.Config, err error) {
	// To the client zero means its default, and to a user no patience at all.
	config = client.Config{Token: c.Token, Patience: cmp.Or(c.Patience, -1)}
	for _, server := range c.Server {
		server = strings.TrimSpace(server)
		if strings.HasPrefix(server, "http://") || strings.HasPrefix(server, "https://") {
			return config, fmt.Errorf("--server takes the host:port of gRPC, not the URL %s", server)
		}
		if !strings.Contains(server, ":") { // gRPC would try port 443.
			return config, fmt.Errorf("--server %q needs a host and a port, as in 127.0.0.1:50051", server)
		}
		config.Servers = append(config.Servers, server)
	}
	if c.TokenFile != "" {
		if config.Token, err = readToken(c.TokenFile); err != nil {
			return config, fmt.Errorf("--token-file: %w", err)
		}
	}
	if c.TLS || c.TLSCA != "" || c.TLSCert != "" || c.TLSServerName != "" {
		config.TLS, err = c.tlsConfig()
	}
	return config, err
}

func (c *connection) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{ServerName: c.TLSServerName}
	if c.TLSCA != "" {
		authorities, err := textfile.Read(c.TLSCA)
		if err != nil {
			return nil, fmt.Errorf("--tls-ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(authorities)) {
			return nil, fmt.Errorf("--tls-ca: %s holds no PEM certificate", c.TLSCA)
		}
	}
	if c.TLSCert != "" {
		cert, certErr := textfile.Read(c.TLSCert)
		key, keyErr := textfile.Read(c.TLSKey)
		pair, pairErr := tls.X509KeyPair([]byte(cert), []byte(key))
		if err := cmp.Or(certErr, keyErr, pairErr); err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// readToken returns the first token of a file. The server's own file will do,
// which holds several during a rotation.
func readToken(path string) (string, error) {
	content, err := textfile.Read(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(content) {
		if words := strings.Fields(line); len(words) > 0 && !strings.HasPrefix(words[0], "#") {
			return words[0], nil // The rest is the token's name.
		}
	}
	return "", errors.New(path + " holds no token")
}

// announceWaits says why a command stands still while the client retries.
func announceWaits(terminal *console) grpc.UnaryClientInterceptor {
	return func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		err := invoke(ctx, method, request, reply, conn, options...)
		if method != grpc_health_v1.Health_Check_FullMethodName && (noRoom(err) || status.Code(err) == codes.Unavailable) {
			terminal.noteRarely("waiting for the server: %s", status.Convert(err).Message())
		}
		if batch, ok := reply.(*ordersv1.OrderBatchResponse); ok {
			if i := slices.IndexFunc(batch.GetResults(), func(r *ordersv1.OrderResult) bool { return r.GetRetryDelay() != nil }); i >= 0 {
				terminal.noteRarely("waiting for the server: %s", batch.GetResults()[i].GetFailure().GetMessage())
			}
		}
		return err
	}
}
