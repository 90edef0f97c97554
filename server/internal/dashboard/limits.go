package dashboard

import (
	"cmp"
	"math"
	"net/http"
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
	Switch accountSwitch
}

// Subject names the calls that the limit is on. For one account's limit, the name follows it.
func (l limitRow) Subject() string {
	calls := cmp.Or(map[string]string{
		orderMethod: "Orders", lookupMethod: "Lookups", orderspec.NotificationMethod: "Notifications",
	}[l.GetMethod()], path.Base(l.GetMethod()))
	switch {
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

// PausesAnAccount reports whether the limit pauses the orders of one account.
func (l limitRow) PausesAnAccount() bool {
	return l.GetPaused() && l.GetMethod() == orderMethod && l.GetGroup() != ""
}

// orderLimits are the limits that apply to one account's orders. Any of them may be nil.
type orderLimits struct{ all, each, own *activev1.Limit }

func limitsOn(account string, pool *activev1.Pool) (on orderLimits) {
	for _, l := range pool.GetLimits() {
		switch {
		case l.GetMethod() != orderMethod:
		case l.GetScope() == nil:
			on.all = l
		case l.GetEachGroup():
			on.each = l
		case l.GetGroup() == account:
			on.own = l
		}
	}
	return on
}

func (on orderLimits) pauseEveryAccount() bool { return on.all.GetPaused() || on.each.GetPaused() }

// slow reports whether an order may have to wait although a worker is idle.
func (on orderLimits) slow() bool {
	return on.all.GetMaxPerSecond() > 0 || max(on.all.GetMaxRunning(), on.each.GetMaxRunning(), on.own.GetMaxRunning()) > 0
}

// An accountSwitch is the button that pauses or resumes an account's orders.
type accountSwitch struct {
	Account string
	Paused  bool
	Path    string // of the page, to come back to
}

func switchFor(account string, pool *activev1.Pool, back string) accountSwitch {
	return accountSwitch{account, limitsOn(account, pool).own.GetPaused(), back}
}

// setAccountPaused returns the action that pauses or resumes an account.
func (d *Dashboard) setAccountPaused(paused bool) func(*http.Request) error {
	return func(r *http.Request) error {
		// The name is not in the path, where a browser would resolve an account called "..".
		account := r.URL.Query().Get("account")
		if account == "" || !utf8.ValidString(account) {
			return status.Error(codes.InvalidArgument, "The request must name an account, in UTF-8.")
		}
		_, err := d.api.SetLimit(r.Context(), &activev1.SetLimitRequest{
			Limit:      &activev1.Limit{Method: orderMethod, Scope: &activev1.Limit_Group{Group: account}, Paused: paused},
			UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"paused"}},
		})
		return err
	}
}
