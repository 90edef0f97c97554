package dashboard

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	sampleEvery = 2 * time.Second
	samplesKept = int(time.Hour / sampleEvery)
	// recentTicks is the least stretch over which the backend's latency and errors are
	// averaged. A slow backend ends no attempt at all in most ticks.
	recentTicks = int(30 * time.Second / sampleEvery)
)

// keepHistory samples the pool for the charts until ctx ends, so that they have a past
// by the time that someone comes to look.
func (d *Dashboard) keepHistory(ctx context.Context) {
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
	poolFull                  bool
	ordersQueued              bool
	attempts                  attempts // of orders, since the sample before
}

func (s sample) isGap() bool { return s.at.IsZero() }

// history keeps the last hour's samples, one per tick.
type history struct {
	mu      sync.Mutex
	samples []sample // oldest first
	ticks   int      // samples ever added, which numbers them
	// The counters as they were last read, which the next sample is measured from.
	succeeded int64
	attempts  attempts
	read      time.Time
}

// add records the pool, or a gap if it is nil.
func (h *history) add(now time.Time, pool *counts) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var s sample
	if pool != nil {
		s = sample{at: now, queued: float64(pool.Queued), running: float64(pool.Running), retrying: float64(pool.Retrying)}
		s.poolFull = pool.busyWorkers == pool.workers
		s.ordersQueued, s.attempts = pool.orders.queued > 0, pool.orders.attempts.plus(-1, h.attempts)
		if !h.read.IsZero() && now.After(h.read) {
			s.rate = float64(pool.succeeded-h.succeeded) / now.Sub(h.read).Seconds()
		}
		h.succeeded, h.attempts, h.read = pool.succeeded, pool.orders.attempts, now
	}
	h.samples = append(h.latest(samplesKept-1), s)
	h.ticks++
}

// between returns the samples of the ticks from first until end, as far as they are kept.
func (h *history) between(first, end int) []sample {
	oldest := h.ticks - len(h.samples)
	index := func(tick int) int { return min(max(tick-oldest, 0), len(h.samples)) }
	return h.samples[index(first):index(end)]
}

func (h *history) latest(n int) []sample { return h.between(h.ticks-n, h.ticks) }

// last returns the latest span as chartPoints samples, oldest first. Each has
// the mean rate and the closing backlog of the ticks that it stands for, and the
// attempts that ended in those ticks, or in the recent ones if they are more.
func (h *history) last(span time.Duration) []sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	// A tick always falls in the same group, so the past keeps its shape as it scrolls.
	group := int(span/sampleEvery) / chartPoints
	first := ((h.ticks+group-1)/group - chartPoints) * group
	points := make([]sample, chartPoints)
	for i := range points {
		var rates, taken float64
		end := min(first+(i+1)*group, h.ticks)
		for _, s := range h.between(first+i*group, end) {
			if !s.isGap() {
				rates, taken = rates+s.rate, taken+1
				points[i] = s
				points[i].rate = rates / taken
			}
		}
		points[i].attempts = attemptsIn(h.between(end-max(group, recentTicks), end))
	}
	return points
}

func attemptsIn(samples []sample) (sum attempts) {
	for _, s := range samples {
		sum = sum.plus(1, s.attempts)
	}
	return sum
}

// wasFull reports whether every worker was busy in any of the last three samples.
func (h *history) wasFull() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.ContainsFunc(h.latest(3), func(s sample) bool { return s.poolFull })
}

// A trend is how orders have fared lately.
type trend struct {
	queuedFor  time.Duration // how long some have been queued without a break
	stalledFor time.Duration // how much of that has passed since the backend last answered this replica
	latency    time.Duration
}

func (h *history) trend() trend {
	h.mu.Lock()
	defer h.mu.Unlock()
	return trend{
		queuedFor:  h.lasted(func(s sample) bool { return s.ordersQueued }),
		stalledFor: h.lasted(func(s sample) bool { return s.ordersQueued && !s.attempts.answered() }),
		latency:    attemptsIn(h.latest(recentTicks)).latency(),
	}
}

// lasted returns the time that the latest samples span, as far back as they all meet a condition.
func (h *history) lasted(condition func(sample) bool) (span time.Duration) {
	for _, s := range slices.Backward(h.samples) {
		if !condition(s) {
			break
		}
		span = h.samples[len(h.samples)-1].at.Sub(s.at)
	}
	return span.Round(time.Second)
}
