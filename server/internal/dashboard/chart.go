package dashboard

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// chartPoints is how many points a chart has. In the SVG, point i is at x = i,
// and y runs from 100 at the baseline to 0 at the top of the scale.
const chartPoints = 60

// thinnestLayer is the least height of a layer that is not empty, as a share of the
// scale. It is more than a line's width, or the layer's line would cover the one below.
const thinnestLayer = 0.02

// spans are the stretches of time that the charts can show, the default first.
var spans = []time.Duration{2 * time.Minute, 10 * time.Minute, time.Hour}

type chart struct {
	Title, Unit string
	Now         string // the latest total; empty in a gap
	Top, Middle string // of the scale
	Span        time.Duration
	Layers      []layer  // stacked, the lowest first
	Tips        []string // one for each point
}

// Downward returns the layers, the topmost first. Lines are drawn in that order, so
// where they meet on a slope, the edge of a layer has that layer's colour.
func (c chart) Downward() []layer {
	layers := slices.Clone(c.Layers)
	slices.Reverse(layers)
	return layers
}

type layer struct {
	Name       string
	Line, Area string // SVG paths
	value      func(point) float64
}

// Class is the layer's CSS class.
func (l layer) Class() string { return strings.ReplaceAll(l.Name, " ", "_") }

func throughputChart(points []point, span time.Duration) chart {
	return chart{Title: "Throughput", Unit: "orders/s confirmed on this replica", Span: span, Layers: []layer{
		{Name: "confirmed", value: func(s point) float64 { return s.rate }},
	}}.draw(points)
}

func backlogChart(points []point, span time.Duration) chart {
	return chart{Title: "Backlog", Unit: "orders on all replicas", Span: span, Layers: []layer{
		{Name: "retrying", value: func(s point) float64 { return float64(s.Retrying) }},
		{Name: "running", value: func(s point) float64 { return float64(s.Running) }},
		{Name: "queued", value: func(s point) float64 { return float64(s.Queued) }},
	}}.draw(points)
}

func latencyChart(points []point, span time.Duration) chart {
	unit, name := time.Millisecond, "ms"
	if slices.ContainsFunc(points, func(s point) bool { return s.recent.latency() >= time.Second }) {
		unit, name = time.Second, "s"
	}
	return chart{Title: "Backend latency", Unit: name + " for an attempt, on average", Span: span, Layers: []layer{
		{Name: name, value: func(s point) float64 { return float64(s.recent.latency()) / float64(unit) }},
	}}.draw(withAttempts(points))
}

// causes are the ways in which an attempt does not succeed.
var causes = []struct {
	name  string
	total func(*activev1.Totals) int64
}{
	{"rejected", (*activev1.Totals).GetRejected}, {"throttled", (*activev1.Totals).GetThrottled},
	{"unreachable", (*activev1.Totals).GetUnreachable}, {"timed out", (*activev1.Totals).GetTimedOut}, {"other", (*activev1.Totals).GetOtherErrors},
}

func errorChart(points []point, span time.Duration) chart {
	c := chart{Title: "Backend errors", Unit: "% of attempts at orders", Span: span}
	for _, cause := range causes {
		c.Layers = append(c.Layers, layer{Name: cause.name, value: func(s point) float64 {
			// An error is counted a moment after its attempt, so a stretch can have more errors than attempts.
			var failed int64
			for _, other := range causes {
				failed += s.recent.of(other.total)
			}
			// Rounding down keeps the sum of the shares from passing 100.
			return float64(6400*s.recent.of(cause.total)/max(s.recent.of((*activev1.Totals).GetAttempts), failed, 1)) / 64
		}})
	}
	return c.draw(withAttempts(points))
}

// withAttempts makes a gap of each point at which no attempt has ended, since zero would look like good news.
func withAttempts(points []point) []point {
	known := make([]point, len(points))
	for i, point := range points {
		if point.recent.of((*activev1.Totals).GetAttempts) > 0 {
			known[i] = point
		}
	}
	return known
}

func (c chart) draw(points []point) chart {
	var peak float64
	for _, point := range points {
		total, tip := 0.0, point.at.UTC().Format("15:04:05 UTC")
		for _, l := range c.Layers {
			total += l.value(point)
			tip += "\n" + number(l.value(point)) + " " + l.Name
		}
		peak, c.Now = max(peak, total), number(total)
		if point.isGap() {
			c.Now, tip = "", "no data"
		}
		c.Tips = append(c.Tips, tip)
	}
	top := scaleTop(peak)
	c.Top, c.Middle = axisNumber(top), axisNumber(top/2)

	floor := make([]float64, len(points))
	for n := range c.Layers {
		c.Layers[n].stack(points, floor, top, n == len(c.Layers)-1)
	}
	return c
}

// stack draws the layer on top of floor, which it then raises.
func (l *layer) stack(points []point, floor []float64, top float64, topmost bool) {
	vertex := func(i int) string { return fmt.Sprintf("%d,%.1f ", i, 100-100*floor[i]/top) }
	var upper, lower string
	for i, point := range points {
		if point.isGap() {
			continue
		}
		lower = vertex(i) + lower
		if value := l.value(point); value > 0 {
			floor[i] += max(value, thinnestLayer*top)
		}
		// Where a layer is empty its line would hide the one below. Where all
		// are, the topmost is drawn, so that zero does not look like a gap.
		if upper != "" && (l.value(points[i-1])+l.value(point) > 0 || topmost && floor[i-1]+floor[i] == 0) {
			l.Line += "M" + vertex(i-1) + vertex(i)
		}
		upper += vertex(i)
		if i+1 == len(points) || points[i+1].isGap() {
			l.Area += "M" + upper + lower + "Z"
			upper, lower = "", ""
		}
	}
}

// scaleTop returns a round number, with a whole half, that is at least peak.
func scaleTop(peak float64) float64 {
	for magnitude := 1.0; ; magnitude *= 10 {
		for _, step := range []float64{2, 4, 6, 8, 10} {
			if step*magnitude >= peak {
				return step * magnitude
			}
		}
	}
}

func number(v float64) string {
	if v < 10 {
		return humanize.Ftoa(math.Round(v*10) / 10)
	}
	return humanize.Commaf(math.Round(v))
}

func axisNumber(v float64) string {
	return strings.ReplaceAll(humanize.SIWithDigits(v, 1, ""), " ", "")
}
