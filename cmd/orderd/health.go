package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/orderd/orderd/internal/textfile"
)

const healthTimeout = 5 * time.Second

// healthCommand shares its flags' names with serve, so that inside the server's
// container the environment has set them already.
type healthCommand struct {
	Listen  string `default:"127.0.0.1:50051" help:"The server's gRPC address."`
	TLSCert string `placeholder:"FILE" and:"tls" help:"Use TLS, and show this certificate if the server asks for one."`
	TLSKey  string `placeholder:"FILE" and:"tls" help:"PEM key of the certificate."`
}

func (c *healthCommand) Run(ctx context.Context) error {
	transport := insecure.NewCredentials()
	if c.TLSCert != "" {
		transport = credentials.NewTLS(&tls.Config{
			// A probe sends no secret, and a certificate seldom names loopback.
			InsecureSkipVerify: true,
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
				cert, certErr := textfile.Read(c.TLSCert)
				key, keyErr := textfile.Read(c.TLSKey)
				pair, pairErr := tls.X509KeyPair([]byte(cert), []byte(key))
				return &pair, cmp.Or(certErr, keyErr, pairErr)
			},
		})
	}
	// gRPC gives the same code whether nothing listens or the server hangs up on plain text.
	var connected atomic.Bool
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err == nil {
			connected.Store(true)
		}
		return conn, err
	}
	// Passed through, an address such as ":50051" or "0.0.0.0:50051" means this machine.
	conn, err := grpc.NewClient("passthrough:///"+c.Listen, grpc.WithTransportCredentials(transport), grpc.WithContextDialer(dial))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	reply, err := healthv1.NewHealthClient(conn).Check(ctx, &healthv1.HealthCheckRequest{})
	if err != nil {
		cause := status.Convert(err).Message()
		if c.TLSCert == "" && connected.Load() && status.Code(err) == codes.Unavailable {
			cause += "; if the server uses TLS, set --tls-cert and --tls-key"
		}
		return fmt.Errorf("no answer from %s: %s", c.Listen, cause)
	}
	if reply.GetStatus() != healthv1.HealthCheckResponse_SERVING {
		return fmt.Errorf("%s is %s: it is shutting down, or its store is unavailable", c.Listen, reply.GetStatus())
	}
	fmt.Println(reply.GetStatus())
	return nil
}
