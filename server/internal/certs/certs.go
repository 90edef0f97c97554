// Package certs serves TLS from files that may be renewed at any time.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"sync"

	"github.com/orderd/orderd/internal/textfile"
)

// Files are the paths of PEM files. With a ClientCA, TLS is mutual.
type Files struct {
	Cert, Key, ClientCA string
}

// Follow returns a server's configuration that uses the files as they are at
// each handshake. Reading them costs less than the handshake does, and unlike a
// file watch it cannot miss a swapped symlink or mount. While they are unusable,
// as they are halfway through a renewal, the last good ones serve on.
func Follow(files Files, log *slog.Logger) (*tls.Config, error) {
	f := &follower{files: files, log: log}
	if _, err := f.reload(); err != nil {
		return nil, err
	}
	return &tls.Config{GetConfigForClient: f.current}, nil
}

type follower struct {
	files Files
	log   *slog.Logger

	mu        sync.Mutex
	config    *tls.Config
	source    contents // what config was made from
	lastError string   // so that it is logged once
}

type contents struct {
	cert, key, clientCA string
}

func (f *follower) current(*tls.ClientHelloInfo) (*tls.Config, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch changed, err := f.reload(); {
	case changed:
		f.lastError = ""
		f.log.Info("reloaded the TLS files")
	case err != nil && err.Error() != f.lastError:
		f.lastError = err.Error()
		f.log.Warn("keeping the previous TLS files", "error", err)
	}
	return f.config, nil
}

func (f *follower) reload() (changed bool, err error) {
	source, err := f.files.read()
	if err != nil || f.config != nil && source == f.source {
		return false, err
	}
	pair, err := tls.X509KeyPair([]byte(source.cert), []byte(source.key))
	if err != nil {
		return false, fmt.Errorf("--tls-cert %s and --tls-key %s: %w", f.files.Cert, f.files.Key, err)
	}
	config := &tls.Config{
		Certificates: []tls.Certificate{pair},
		MinVersion:   tls.VersionTLS12,
		// A resumed session would go on under the files that it began with.
		SessionTicketsDisabled: true,
	}
	if f.files.ClientCA != "" {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if !config.ClientCAs.AppendCertsFromPEM([]byte(source.clientCA)) {
			return false, fmt.Errorf("--tls-client-ca: %s holds no PEM certificate", f.files.ClientCA)
		}
	}
	f.config, f.source = config, source
	return true, nil
}

func (f Files) read() (c contents, err error) {
	if c.cert, err = textfile.Read(f.Cert); err != nil {
		return c, fmt.Errorf("--tls-cert: %w", err)
	}
	if c.key, err = textfile.Read(f.Key); err != nil {
		return c, fmt.Errorf("--tls-key: %w", err)
	}
	if f.ClientCA == "" {
		return c, nil
	}
	if c.clientCA, err = textfile.Read(f.ClientCA); err != nil {
		return c, fmt.Errorf("--tls-client-ca: %w", err)
	}
	return c, nil
}
