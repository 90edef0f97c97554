package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	backendDelay = 100 * time.Millisecond
	// webhookSecret makes orderd sign its requests, as it does in production.
	webhookSecret = "whsec_YmVuY2htYXJrLW9ubHktbm90LWEtcmVhbC1rZXk="
)

// slowBackend is a webhook that confirms every order after backendDelay. It also
// paces the load: callers that ran ahead of it would spend the machine on
// accepting orders that the measurement never sees finished.
type slowBackend struct {
	*httptest.Server
	unanswered chan struct{}
}

// newSlowBackend lets the load keep as many orders waiting as there are workers
// running, so that no worker is ever short of one.
func newSlowBackend(workers int) *slowBackend {
	b := &slowBackend{unanswered: make(chan struct{}, 2*workers)}
	b.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		time.Sleep(backendDelay)
		_, _ = io.WriteString(w, "receipt")
		select {
		case <-b.unanswered:
		default: // a repeated attempt
		}
	}))
	return b
}

func webhookFlags(url string, workers int) []string {
	return []string{"--fulfill-url", url, "--webhook-secret", webhookSecret, "--workers", strconv.Itoa(workers)}
}

// steadyLoad is a way to send orders to the backend, and to count those that are done.
type steadyLoad struct {
	callers  int
	send     func(context.Context) error
	finished func(context.Context) (int64, error)
}

// steadyRate returns the orders finished per second while the load runs.
func (b *slowBackend) steadyRate(ctx context.Context, window time.Duration, load steadyLoad) (float64, error) {
	errMeasured := errors.New("measured")
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		_, err := drive(ctx, load.callers, always, func(ctx context.Context) error {
			select {
			case b.unanswered <- struct{}{}:
				return load.send(ctx)
			case <-ctx.Done():
				return ctx.Err()
			}
		})
		return err
	})

	var counts [2]int64
	var at [2]time.Time
	group.Go(func() (err error) {
		const ramp = 10 * backendDelay // for every worker to open its connection
		for i, wait := range []time.Duration{ramp, window} {
			if err := sleep(ctx, wait); err != nil {
				return err
			}
			if counts[i], err = load.finished(ctx); err != nil {
				return err
			}
			at[i] = time.Now()
		}
		return errMeasured
	})
	if err := group.Wait(); !errors.Is(err, errMeasured) {
		return 0, err
	}
	return float64(counts[1]-counts[0]) / at[1].Sub(at[0]).Seconds(), nil
}
