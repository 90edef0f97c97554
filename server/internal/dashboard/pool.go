package dashboard

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// namedWorkers bounds the tickets that the pool's page reads, whatever the pool's size.
const namedWorkers = 64

type poolView struct {
	*activev1.Pool
	Path          string // of the page, for its buttons to come back to
	Orders        backlog
	OrderBackends []backendRow
	Backends      []backendRow // of orders, and then the others
	Busy          []busyWorker // nearest to a limit first
}

// survey is that of the orders. It is nil in a server's first moments.
func (v poolView) survey() *activev1.Survey { return statusOf(v.Pool, orderMethod).GetSurvey() }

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

func newPoolView(pool *activev1.Pool, path string) poolView {
	view := poolView{Pool: pool, Path: path, Orders: backlogOf(pool, orderMethod)}
	view.OrderBackends, view.Backends = view.backendRows()
	for _, worker := range pool.GetWorkers() {
		if worker.GetTicketId() != "" {
			view.Busy = append(view.Busy, busyWorker{
				Worker:  worker,
				Silence: gauge{age(worker.GetHeartbeatTime()), worker.GetHeartbeatTimeout().AsDuration()},
				Run:     gauge{age(worker.GetStartTime()), worker.GetTimeout().AsDuration()},
			})
		}
	}
	slices.SortFunc(view.Busy, func(a, b busyWorker) int {
		return cmp.Or(cmp.Compare(b.risk(), a.risk()), cmp.Compare(a.GetNumber(), b.GetNumber()))
	})
	return view
}

// readPool returns the pool, with the tickets of its first named busy workers.
func (d *Dashboard) readPool(r *http.Request, named int) (poolView, error) {
	pool, err := d.api.GetPool(r.Context(), &activev1.GetPoolRequest{})
	if err != nil {
		return poolView{}, err
	}
	view := newPoolView(pool, r.URL.RequestURI())
	for i := range min(named, len(view.Busy)) {
		// Without its ticket a worker is still worth showing, by the ticket's id.
		if ticket, err := d.getTicket(r.Context(), view.Busy[i].GetTicketId()); err == nil {
			view.Busy[i].Call = d.callOf(r.Context(), ticket)
		}
	}
	return view, nil
}
