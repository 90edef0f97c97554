package dashboard

import (
	"testing"
	"time"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// record adds ticks in which 10 calls a second succeed and the queue grows by one.
func record(h *history, ticks int) {
	for range ticks {
		n := int64(h.ticks)
		h.add(time.Unix(2*n, 0), poolOf(&activev1.Backend{Queued: n}, &activev1.MethodStatus{Totals: &activev1.Totals{Succeeded: 1000 + 20*n}}))
	}
}

func TestHistoryHoldsAnHourAndNoMore(t *testing.T) {
	for _, ticks := range []int{2 * samplesKept, 2*samplesKept + 7} {
		h := new(history)
		record(h, ticks)
		for _, span := range spans {
			points := h.last(span)
			for i, point := range points {
				if point.rate != 10 || i > 0 && point.Queued <= points[i-1].Queued {
					t.Fatalf("point %d of %s is %+v", i, span, point)
				}
			}
			latest := points[chartPoints-1]
			covered := latest.at.Sub(points[0].at)
			if latest.Queued != int64(ticks-1) || covered >= span || covered < span-2*span/chartPoints {
				t.Errorf("%s covers %s and ends with %+v", span, covered, latest)
			}
		}
	}
}

func TestOutageIsAGapAndNoSpike(t *testing.T) {
	h := new(history)
	record(h, 3)
	h.add(time.Unix(6, 0), nil)
	if got := throughputChart(h.last(spans[0]), spans[0]); got.Now != "" {
		t.Errorf("the rate is %s during an outage", got.Now)
	}
	record(h, 2)
	got := throughputChart(h.last(spans[0]), spans[0])
	if want := "M54,100.0 55,0.0 M55,0.0 56,0.0 M58,0.0 59,0.0 "; got.Layers[0].Line != want || got.Top != "10" || got.Now != "10" {
		t.Errorf("got line %q up to %s, now %s; want %q up to 10, now 10", got.Layers[0].Line, got.Top, got.Now, want)
	}
}

func pointOf(b backlog) point { return point{sample: sample{at: time.Unix(0, 0), backlog: b}} }

func TestBacklogIsStacked(t *testing.T) {
	idle := pointOf(backlog{})
	got := backlogChart([]point{idle, idle, pointOf(backlog{Retrying: 1000, Queued: 2000})}, spans[0])
	if got.Top != "4k" || got.Now != "3,000" {
		t.Errorf("got a scale up to %s, now %s; want 4k, now 3,000", got.Top, got.Now)
	}
	for i, want := range []string{"M1,100.0 2,75.0 ", "", "M0,100.0 1,100.0 M1,100.0 2,25.0 "} {
		if l := got.Layers[i]; l.Line != want {
			t.Errorf("the line of %s is %q, want %q", l.Name, l.Line, want)
		}
	}
	if want := "M0,100.0 1,100.0 2,25.0 2,75.0 1,100.0 0,100.0 Z"; got.Layers[2].Area != want {
		t.Errorf("the top area is %q, want %q", got.Layers[2].Area, want)
	}
}

func TestThinLayerDoesNotCoverTheLineBelow(t *testing.T) {
	thin := pointOf(backlog{Retrying: 2000, Running: 1, Queued: 1})
	got := backlogChart([]point{thin, thin}, spans[0])
	for i, want := range []string{"M0,46.0 1,46.0 ", "M0,48.0 1,48.0 ", "M0,50.0 1,50.0 "} {
		if l := got.Downward()[i]; l.Line != want {
			t.Errorf("the line of %s is %q, want %q", l.Name, l.Line, want)
		}
	}
	if got.Now != "2,002" {
		t.Errorf("the total is %s, want 2,002", got.Now)
	}
}
