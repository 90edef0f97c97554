package test

import (
	"testing"

	"github.com/orderd/orderd/test/internal/harness"
)

// soloWorker is a replica with one worker and a backend of its own, so that a
// test decides which replica is free and sees which one runs a call.
type soloWorker struct {
	stubs
	server  *harness.Server
	backend heldWebhook
}

func startSoloWorker(t *testing.T, start starter, store string) soloWorker {
	backend := newHeldWebhook(t)
	server := start(t, "--store", store, "--fulfill-url", backend.url, "--workers=1", "--lease=5s",
		"--heartbeat-timeout=10m", "--timeout=10m", "--retry-min=10ms")
	return soloWorker{stubsOf(t, server.Conn()), server, backend}
}
