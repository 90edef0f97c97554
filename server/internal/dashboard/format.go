package dashboard

import (
	"encoding/json"
	"fmt"
	"html/template"
	"math"
	"net/url"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/orderd/orderd/internal/orderspec"
	"github.com/orderd/orderd/internal/text"
)

var formats = template.FuncMap{
	"actionName": actionName,
	"ago":        ago,
	"callsOf":    callsOf,
	"code":       func(c int32) string { return code.Code(c).String() },
	"count":      humanize.Comma,
	"due":        due,
	"duration":   duration,
	"expired":    expired,
	"indented":   indented,
	"label":      label,
	"money":      money,
	"gist":       text.Gist,
	"age":        age,
	"orderPath":  orderPath,
	"overdue":    overdue,
	"relative":   relative,
	"seconds":    seconds,
	"slug":       slug,
	"utc":        func(t *timestamppb.Timestamp) string { return t.AsTime().Format("2006-01-02 15:04:05 UTC") },
	"waiting":    waiting,
	"work":       work,
}

// longPrefixes shortens to one word the prefixes of enums that have two.
var longPrefixes = strings.NewReplacer("STEP_STATE_", "STATE_", "EVENT_TYPE_", "TYPE_")

// slug turns OUTCOME_TIMED_OUT into timed_out, for URLs and CSS classes.
func slug(value fmt.Stringer) string {
	_, name, _ := strings.Cut(longPrefixes.Replace(value.String()), "_")
	if name == "" {
		return "unknown" // a number that a newer replica stored
	}
	return strings.ToLower(name)
}

// label turns OUTCOME_TIMED_OUT into "Timed out".
func label(value fmt.Stringer) string {
	words := strings.ReplaceAll(slug(value), "_", " ")
	return strings.ToUpper(words[:1]) + words[1:]
}

// orderPath is the path of an order's page, whatever characters its number has.
func orderPath(number string) string { return "/orders/" + url.PathEscape(number) }

// indented writes a payload as JSON for people to read.
func indented(payload *structpb.Struct) (string, error) {
	var written strings.Builder
	encoder := json.NewEncoder(&written)
	encoder.SetEscapeHTML(false) // The template does that.
	encoder.SetIndent("", "  ")
	err := encoder.Encode(payload.AsMap())
	return written.String(), err
}

// duration writes d to the precision that a person cares about.
func duration(d time.Duration) string {
	const day = 24 * time.Hour
	two := func(large, small time.Duration, largeUnit, smallUnit string) string {
		if d%large < small {
			return fmt.Sprintf("%d%s", d/large, largeUnit)
		}
		return fmt.Sprintf("%d%s %d%s", d/large, largeUnit, d%large/small, smallUnit)
	}
	switch {
	case d < time.Second:
		return fmt.Sprintf("%dms", max(d.Milliseconds(), 0))
	case d < 10*time.Second:
		return d.Truncate(100 * time.Millisecond).String()
	case d < time.Minute:
		return d.Truncate(time.Second).String()
	case d < time.Hour:
		return two(time.Minute, time.Second, "m", "s")
	case d < day:
		return two(time.Hour, time.Minute, "h", "m")
	default:
		return two(day, time.Hour, "d", "h")
	}
}

// age is the time since t, or zero if t is not set.
func age(t *timestamppb.Timestamp) time.Duration {
	if t == nil {
		return 0
	}
	return time.Since(t.AsTime())
}

// seconds writes a wait, of which less than a second is not worth telling.
func seconds(d time.Duration) string {
	if d < time.Second {
		return "0s"
	}
	return duration(d.Truncate(time.Second))
}

func ago(t *timestamppb.Timestamp) string {
	if age(t) >= time.Second {
		return seconds(age(t)) + " ago"
	}
	return "just now"
}

// overdue allows for the second that it takes to start a call that is due.
func overdue(t *timestamppb.Timestamp) bool { return age(t) >= time.Second }

func due(t *timestamppb.Timestamp) string {
	switch wait := time.Until(t.AsTime()).Truncate(time.Second); {
	case overdue(t):
		return "overdue by " + duration(max(-wait, time.Second))
	case wait > 0:
		return "in " + duration(wait)
	default:
		return "now"
	}
}

// relative writes a time that may be past or still to come.
func relative(t *timestamppb.Timestamp) string {
	if time.Until(t.AsTime()) >= time.Second {
		return due(t)
	}
	return ago(t)
}

// money writes an amount of minor units as "1,025.98 EUR".
func money(minor int64, currency string) string {
	written := humanize.Comma(minor)
	if digits := orderspec.MinorDigits(currency); digits > 0 {
		unit := int64(math.Pow10(digits))
		whole, fraction := minor/unit, minor%unit
		written = fmt.Sprintf("%s.%0*d", humanize.Comma(max(whole, -whole)), digits, max(fraction, -fraction))
		if minor < 0 {
			written = "-" + written
		}
	}
	return strings.TrimSpace(written + " " + currency)
}

// percent returns part as a share of whole, from 0 to 100 in tenths.
func percent(part, whole time.Duration) float64 {
	return float64(int(1000*min(max(float64(part)/float64(max(whole, 1)), 0), 1))) / 10
}
