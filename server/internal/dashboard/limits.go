package dashboard

import (
	"cmp"
	"math"
	"net/http"
	"net/url"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/orderspec"
)

// A limitRow puts one of the pool's limits into a shop's words.
type limitRow struct {
	*activev1.Limit
	Switch *pauseSwitch // nil unless it pauses the orders of one account or backend
}

// callsOf is what a shop calls the calls of a method.
func callsOf(method string) string {
	return cmp.Or(map[string]string{
		orderMethod: "Orders", lookupMethod: "Lookups", orderspec.NotificationMethod: "Notifications",
	}[method], path.Base(method))
}

// Subject names the calls that the limit is on. For one account's limit, the name follows it.
func (l limitRow) Subject() string {
	switch calls := callsOf(l.GetMethod()); {
	case l.GetBackend() != "":
		return calls + " at " + l.GetBackend()
	case l.GetScope() == nil:
		return "All " + strings.ToLower(calls)
	case l.GetEachGroup():
		return calls + " of each account"
	default:
		return calls + " of"
	}
}

// Bounds lists what the limit allows, apart from a pause.
func (l limitRow) Bounds() string {
	var bounds []string
	if most := l.GetMaxRunning(); most > 0 {
		bounds = append(bounds, humanize.Comma(int64(most))+" running")
	}
	if rate := l.GetMaxPerSecond(); rate >= 1 {
		bounds = append(bounds, hundredths(rate)+" a second")
	} else if rate > 0 {
		bounds = append(bounds, "one every "+hundredths(1/rate)+"s")
	}
	if most := l.GetMaxUnfinished(); most > 0 {
		bounds = append(bounds, humanize.Comma(most)+" unfinished")
	}
	return strings.Join(bounds, ", ")
}

func hundredths(v float64) string { return humanize.Commaf(math.Round(100*v) / 100) }

// A switchKind is what can be paused by itself. It is also its name in a form's address.
type switchKind string

const (
	accountKind switchKind = "account"
	backendKind switchKind = "backend"
)

// A pauseSwitch is the button that pauses or resumes the orders of an account, or those at a backend.
type pauseSwitch struct {
	Kind  switchKind
	Name  string
	Limit limitRow // Its Limit is nil if there is none.
	Path  string   // of the page, to come back to
}

// Action is the address that the button posts to. The name is not in its path,
// where a browser would resolve an account called "..".
func (s pauseSwitch) Action(verb string) string {
	return "/" + string(s.Kind) + "s/" + verb + "?" + url.Values{string(s.Kind): {s.Name}}.Encode()
}

func (v poolView) switchFor(kind switchKind, name string) *pauseSwitch {
	s := &pauseSwitch{Kind: kind, Name: name, Path: v.Path}
	for _, l := range v.GetLimits() {
		if l.GetMethod() == orderMethod && (kind == accountKind && l.GetGroup() == name || kind == backendKind && l.GetBackend() == name) {
			s.Limit.Limit = l
		}
	}
	return s
}

// LimitRows returns the limits, pauses first.
func (v poolView) LimitRows() []limitRow {
	var pauses, others []limitRow
	for _, l := range v.GetLimits() {
		row := limitRow{Limit: l}
		switch {
		case !l.GetPaused():
			others = append(others, row)
			continue
		case l.GetMethod() == orderMethod && l.GetGroup() != "":
			row.Switch = &pauseSwitch{accountKind, l.GetGroup(), row, v.Path}
		case l.GetMethod() == orderMethod && l.GetBackend() != "":
			row.Switch = &pauseSwitch{backendKind, l.GetBackend(), row, v.Path}
		}
		pauses = append(pauses, row)
	}
	return append(pauses, others...)
}

// setPaused returns the action that pauses or resumes an account or a backend.
func (d *Dashboard) setPaused(kind switchKind, paused bool) func(*http.Request) error {
	return func(r *http.Request) error {
		name := r.URL.Query().Get(string(kind))
		if name == "" || !utf8.ValidString(name) {
			return status.Errorf(codes.InvalidArgument, "The request must name the %s, in UTF-8.", kind)
		}
		limit := &activev1.Limit{Method: orderMethod, Paused: paused}
		if kind == backendKind {
			limit.Backend = name
		} else {
			limit.Scope = &activev1.Limit_Group{Group: name}
		}
		_, err := d.api.SetLimit(r.Context(), &activev1.SetLimitRequest{Limit: limit, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"paused"}}})
		return err
	}
}
