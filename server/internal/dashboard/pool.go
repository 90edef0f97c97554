package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// namedWorkers bounds the tickets that the pool's page reads, whatever the pool's size.
const namedWorkers = 64

type poolView struct {
	*activev1.Pool
	Busy []busyWorker // nearest to a limit first
	Path string       // of the page, for its buttons to come back to
}

type busyWorker struct {
	*activev1.Worker
	Ticket       *activev1.Ticket // nil unless it was read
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

func (d *Dashboard) pool(w http.ResponseWriter, r *http.Request) error {
	view, err := d.readPool(r, namedWorkers)
	if err != nil {
		return err
	}
	d.render(w, r, http.StatusOK, poolPage, view)
	return nil
}

// readPool returns the pool, with the tickets of its first named busy workers.
func (d *Dashboard) readPool(r *http.Request, named int) (poolView, error) {
	pool, err := d.api.GetPool(r.Context(), &activev1.GetPoolRequest{})
	if err != nil {
		return poolView{}, err
	}
	view, now := poolView{Pool: pool, Path: r.URL.RequestURI()}, time.Now()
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
		view.Busy[i].Ticket, _ = d.getTicket(r.Context(), view.Busy[i].GetTicketId())
	}
	return view, nil
}

func (d *Dashboard) getTicket(ctx context.Context, id string) (*activev1.Ticket, error) {
	return d.api.GetTicket(ctx, &activev1.GetTicketRequest{Id: id})
}
