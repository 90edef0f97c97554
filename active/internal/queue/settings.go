package queue

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
)

func (q *Queue) readSettings(ctx context.Context) error {
	known := q.limits.Load()
	settings, err := q.store.Settings(ctx)
	if err != nil {
		return err
	}
	q.paused.Store(settings.Paused)
	q.upgraded.Store(settings.Upgraded)
	// If SetLimit has stored others meanwhile, those are the newer ones.
	if q.limits.CompareAndSwap(known, &settings.Limits) && known != nil && known.Tag() != settings.Limits.Tag() {
		q.inbox.requestPoll()
	}
	return nil
}

// SetPaused stops or resumes claims by every process.
func (q *Queue) SetPaused(ctx context.Context, paused bool, action call.Action) error {
	defer q.inbox.requestPoll()
	err := q.store.SetPaused(ctx, paused, action)
	if err == nil {
		q.paused.Store(paused)
	}
	return err
}

// Upgrade must succeed before any use of a feature that a build of schema 1 would
// get wrong. It shuts such builds out for good, or fails with store.ErrOlderReplica.
func (q *Queue) Upgrade(ctx context.Context) error {
	if q.upgraded.Load() {
		return nil
	}
	raised, err := q.store.Upgrade(ctx)
	if err != nil {
		return err
	}
	if raised {
		rpc, _ := grpc.Method(ctx)
		q.config.Logger.Warn("a feature of schema 2 is in use, so there is no way back: older releases can no longer run on this store", "rpc", rpc)
	}
	q.upgraded.Store(true)
	q.inbox.requestPoll()
	return nil
}

var errNotUpgraded = errors.New("the change needs an upgraded store")

// onceUpgraded wraps a transition. The wrapper fails with errNotUpgraded if the result
// needs an upgraded store, and the store is not upgraded yet.
func (q *Queue) onceUpgraded(transition call.Transition) call.Transition {
	return func(c *call.Call, now call.Time) (*call.Call, error) {
		next, err := transition(c, now)
		if err == nil && next.NeedsUpgrade() && !q.upgraded.Load() {
			return nil, errNotUpgraded
		}
		return next, err
	}
}

// needsUpgrade reports whether the method's calls are held until the store is upgraded.
func (m *method) needsUpgrade() bool { return m.Patience > 0 || m.follows != "" }

// keepUpgraded upgrades the store as soon as it can, if a method waits for that.
// It keeps checking afterwards, since a failover or a restore can undo the upgrade.
func (q *Queue) keepUpgraded(ctx context.Context, m *method) {
	warned := false
	for pause := time.Duration(0); rest(ctx, pause); pause = time.Second {
		err := q.Upgrade(ctx)
		blocked := errors.Is(err, store.ErrOlderReplica)
		if !blocked {
			q.warn(ctx, "could not upgrade the store", err)
		} else if !warned {
			q.config.Logger.Warn("this replica starts no calls of a method until every replica of the older release has stopped", "method", m.Name)
		}
		warned = blocked
	}
}
