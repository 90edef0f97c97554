package server

import (
	"context"

	"github.com/orderd/orderd/internal/orderspec"
	"github.com/orderd/orderd/service"
)

// subscribe sets notifications up. A server without --notify-url still stores them if the store
// has had that flag, so that a deploy which forgets it loses none.
func (s *server) subscribe(ctx context.Context) error {
	switch {
	case s.config.NoNotify:
		return s.runtime.Unsubscribe(ctx, orderspec.NotificationMethod)
	case s.config.NotifyURL == "":
		return service.Notify(ctx, s.runtime, nil)
	default:
		return service.Notify(ctx, s.runtime, s.dispatcher.Notify)
	}
}
