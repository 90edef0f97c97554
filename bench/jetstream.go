package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
)

// The two ways to run NATS JetStream. By default it syncs its files every two minutes.
const jetStream, jetStreamSynced = "jetstream", "jetstream-synced"

// startJetStream runs a NATS server on an empty folder, and the peer that stands before it.
func (l *lab) startJetStream(ctx context.Context, synced bool) (_ *server, err error) {
	if l.nats == "" {
		log.Print("building the NATS server")
		if l.nats, err = output(ctx, filepath.Join(l.checkout, "bench"), "go", "tool", "-n", "nats-server"); err != nil {
			return nil, err
		}
	}
	addresses, err := freeAddresses()
	if err != nil {
		return nil, err
	}
	interval := "2m"
	if synced {
		interval = "always"
	}
	return l.withStore(ctx, sqlite, "", func(st store) (*server, error) {
		folder := filepath.Dir(st.location)
		config := filepath.Join(folder, "nats.conf")
		settings := fmt.Appendf(nil, "listen: %q\njetstream {store_dir: %q, sync_interval: %q}\n", addresses.grpc, folder, interval)
		if err := os.WriteFile(config, settings, 0o600); err != nil {
			return nil, err
		}
		nats := exec.Command(l.nats, "--config", config)
		if err := nats.Start(); err != nil {
			return nil, err
		}
		stop := func() {
			_ = nats.Process.Kill() // This fails if it has exited.
			_ = nats.Wait()
		}
		s, err := startPeer(ctx, "jetstream", "--server", addresses.grpc)
		if err != nil {
			stop()
			return nil, err
		}
		s.cleanups = append(s.cleanups, stop)
		return s, nil
	})
}
