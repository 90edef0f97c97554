package dashboard

import (
	"context"
	"sync"
	"time"
)

const (
	sampleEvery = 2 * time.Second
	samplesKept = int(time.Hour / sampleEvery)
)

// Run samples the pool for the charts until ctx ends, so that they have a past
// by the time that someone comes to look.
func (d *Dashboard) Run(ctx context.Context) {
	tick := time.NewTicker(sampleEvery)
	defer tick.Stop()
	for {
		d.takeSample()
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
	}
}

// takeSample leaves a gap in the charts while the store is down. The runtime logs the outage.
func (d *Dashboard) takeSample() {
	read := d.readCounts()
	d.history.add(time.Now(), read)
}

// A sample is the pool at one moment. The zero sample is a gap.
type sample struct {
	at                        time.Time
	rate                      float64 // attempts that succeeded, per second since the sample before
	queued, running, retrying float64
}

func (s sample) isGap() bool { return s.at.IsZero() }

// history keeps the last hour's samples, one per tick.
type history struct {
	mu    sync.Mutex
	ring  [samplesKept]sample
	ticks int // samples ever added; number n is at ring[n%samplesKept]
	// The counter as it was last read, which the next rate is measured from.
	succeeded int64
	read      time.Time
}

// add records the pool, or a gap if it is nil.
func (h *history) add(now time.Time, pool *counts) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var s sample
	if pool != nil {
		s = sample{at: now, queued: float64(pool.Queued), running: float64(pool.Running), retrying: float64(pool.Retrying)}
		if !h.read.IsZero() && now.After(h.read) {
			s.rate = float64(pool.succeeded-h.succeeded) / now.Sub(h.read).Seconds()
		}
		h.succeeded, h.read = pool.succeeded, now
	}
	h.ring[h.ticks%samplesKept] = s
	h.ticks++
}

// last returns the latest span as chartPoints samples, oldest first. Each has
// the mean rate and the closing backlog of the ticks that it stands for.
func (h *history) last(span time.Duration) []sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	// A tick always falls in the same group, so the past keeps its shape as it scrolls.
	group := int(span/sampleEvery) / chartPoints
	first := ((h.ticks+group-1)/group - chartPoints) * group
	points := make([]sample, chartPoints)
	for i := range points {
		var rates, taken float64
		for tick := max(first+i*group, 0); tick < min(first+(i+1)*group, h.ticks); tick++ {
			if s := h.ring[tick%samplesKept]; !s.isGap() {
				rates, taken = rates+s.rate, taken+1
				points[i] = s
				points[i].rate = rates / taken
			}
		}
	}
	return points
}
