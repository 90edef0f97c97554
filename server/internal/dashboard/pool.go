package dashboard

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// namedWorkers bounds the tickets that the pool's page reads, whatever the pool's size.
const namedWorkers = 64

type poolView struct {
	*activev1.Pool
	Counts counts
	Busy   []busyWorker // nearest to a limit first
	Limits []limitRow   // pauses first
	Path   string       // of the page, for its buttons to come back to

	wasFull bool
}

// hasIdleWorker looks back a few seconds, since even a full pool often has a worker between two attempts.
func (v poolView) hasIdleWorker() bool { return !v.wasFull && len(v.Busy) < len(v.GetWorkers()) }

func (v poolView) pausedAccounts() (n int64) {
	for _, l := range v.Limits {
		if l.PausesAnAccount() {
			n++
		}
	}
	return n
}

// holding says what an account's due orders wait for, as their tickets would.
func (v poolView) holding(account string) activev1.Wait {
	switch limits := limitsOn(account, v.Pool); {
	case v.GetPaused() || limits.pauseEveryAccount() || limits.own.GetPaused():
		return activev1.Wait_WAIT_PAUSE
	case v.hasIdleWorker() && v.Counts.orders.paced:
		return activev1.Wait_WAIT_PACING
	case v.hasIdleWorker() && limits.slow():
		return activev1.Wait_WAIT_LIMIT
	default:
		return activev1.Wait_WAIT_WORKER
	}
}

type busyWorker struct {
	*activev1.Worker
	Call         call // Its Ticket is nil unless it was read.
	Silence, Run gauge
}

// A gauge is time used against one of the watchdog's limits.
type gauge struct{ Used, Limit time.Duration }

func (g gauge) Percent() float64 { return percent(g.Used, g.Limit) }

const (
	warnPercent = 50
	badPercent  = 80
)

func (g gauge) Tone() tone {
	switch used := g.Percent(); {
	case used >= badPercent:
		return bad
	case used >= warnPercent:
		return warn
	default:
		return good
	}
}

func (w busyWorker) risk() float64 { return max(w.Silence.Percent(), w.Run.Percent()) }

func (d *Dashboard) pool(r *http.Request) (poolView, error) { return d.readPool(r, namedWorkers) }

// readPool returns the pool, with the tickets of its first named busy workers.
func (d *Dashboard) readPool(r *http.Request, named int) (poolView, error) {
	pool, err := d.api.GetPool(r.Context(), &activev1.GetPoolRequest{})
	if err != nil {
		return poolView{}, err
	}
	counts := d.readCounts()
	if counts == nil {
		return poolView{}, status.Error(codes.Unavailable, "the store did not say how many calls it holds")
	}
	view, now := poolView{Pool: pool, Counts: *counts, Path: r.URL.RequestURI(), wasFull: d.history.wasFull()}, time.Now()
	for _, paused := range []bool{true, false} {
		for _, l := range pool.GetLimits() {
			if l.GetPaused() == paused {
				view.Limits = append(view.Limits, limitRow{l, accountSwitch{l.GetGroup(), paused, view.Path}})
			}
		}
	}
	for _, worker := range pool.GetWorkers() {
		if worker.GetTicketId() != "" {
			view.Busy = append(view.Busy, busyWorker{
				Worker:  worker,
				Silence: gauge{now.Sub(worker.GetHeartbeatTime().AsTime()), d.config.HeartbeatTimeout},
				Run:     gauge{now.Sub(worker.GetStartTime().AsTime()), d.config.Timeout},
			})
		}
	}
	slices.SortFunc(view.Busy, func(a, b busyWorker) int {
		return cmp.Or(cmp.Compare(b.risk(), a.risk()), cmp.Compare(a.GetNumber(), b.GetNumber()))
	})
	for i := range min(named, len(view.Busy)) {
		// Without its ticket a worker is still worth showing, by the ticket's id.
		if ticket, err := d.getTicket(r.Context(), view.Busy[i].GetTicketId()); err == nil {
			view.Busy[i].Call = d.callOf(r.Context(), ticket)
		}
	}
	return view, nil
}
