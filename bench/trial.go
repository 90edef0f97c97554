package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// trial is one feature with one binary on one store, over all rounds.
type trial struct {
	feature
	lab *lab
	on  engine
	old bool // The binary is the baseline.

	template string
	store    store // kept between rounds if it has a template, since copying that is slow
	sent     int64 // orders in that store
	cleanups []func()

	rates   sample
	failure error
}

func (t *trial) String() string {
	if t.old {
		return fmt.Sprintf("%s on %s, the baseline", t.name, t.on)
	}
	return fmt.Sprintf("%s on %s", t.name, t.on)
}

func (t *trial) shape() shape {
	sh := t.lab.shapeOf(t.holds)
	sh.old = t.old
	return sh
}

func (t *trial) prepare(ctx context.Context) (err error) {
	if t.old {
		err = t.lab.buildBaseline(ctx)
	}
	if err == nil && t.holds != nil {
		t.template, err = t.lab.template(ctx, t.on, t.shape())
		t.sent = t.shape().n
	}
	return err
}

func (t *trial) dropStore() {
	if t.store.drop != nil {
		t.store.drop()
	}
	t.store = store{}
}

// atEnd registers what to do when the round ends, last first.
func (t *trial) atEnd(cleanup func()) { t.cleanups = append(t.cleanups, cleanup) }

func (t *trial) round(ctx context.Context) (_ float64, err error) {
	defer func() {
		for _, cleanup := range slices.Backward(t.cleanups) {
			cleanup()
		}
		t.cleanups = nil
	}()
	if t.store.drop == nil {
		if t.store, err = t.lab.newStore(ctx, t.on, t.template); err != nil {
			return 0, err
		}
	}
	if t.holds == nil {
		t.atEnd(t.dropStore)
	}
	part := t.lab.label
	t.lab.label = t.name
	t.atEnd(func() { t.lab.label = part })
	return t.run(ctx, t)
}

// start runs the trial's orderd until the round ends.
func (t *trial) start(ctx context.Context, flags ...string) (*server, error) {
	st := t.store
	if t.far {
		far, stop, err := st.atDistance()
		if err != nil {
			return nil, err
		}
		t.atEnd(stop)
		st = far
	}
	s, err := t.lab.startBinary(ctx, t.lab.binary(t.old), t.on, st, flags...)
	if err != nil {
		return nil, err
	}
	t.atEnd(s.stop)
	if t.holds == nil {
		return s, nil
	}
	s.inherited = t.sent
	s.sent.Store(t.sent)
	t.atEnd(func() { t.sent = s.sent.Load() })
	return s, s.resume(ctx)
}

// rate warms up with a load and then times it. The load returns how many orders it dealt with.
func (t *trial) rate(load func(time.Duration) (int64, error)) (float64, error) {
	if _, err := load(t.lab.warmUp()); err != nil {
		return 0, err
	}
	start := time.Now()
	orders, err := load(t.lab.Duration)
	return float64(orders) / time.Since(start).Seconds(), err
}
