package backend

import (
	"context"

	"github.com/orderd/orderd/internal/event"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/service"
)

// Default returns where the flags send orders.
func (b *Backend) Default() Destination { return b.fulfill }

// Keys returns the keys of a webhook's own secrets, or those of the Config if it has none.
func (b *Backend) Keys(secrets []string) (Keyring, error) {
	if len(secrets) == 0 {
		return b.keys, nil
	}
	return parseSecrets(secrets, b.config.Logger)
}

// Webhook checks a named backend's URL. The switches are as in the Config.
func (b *Backend) Webhook(url string, keys Keyring, strictReplies, callbacks bool) (Destination, error) {
	return newWebhook(url, rules{purpose: orders, strict: strictReplies, callbacks: callbacks}, keys, b.newConnections())
}

// Command checks that a named backend's executable can be run.
func (b *Backend) Command(path string, callbacks bool) (Destination, error) {
	return newCommand(path, rules{purpose: orders, callbacks: callbacks}, b.inherited)
}

// InProcess returns the destination that calls a backend written in Go.
func InProcess(backend service.Backend) Destination { return inProcess{backend} }

type inProcess struct{ backend service.Backend }

func (p inProcess) deliver(ctx context.Context, e event.Event) (string, error) {
	switch undoer, canUndo := p.backend.(service.Undoer); {
	case e.Type == event.Fulfill:
		return p.backend.Fulfill(ctx, e.Order)
	case e.Type == event.Details:
		return p.backend.Details(ctx, e.Order)
	case e.Type == event.Undo && canUndo:
		return undoer.Undo(ctx, e.Order)
	default:
		return "", failure(fault.Unsent, 0, "the Go backend has no method for %s", e.Type)
	}
}

func (inProcess) close() {}

// CanUndo reports whether a destination can be sent an undoing.
func CanUndo(to Destination) bool {
	p, inGo := to.(inProcess)
	_, undoes := p.backend.(service.Undoer)
	return undoes || !inGo
}
