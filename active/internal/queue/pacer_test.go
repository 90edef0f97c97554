package queue

import (
	"testing"
	"time"
)

func TestADayOfOutageCostsARequestASecond(t *testing.T) {
	var p pacer
	now, requests := time.Unix(1e9, 0), int64(0)
	for !p.fail(try{seq: requests, first: true}, false, now) {
		requests++
	}
	requests = 0
	for back := now.Add(24 * time.Hour); now.Before(back); {
		allowed, _ := p.allow(now)
		if allowed.trustedOnly { // The one group is doubted.
			allowed.starts = 0
		}
		wait := p.take(allowed.starts, now)
		for range allowed.starts {
			requests++
			p.fail(try{seq: requests % 5000, first: requests < 5000}, false, now)
		}
		if _, ended := p.end(now); ended {
			t.Fatal("pacing has ended without a healthy answer")
		}
		now = now.Add(wait)
	}
	if requests < 86_000 || requests > 86_500 || len(p.failed[0])+len(p.failed[1]) > 2*remembered {
		t.Errorf("%d requests, of which %d are remembered", requests, len(p.failed[0])+len(p.failed[1]))
	}
	p.succeed(try{}, now)
	if _, ended := p.end(now.Add(calm)); !ended {
		t.Error("pacing goes on after the backend is back")
	}
}
