package dashboard

import (
	"context"
	"sync"
	"time"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

const (
	sampleEvery = 2 * time.Second
	samplesKept = int(time.Hour / sampleEvery)
	// recentTicks is the least stretch over which the backend's latency and errors are
	// averaged. A slow backend ends no attempt at all in most ticks.
	recentTicks = int(30 * time.Second / sampleEvery)
)

// Run samples the pool until ctx ends, so that the charts have a past by the time that someone comes to look.
func (d *Dashboard) Run(ctx context.Context) {
	for tick := time.Tick(sampleEvery); ; {
		d.takeSample(ctx)
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}

// takeSample leaves a gap in the charts while the store is down. The runtime logs the outage.
func (d *Dashboard) takeSample(ctx context.Context) {
	ctx, cancel := context.WithTimeout(withBearer(ctx, d.config.OwnToken), storeTimeout)
	defer cancel()
	pool, _ := d.api.GetPool(ctx, &activev1.GetPoolRequest{})
	d.history.add(time.Now(), pool)
}

// A counter is one of the totals that GetPool has for orders.
type counter int

const (
	confirmed counter = iota
	refused
	expiredUnsent
	lateAnswers
	attempts
	runSeconds
	rejected // This and the rest count attempts that did not succeed.
	throttled
	unreachable
	timedOut
	otherErrors
)

// counters are the totals at one moment, or their growth over some time.
type counters [otherErrors + 1]float64

func countersOf(pool *activev1.Pool) counters {
	t := statusOf(pool, orderMethod).GetTotals()
	return counters{
		confirmed: float64(t.GetSucceeded()), refused: float64(t.GetRefused()), expiredUnsent: float64(t.GetExpired()),
		lateAnswers: float64(t.GetLateAnswers()), attempts: float64(t.GetAttempts()), runSeconds: t.GetRunSeconds(),
		rejected: float64(t.GetRejected()), throttled: float64(t.GetThrottled()), unreachable: float64(t.GetUnreachable()),
		timedOut: float64(t.GetTimedOut()), otherErrors: float64(t.GetOtherErrors()),
	}
}

// plus returns the sum of c and factor times other.
func (c counters) plus(factor float64, other counters) counters {
	for i := range c {
		c[i] += factor * other[i]
	}
	return c
}

func (c counters) errors() (n float64) {
	for _, count := range c[rejected:] {
		n += count
	}
	return n
}

// latency is the mean run time, or zero if no attempt has ended.
func (c counters) latency() time.Duration {
	return time.Duration(c[runSeconds] / max(c[attempts], 1) * float64(time.Second))
}

// A sample is the orders at one moment. The zero sample is a gap.
type sample struct {
	at                        time.Time
	rate                      float64 // orders confirmed, per second since the sample before
	queued, running, retrying float64
	recent                    counters // since the sample before
}

func (s sample) isGap() bool { return s.at.IsZero() }

// history keeps the last hour's samples, one per tick.
type history struct {
	mu      sync.Mutex
	samples []sample // oldest first
	ticks   int      // samples ever added, which numbers them
	// The counters as they were last read, which the next sample is measured from.
	totals counters
	read   time.Time
}

// add records the pool, or a gap if it is nil.
func (h *history) add(now time.Time, pool *activev1.Pool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var s sample
	if pool != nil {
		orders, totals := backlogOf(pool, orderMethod), countersOf(pool)
		s = sample{at: now, queued: float64(orders.Queued), running: float64(orders.Running), retrying: float64(orders.Retrying)}
		s.recent = totals.plus(-1, h.totals)
		if !h.read.IsZero() && now.After(h.read) {
			s.rate = s.recent[confirmed] / now.Sub(h.read).Seconds()
		}
		h.totals, h.read = totals, now
	}
	h.samples = append(h.between(h.ticks-samplesKept+1, h.ticks), s)
	h.ticks++
}

// between returns the samples of the ticks from first until end, as far as they are kept.
func (h *history) between(first, end int) []sample {
	oldest := h.ticks - len(h.samples)
	index := func(tick int) int { return min(max(tick-oldest, 0), len(h.samples)) }
	return h.samples[index(first):index(end)]
}

// last returns the latest span as chartPoints samples, oldest first. Each has
// the mean rate and the closing backlog of the ticks that it stands for, and the
// growth of the counters in those ticks, or in the recent ones if they are more.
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
		points[i].recent = growthIn(h.between(end-max(group, recentTicks), end))
	}
	return points
}

// growth returns how much the counters have grown in the latest span, up to a pool that was just read.
func (h *history) growth(span time.Duration, pool *activev1.Pool) counters {
	h.mu.Lock()
	defer h.mu.Unlock()
	return growthIn(h.between(h.ticks-int(span/sampleEvery), h.ticks)).plus(1, countersOf(pool)).plus(-1, h.totals)
}

func growthIn(samples []sample) (sum counters) {
	for _, s := range samples {
		sum = sum.plus(1, s.recent)
	}
	return sum
}
