package active

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

const onceMethod = jobsv1.JobService_RunOnce_FullMethodName

// acrossReplicas runs a test with a rig that takes its requests and one that runs
// the handlers. They are two replicas on PostgreSQL, and one and the same on SQLite.
func acrossReplicas(t *testing.T, config Config, test func(t *testing.T, front, back *rig), options ...option) {
	onBothStores(t, func(t *testing.T, store string) {
		config := config
		config.Store = store
		back := start(t, config, options...)
		front := back
		if isPostgres(store) {
			config.Metrics = nil
			front = start(t, config, options...)
			front.runtime.StopClaiming()
		}
		test(t, front, back)
	})
}

// onFakeTime runs a test on SQLite under synctest, so that it can say when things happen.
func onFakeTime(t *testing.T, config Config, test func(t *testing.T, r *rig), options ...option) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		config.Store = sqliteFile(t)
		test(t, start(t, config, append(options, inMemory)...))
	})
}

// pass lets fake time go by, and then lets the rig come to rest.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// in returns the time that is d from now.
func in(d time.Duration) *timestamppb.Timestamp { return timestamppb.New(time.Now().Add(d)) }

// once submits a RunOnce call.
func (r *rig) once(job *jobsv1.Job) string {
	r.t.Helper()
	return submit(r, r.jobs.RunOnce, job)
}

// started submits a RunOnce call, and returns its handler.
func (r *rig) started(key string) *handler {
	r.t.Helper()
	return r.nextIs(r.once(&jobsv1.Job{Key: key}))
}

// end ends a handler with an error, and waits until its call is in a state.
func (r *rig) end(h *handler, err error, state activev1.State) *activev1.Ticket {
	r.t.Helper()
	h.fail(err)
	return r.await(h.TicketID, state)
}

// deferAnswer ends a handler with ErrDeferred, and waits until that is stored.
func (r *rig) deferAnswer(h *handler) *activev1.Ticket {
	r.t.Helper()
	h.fail(ErrDeferred)
	return r.awaitThat(h.TicketID, "waiting for its answer", func(ticket *activev1.Ticket) bool {
		return ticket.GetWaitingFor() == activev1.Wait_WAIT_CALLBACK
	})
}

// exhaust fails both attempts of a call that gets two.
func (r *rig) exhaust(h *handler) {
	r.t.Helper()
	r.end(h, errPassing, retrying)
	r.retry(h.TicketID)
	r.end(r.nextIs(h.TicketID), errPassing, failed)
}

// must ends the test unless one of the runtime's operations has succeeded.
func (r *rig) must(c Call, err error) Call {
	r.t.Helper()
	r.check(err)
	return c
}

func errorOf(_ Call, err error) error { return err }

func receipt(text string) Answer { return Answer{Result: wrapperspb.String(text)} }

func (r *rig) find(key string) Call {
	r.t.Helper()
	return r.must(r.runtime.Find(r.ctx, onceMethod, key))
}

func (r *rig) complete(key string, answer Answer) (Call, error) {
	return r.runtime.Complete(r.ctx, onceMethod, key, answer)
}

func (r *rig) beat(key, note string) (Call, error) {
	return r.runtime.Beat(r.ctx, onceMethod, key, Pulse{Note: note})
}

func (r *rig) withdraw(key string) (Call, error) {
	return r.runtime.Cancel(r.ctx, onceMethod, key, Cancellation{})
}

func (r *rig) refund(key string) (Call, error) {
	return r.runtime.Cancel(r.ctx, onceMethod, key, Cancellation{Force: true, Reason: "refunded"})
}

func (r *rig) amend(job *jobsv1.Job) (Call, error) {
	return r.runtime.Amend(r.ctx, onceMethod, Amendment{Request: job})
}

func (r *rig) amendByForce(job *jobsv1.Job) (Call, error) {
	return r.runtime.Amend(r.ctx, onceMethod, Amendment{Request: job, Force: true})
}

// expire makes events quickly: each key gets a call that arrives expired.
func (r *rig) expire(keys ...string) {
	r.t.Helper()
	for _, key := range keys {
		r.once(&jobsv1.Job{Key: key, ExpireTime: in(-time.Hour)})
	}
}

type eventPage struct {
	cursor string
	size   int32
	wait   time.Duration
}

func (p eventPage) GetCursor() string             { return p.cursor }
func (p eventPage) GetPageSize() int32            { return p.size }
func (p eventPage) GetWait() *durationpb.Duration { return durationpb.New(p.wait) }

func (r *rig) events(page eventPage) (events []Event, next string) {
	r.t.Helper()
	events, next, err := r.runtime.Events(r.ctx, onceMethod, page)
	r.check(err)
	return events, next
}

// endOfFeed returns the cursor after all that has been committed, and so makes all of it readable.
func (r *rig) endOfFeed() string {
	r.t.Helper()
	_, end := r.events(eventPage{cursor: "now"})
	return end
}

// feed returns every event after a cursor, and the cursor after them.
func (r *rig) feed(cursor string) (all []Event, next string) {
	r.t.Helper()
	r.endOfFeed()
	for {
		events, next := r.events(eventPage{cursor: cursor})
		if len(events) == 0 {
			return all, next
		}
		all, cursor = append(all, events...), next
	}
}

func describeEvent(event Event) string {
	return fmt.Sprint(event.Call.Ticket.GetKey(), ":", event.State)
}

// wantEvents compares events with a list such as "a:Exhausted a:Queued".
func wantEvents(t tester, events []Event, want string) {
	t.Helper()
	var got []string
	for _, event := range events {
		got = append(got, describeEvent(event))
	}
	wantSlice(t, "events", got, strings.Fields(want)...)
}

// wantFeed checks the events after a cursor, and returns the cursor after them.
func (r *rig) wantFeed(cursor, want string) (next string) {
	r.t.Helper()
	events, next := r.feed(cursor)
	wantEvents(r.t, events, want)
	return next
}
