package dashboard

import (
	"math"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

func TestFormats(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{money(122598, "EUR"), "1,225.98 EUR"},
		{money(-5, "USD"), "-0.05 USD"},
		{money(2598, "JPY"), "2,598 JPY"},
		{money(2598, "IQD"), "2.598 IQD"},
		{money(math.MinInt64, "EUR"), "-92,233,720,368,547,758.08 EUR"},
		{duration(-time.Second), "0ms"},
		{duration(1290 * time.Millisecond), "1.2s"},
		{duration(time.Minute - 1), "59s"},
		{duration(15 * time.Minute), "15m"},
		{duration(61 * time.Minute), "1h 1m"},
		{duration(50 * time.Hour), "2d 2h"},
		{label(activev1.Outcome_OUTCOME_TIMED_OUT), "Timed out"},
		{label(activev1.Outcome(99)), "Unknown"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func TestTimelineIsToScale(t *testing.T) {
	at := func(second int64) *timestamppb.Timestamp { return &timestamppb.Timestamp{Seconds: second} }
	moments := layOut(&activev1.Ticket{Attempts: []*activev1.Attempt{
		{StartTime: at(100), EndTime: at(150)},
		{StartTime: at(160), EndTime: at(160)},
		{StartTime: at(175)},
	}}, time.Unix(200, 0))
	for i, want := range []bar{{0, 50}, {60, 1}, {75, 25}} {
		if got := moments[i].Bars[0]; got != want {
			t.Errorf("attempt %d is at %v, want %v", i, got, want)
		}
	}
}
