package active

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
)

// raceLength is the time over which the operations on one call are spread. The
// pauses only vary their order: the checks hold whatever that turns out to be.
const raceLength = 60 * time.Millisecond

// race is one call, what its handlers saw, and what each operation on it was told.
type race struct {
	job *jobsv1.Job
	// Each is zero if its operation was refused.
	confirmed, rejected, refunded, amended Call

	mu    sync.Mutex
	dice  *rand.Rand
	names map[int]string // The name in the request, by attempt.
}

func (ra *race) roll(sides int) int {
	ra.mu.Lock()
	defer ra.mu.Unlock()
	return ra.dice.IntN(sides)
}

func (ra *race) someTime() time.Duration { return time.Duration(ra.roll(int(raceLength))) }

// handle ignores its context, so that its end races with a cancel too.
func (ra *race) handle(ctx context.Context, job *jobsv1.Job) error {
	ra.mu.Lock()
	ra.names[Current(ctx).Number] = job.GetName()
	ra.mu.Unlock()
	time.Sleep(ra.someTime() / 8)
	SetResult(ctx, wrapperspb.String("from the handler"))
	return []error{nil, errFinal, ErrDeferred, errPassing, errPassing, errPassing, errPassing, errPassing}[ra.roll(8)]
}

func (ra *race) run(front, back *rig) {
	ra.job.ExpireTime = in(2 * ra.someTime())
	key, amended := ra.job.GetKey(), proto.CloneOf(ra.job)
	amended.Name = "amended"
	if _, err := back.jobs.RunOnce(back.ctx, ra.job); err != nil {
		back.t.Errorf("call %s: %v", key, err)
		return
	}
	var racers sync.WaitGroup
	for told, operation := range map[*Call]func(*rig) (Call, error){
		&ra.confirmed: func(r *rig) (Call, error) { return r.complete(key, receipt("from outside")) },
		&ra.rejected:  func(r *rig) (Call, error) { return r.complete(key, Answer{Rejection: errFinal}) },
		&ra.refunded:  func(r *rig) (Call, error) { return r.refund(key) },
		&ra.amended:   func(r *rig) (Call, error) { return r.amendByForce(amended) },
	} {
		racers.Go(func() {
			time.Sleep(ra.someTime())
			var err error
			if *told, err = operation([]*rig{front, back}[ra.roll(2)]); err != nil && status.Code(err) != codes.FailedPrecondition {
				back.t.Errorf("call %s: %v", key, err)
			}
		})
	}
	racers.Wait()
}

// check holds the call's end and its events to what each operation was told.
func (ra *race) check(t *testing.T, end Call, events []State) {
	ra.mu.Lock()
	defer ra.mu.Unlock()
	want := func(holds bool, promise string) {
		if !holds {
			t.Errorf("%s, but the events are %v and the ticket is {%v}", promise, events, end.Ticket)
		}
	}
	want(slices.Equal(events, []State{end.State}) || slices.Equal(events, []State{Exhausted, end.State}), "a call has one outcome, unless it failed first")
	want((ra.confirmed.Ticket != nil) == (resultOf(end.Ticket) == "from outside"), "a receipt is stored if and only if it was accepted")
	want(ra.rejected.Ticket == nil || ra.rejected.State == end.State && end.State != Succeeded, "an accepted rejection holds")
	switch ra.refunded.State {
	case Running:
		want(end.State == Cancelled || end.State == Succeeded, "only a success overtakes a cancel")
	case Cancelled:
		want(end.State == Cancelled, "a cancel holds")
	default:
		want(end.State == Succeeded || end.State == Rejected, "only an answer makes a forced cancel fail")
	}
	want(ra.refunded.Ticket == nil || ra.refunded.Ticket.GetAttemptCount() == end.Ticket.GetAttemptCount(), "no attempt starts after a cancel")
	want((ra.amended.Ticket != nil) == (end.Amendments == 1), "an amendment is stored if and only if it was accepted")
	for number, name := range ra.names {
		later := ra.amended.Ticket != nil && number > int(ra.amended.Ticket.GetAttemptCount())
		want((name == "amended") == later, "the attempts after an amendment, and only those, have its request")
	}
	for _, attempt := range end.Ticket.GetAttempts() {
		want(!attempt.GetStartTime().AsTime().After(ra.job.GetExpireTime().AsTime()), "no attempt starts after the expiry")
		want(attempt.GetEndTime() != nil, "every attempt ends")
	}
}

func TestRacingOperationsEndInOneOutcome(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		const waves, callsPerWave = 15, 10
		races := make([]*race, waves*callsPerWave)
		for i := range races {
			races[i] = &race{job: distinctKeys(i), dice: rand.New(rand.NewPCG(1, uint64(i))), names: map[int]string{}}
		}
		config := Config{Store: store, MaxAttempts: 4, RetryMin: time.Millisecond, RetryMax: time.Millisecond, CallbackTimeout: time.Hour}
		handlers := handledBy(func(ctx context.Context, job *jobsv1.Job) error {
			i, _ := strconv.Atoi(job.GetKey())
			return races[i].handle(ctx, job)
		})
		back := start(t, config, handlers)
		front := back
		if isPostgres(store) {
			front = start(t, config, handlers)
		}
		for wave := range slices.Chunk(races, callsPerWave) {
			var calls sync.WaitGroup
			for _, ra := range wave {
				calls.Go(func() { ra.run(front, back) })
			}
			calls.Wait()
		}
		back.eventually("every call has ended", func() bool { return len(back.list(&listRequest{State: running})) == 0 })

		feed, _ := front.feed("")
		events, ends := map[string][]State{}, map[State]int{}
		for _, event := range feed {
			key := event.Call.Ticket.GetKey()
			events[key] = append(events[key], event.State)
		}
		for _, ra := range races {
			end := back.find(ra.job.GetKey())
			ra.check(t, end, events[ra.job.GetKey()])
			ends[end.State]++
		}
		t.Log("outcomes:", ends)
	})
}
