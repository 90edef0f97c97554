package pace

import (
	"testing"
	"time"
)

func TestADayOfOutageCostsARequestASecond(t *testing.T) {
	var p Pacer
	now, requests := time.Unix(1e9, 0), int64(0)
	for !p.Fail(Try{Seq: requests, First: true}, false, now) {
		requests++
	}
	requests = 0
	for back := now.Add(24 * time.Hour); now.Before(back); {
		allowed, _ := p.Allow(now)
		if allowed.TrustedOnly { // The one group is doubted.
			allowed.Starts = 0
		}
		wait := p.Take(allowed.Starts, now)
		for range allowed.Starts {
			requests++
			p.Fail(Try{Seq: requests % 5000, First: requests < 5000}, false, now)
		}
		if _, ended := p.End(now); ended {
			t.Fatal("pacing has ended without a healthy answer")
		}
		now = now.Add(wait)
	}
	if requests < 86_000 || requests > 86_500 || len(p.failed[0])+len(p.failed[1]) > 2*remembered {
		t.Errorf("%d requests, of which %d are remembered", requests, len(p.failed[0])+len(p.failed[1]))
	}
	p.Succeed(Try{}, now)
	if _, ended := p.End(now.Add(calm)); !ended {
		t.Error("pacing goes on after the backend is back")
	}
}
