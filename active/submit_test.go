package active

import (
	"strconv"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	"github.com/orderd/orderd/active/internal/plan"
)

func TestRoomThatComesFreeLetsNoLaterCallOfAGroupPass(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store})
		r.pause()
		// The first commit has room for two calls, and the next for all.
		r.tapCommits(func(batch *plan.Batch, commit commit) (*plan.Plan, error) {
			if len(batch.Arrivals) > 0 {
				batch.QueueLimit = 2
				r.tapCommits(nil)
			}
			return commit()
		})
		var jobs []proto.Message
		for i := range 300 {
			jobs = append(jobs, &jobsv1.Job{Key: strconv.Itoa(i), Owner: "ann"})
		}
		submissions := r.runtime.Submit(r.ctx, onceMethod, append(jobs, jobs[0], &jobsv1.Job{Key: "other", Owner: "bob"}))

		for _, refused := range submissions[2:300] {
			wantError(t, refused.Err, codes.ResourceExhausted, "QUEUE_FULL")
		}
		wantEqual(t, "the ticket of a repeat", submissions[300].TicketID, submissions[0].TicketID)
		wantSlice(t, "stored calls", r.list(&listRequest{}), submissions[301].TicketID, submissions[1].TicketID, submissions[0].TicketID)
	})
}
