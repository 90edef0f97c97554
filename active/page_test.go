package active

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

type listRequest = activev1.ListTicketsRequest

func TestListTicketsFilters(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store, MaxAttempts: 1})
		ended := func(id string, err error, state activev1.State) string {
			r.nextIs(id).fail(err)
			return r.await(id, state).GetId()
		}
		done := ended(submit(r, r.jobs.RunOnce, &jobsv1.Job{Key: "a", Owner: "ann"}), nil, succeeded)
		rejected := ended(submit(r, r.jobs.Run, &jobsv1.Job{Key: "a", Owner: "bob"}), errFinal, failed)
		exhausted := ended(submit(r, r.jobs.Run, &jobsv1.Job{Key: "b", Owner: "ann"}), errPassing, failed)
		busy := r.await(submit(r, r.jobs.Run, &jobsv1.Job{Key: "b", Owner: "ann"}), running).GetId()
		waiting := submit(r, r.jobs.RunOnce, &jobsv1.Job{Key: "b", Owner: "bob"})
		created := r.get(exhausted).GetCreateTime().AsTime()

		for request, want := range map[*listRequest][]string{
			{}: {waiting, busy, exhausted, rejected, done},
			{Method: jobsv1.JobService_RunOnce_FullMethodName}: {waiting, done},
			{Method: "/no.Such/Method"}:                        nil,
			{Key: "a"}:                                         {rejected, done},
			{Key: "%"}:                                         nil,
			{Group: "ann"}:                                     {busy, exhausted, done},
			{State: queued}:                                    {waiting},
			{State: running}:                                   {busy},
			{State: failed}:                                    {exhausted, rejected},
			{State: cancelled}:                                 nil,
			{Group: "ann", State: failed}:                      {exhausted},
			{Key: "b", Group: "ann", State: running, Method: jobsv1.JobService_Run_FullMethodName}: {busy},
			{Since: timestamppb.New(created)}:                      {waiting, busy, exhausted},
			{Since: timestamppb.New(created.Add(time.Nanosecond))}: {waiting, busy},
			{Since: timestamppb.New(time.Time{}), Key: "a"}:        {rejected, done},
			{Since: timestamppb.New(created.AddDate(7000, 0, 0))}:  nil,
		} {
			wantSlice(t, "list of {"+request.String()+"}", r.list(request), want...)
		}
	})
}

func TestListTicketsRefusesBadRequests(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Store: sqliteFile(t)})
	for request, field := range map[*listRequest]string{
		{PageSize: -1}:                             "page_size",
		{PageToken: "nonsense"}:                    "page_token",
		{PageToken: "p0000000000000000"}:           "page_token",
		{PageToken: "p0000000000000001 and more"}:  "page_token",
		{State: 99}:                                "state",
		{Since: &timestamppb.Timestamp{Nanos: -1}}: "since",
		{Key: "\x00"}:                              "key",
		{Group: "\x00"}:                            "group",
		{Method: "\x00"}:                           "method",
	} {
		_, err := r.tickets.ListTickets(r.ctx, request)
		wantBadField(t, err, field)
	}
}

func TestPagesHoldEachTicketOnce(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store})
		r.pause()
		ids := r.flood(maxPageSize+2, distinctKeys)
		slices.Sort(ids) // ids sort by the time of acceptance
		slices.Reverse(ids)

		wantSlice(t, "default page", r.list(&listRequest{}), ids[:defaultPageSize]...)
		wantSlice(t, "largest page", r.list(&listRequest{PageSize: 5000}), ids[:maxPageSize]...)
		pages := r.pages(&listRequest{PageSize: 501}, func() { r.run("newer than the first page") })
		wantSlice(t, "all pages", slices.Concat(pages...), ids...)
		wantEqual(t, "pages, with no empty one at the end", len(pages), 2)
	})
}

func TestPageStaysUnderWhatClientsAccept(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store}, handledBy(func(ctx context.Context, _ *jobsv1.Job) error {
			SetResult(ctx, wrapperspb.String(strings.Repeat("x", 900<<10)))
			return nil
		}))
		for _, id := range r.flood(5, distinctKeys) {
			r.await(id, succeeded)
		}
		wantEqual(t, "tickets", len(slices.Concat(r.pages(&listRequest{}, func() {})...)), 5)
	})
}

// pages follows a list to its end, and calls between after each page.
func (r *rig) pages(request *listRequest, between func()) (pages [][]string) {
	r.t.Helper()
	for {
		page, err := r.tickets.ListTickets(r.ctx, request)
		r.check(err)
		var ids []string
		for _, ticket := range page.GetTickets() {
			ids = append(ids, ticket.GetId())
		}
		pages = append(pages, ids)
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			return pages
		}
		between()
	}
}
