package dashboard

import (
	"context"
	"sync"
	"time"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

const (
	sampleEvery = 2 * time.Second
	// samplesKept covers the longest chart, and the minute that its first point is measured from.
	samplesKept = int((time.Hour+time.Minute)/sampleEvery) + 1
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

// A growth is what was added to the totals of orders between two readings. A nil reading is the replica's start.
type growth struct {
	from, to *activev1.Totals
	awaiting int64 // how many more orders await a callback
}

// of takes the getter of one total, such as (*activev1.Totals).GetRefused.
func (g growth) of(total func(*activev1.Totals) int64) int64 { return total(g.to) - total(g.from) }

// latency is the mean run time, or zero if no attempt has ended.
func (g growth) latency() time.Duration {
	seconds := (g.to.GetRunSeconds() - g.from.GetRunSeconds()) / float64(max(g.of((*activev1.Totals).GetAttempts), 1))
	return time.Duration(seconds * float64(time.Second))
}

// A sample is the orders at one moment. A gap has no time, and the totals of the sample before it.
type sample struct {
	at time.Time
	backlog
	totals *activev1.Totals
	rate   float64 // orders confirmed, per second since the last reading
}

func (s sample) isGap() bool { return s.at.IsZero() }

// A point stands for some ticks on a chart. It has their closing backlog and their mean rate.
type point struct {
	sample
	recent growth // in those ticks, or in the recent ones if they are more
}

// history keeps the last hour's samples, one per tick.
type history struct {
	mu       sync.Mutex
	samples  [samplesKept]sample // a ring
	ticks    int                 // samples ever added, which numbers them
	lastRead time.Time
}

// at returns a gap for a tick before the first.
func (h *history) at(tick int) sample {
	if tick < 0 {
		return sample{}
	}
	return h.samples[tick%samplesKept]
}

// add records the pool, or a gap if it is nil.
func (h *history) add(now time.Time, pool *activev1.Pool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := sample{totals: h.at(h.ticks - 1).totals}
	if pool != nil {
		since := growth{from: s.totals, to: statusOf(pool, orderMethod).GetTotals()}
		s = sample{at: now, backlog: backlogOf(pool, orderMethod), totals: since.to}
		if !h.lastRead.IsZero() && now.After(h.lastRead) {
			s.rate = float64(since.of((*activev1.Totals).GetSucceeded)) / now.Sub(h.lastRead).Seconds()
		}
		h.lastRead = now
	}
	h.samples[h.ticks%samplesKept] = s
	h.ticks++
}

// last returns the latest span as chartPoints points, oldest first.
func (h *history) last(span time.Duration) []point {
	h.mu.Lock()
	defer h.mu.Unlock()
	// A tick always falls in the same group, so the past keeps its shape as it scrolls.
	group := int(span/sampleEvery) / chartPoints
	first := ((h.ticks+group-1)/group - chartPoints) * group
	points := make([]point, chartPoints)
	for i := range points {
		var rates, taken float64
		end := min(first+(i+1)*group, h.ticks)
		for tick := first + i*group; tick < end; tick++ {
			if s := h.at(tick); !s.isGap() {
				rates, taken = rates+s.rate, taken+1
				points[i].sample = s
				points[i].rate = rates / taken
			}
		}
		points[i].recent = growth{from: h.at(end - 1 - max(group, recentTicks)).totals, to: h.at(end - 1).totals}
	}
	return points
}

// since returns the growth in the latest span, up to a pool that was just read.
func (h *history) since(span time.Duration, pool *activev1.Pool) growth {
	h.mu.Lock()
	defer h.mu.Unlock()
	then := h.at(h.ticks - 1 - int(span/sampleEvery))
	return growth{then.totals, statusOf(pool, orderMethod).GetTotals(), max(backlogOf(pool, orderMethod).Awaiting-then.Awaiting, 0)}
}
