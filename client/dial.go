package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	_ "google.golang.org/grpc/health" // Makes healthCheckConfig take effect.
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
)

// Config says how to reach orderd. Only Servers is required.
type Config struct {
	// Servers holds the host:port of each replica. Calls take turns among the
	// healthy ones. A single entry may be any gRPC target, such as a DNS name
	// with several addresses. Its health is ignored, since a server whose disk is
	// full may still answer reads.
	Servers []string
	// Token is a token of any role. Without TLS it travels in the clear.
	Token string
	// TLS turns on TLS, and mutual TLS if it holds a certificate. An empty
	// tls.Config trusts the system's authorities.
	TLS *tls.Config
	// Patience is how long a call or a future keeps trying while the service is
	// unavailable, and how long while its queue is full. Zero means a minute; a
	// negative value turns retries off. A context that ends sooner cuts it short.
	Patience time.Duration
}

const (
	// A lone server is asked even while it reports ill health: it may still
	// answer reads, and its refusal says what is wrong.
	everyAddress    = `{"loadBalancingConfig": [{"round_robin": {}}]}`
	healthyReplicas = `{"loadBalancingConfig": [{"round_robin": {}}], "healthCheckConfig": {"serviceName": ""}}`
)

func (c Config) dial(extra []grpc.DialOption) (*grpc.ClientConn, error) {
	target, options, err := route(c.Servers)
	if err != nil {
		return nil, err
	}
	transport := insecure.NewCredentials()
	if c.TLS != nil {
		transport = credentials.NewTLS(c.TLS)
	}
	if c.Token != "" {
		if strings.ContainsFunc(c.Token, func(r rune) bool { return r < ' ' || r > '~' }) {
			return nil, errors.New("the token holds a line break or another character that is not printable ASCII")
		}
		options = append(options, grpc.WithPerRPCCredentials(bearer(c.Token)))
	}
	options = append(options,
		grpc.WithTransportCredentials(transport),
		grpc.WithChainUnaryInterceptor(withRetries(c.Patience)),
		// A retry policy published in DNS could repeat what is not safe.
		grpc.WithDisableServiceConfig(),
		// By default gRPC waits up to two minutes between connection attempts,
		// and so would miss a restarted replica until the next one had stopped.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: firstPause, Multiplier: 1.6, Jitter: 0.2, MaxDelay: longestPause},
			MinConnectTimeout: 10 * time.Second,
		}),
		// Only a ping tells a quiet watch from a server that froze or vanished.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 15 * time.Second, Timeout: 10 * time.Second}),
	)
	return grpc.NewClient(target, append(options, extra...)...)
}

// route returns the target and options that spread calls over the servers.
func route(servers []string) (string, []grpc.DialOption, error) {
	if len(servers) == 0 || servers[0] == "" {
		return "", nil, errors.New("no server address is set")
	}
	if len(servers) == 1 {
		return servers[0], []grpc.DialOption{grpc.WithDefaultServiceConfig(everyAddress)}, nil
	}
	var state resolver.State
	for _, server := range servers {
		if _, _, err := net.SplitHostPort(server); err != nil {
			return "", nil, fmt.Errorf("replica %q is not a host:port", server)
		}
		// Each replica's certificate is checked against its own name.
		state.Addresses = append(state.Addresses, resolver.Address{Addr: server, ServerName: server})
	}
	replicas := manual.NewBuilderWithScheme("replicas")
	replicas.InitialState(state)
	return "replicas:///orderd", []grpc.DialOption{grpc.WithResolvers(replicas), grpc.WithDefaultServiceConfig(healthyReplicas)}, nil
}

// bearer sends a token with every call.
type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

// The server takes tokens without TLS, for loopback and for a mesh that encrypts.
func (bearer) RequireTransportSecurity() bool { return false }
