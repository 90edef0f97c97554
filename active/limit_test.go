package active

import (
	"context"
	"math"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/testenv"
)

const limited = jobsv1.JobService_Run_FullMethodName

var eachOwner = &activev1.Limit_EachGroup{EachGroup: true}

func owner(name string) *activev1.Limit_Group { return &activev1.Limit_Group{Group: name} }

func (r *rig) setLimit(l *activev1.Limit) *activev1.Pool {
	r.t.Helper()
	pool, err := r.changeLimit(l, "*")
	r.check(err)
	return pool
}

func (r *rig) changeLimit(l *activev1.Limit, paths ...string) (*activev1.Pool, error) {
	return r.pool.SetLimit(r.ctx, &activev1.SetLimitRequest{Limit: l, UpdateMask: &fieldmaskpb.FieldMask{Paths: paths}})
}

func TestAChangeOfALimitKeepsWhatItDoesNotName(t *testing.T) {
	acrossReplicas(t, Config{}, func(t *testing.T, front, back *rig) {
		front.setLimit(&activev1.Limit{Method: limited, Scope: owner("big"), Paused: true})
		_, err := back.changeLimit(&activev1.Limit{Method: limited, Scope: owner("big"), MaxRunning: 2})
		wantError(t, err, codes.FailedPrecondition, "PAUSED")
		_, err = back.changeLimit(&activev1.Limit{Method: limited, Scope: owner("big")}, "group")
		wantError(t, err, codes.InvalidArgument, "INVALID_FIELD")

		for round := range int32(10) {
			var editors sync.WaitGroup
			for path, r := range map[string]*rig{"max_running": front, "maxUnfinished": back} {
				editors.Go(func() {
					if _, err := r.changeLimit(&activev1.Limit{Method: limited, Scope: owner("big"), MaxRunning: round, MaxUnfinished: int64(round)}, path); err != nil {
						t.Error(err)
					}
				})
			}
			editors.Wait()
			want := &activev1.Limit{Method: limited, Scope: owner("big"), Paused: true, MaxRunning: round, MaxUnfinished: int64(round)}
			if got := front.describe().GetLimits(); len(got) != 1 || !proto.Equal(got[0], want) {
				t.Fatalf("the limits are %v, want %v", got, want)
			}
		}
	})
}

func (r *rig) runFor(owner, key string) string {
	r.t.Helper()
	return submit(r, r.jobs.Run, &jobsv1.Job{Key: key, Owner: owner})
}

func TestAnotherOwnersCallGoesAheadOfAnImport(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store, Workers: 1})
		var imported []string
		for i := range 6 {
			imported = append(imported, r.runFor("big", strconv.Itoa(i)))
		}
		first := r.nextIs(imported[0])
		small := r.runFor("small", "checkout")
		first.succeed("")
		for _, id := range append([]string{imported[1], small}, imported[2:]...) {
			r.nextIs(id).succeed("")
		}
	})
}

func TestAPausedOwnerWaitsAcrossARestartAndACopy(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store})
		wantEqual(t, "limits", len(r.setLimit(&activev1.Limit{Method: limited, Scope: owner("big"), Paused: true}).GetLimits()), 1)
		held := r.runFor("big", "held")
		r.stop()
		copied := sqliteFile(t)
		r.check(Copy(r.ctx, store, copied, nil))

		for _, r := range []*rig{r.restart(), start(t, Config{Store: copied})} {
			r.nextIs(r.runFor("small", "free")).succeed("")
			wantEqual(t, "waiting for", r.get(held).GetWaitingFor(), activev1.Wait_WAIT_PAUSE)
			wantEqual(t, "limits", len(r.setLimit(&activev1.Limit{Method: limited, Scope: owner("big")}).GetLimits()), 0)
			wantEqual(t, "attempt", r.nextIs(held).Number, 1)
		}
	})
}

func TestReplicasNeverPassMaxRunning(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	now, most := map[string]int{}, map[string]int{}
	count := func(n int, names ...string) {
		mu.Lock()
		defer mu.Unlock()
		for _, name := range names {
			now[name] += n
			most[name] = max(most[name], now[name])
		}
	}
	handle := handledBy(func(_ context.Context, job *jobsv1.Job) error {
		count(1, "all", job.GetOwner())
		defer count(-1, "all", job.GetOwner())
		time.Sleep(5 * time.Millisecond) // This is the handler's work, for others to overlap with.
		return nil
	})
	url := testenv.Postgres(t)
	replicas := []*rig{start(t, Config{Store: url}, handle), start(t, Config{Store: url}, handle), start(t, Config{Store: url}, handle)}
	replicas[0].setLimit(&activev1.Limit{Method: limited, MaxRunning: 5})
	replicas[1].setLimit(&activev1.Limit{Method: limited, Scope: eachOwner, MaxRunning: 2})
	var callers sync.WaitGroup
	for n, r := range replicas {
		callers.Go(func() {
			r.flood(50, func(i int) *jobsv1.Job { return &jobsv1.Job{Key: strconv.Itoa(100*n + i), Owner: strconv.Itoa(i % 3)} })
		})
	}
	callers.Wait()
	replicas[2].eventually("all have run", func() bool {
		pool := replicas[2].describe()
		return pool.GetQueued()+pool.GetRunning() == 0
	})
	mu.Lock()
	defer mu.Unlock()
	if most["all"] > 5 || most["all"] < 2 || max(most["0"], most["1"], most["2"]) > 2 {
		t.Errorf("the most that ran at one time: %v", most)
	}
}

func TestARateHoldsEvenly(t *testing.T) {
	t.Parallel()
	for _, perSecond := range []float64{0.5, 20, 300} {
		synctest.Test(t, func(t *testing.T) {
			var started atomic.Int64
			r := start(t, Config{Store: sqliteFile(t)}, inMemory, handledBy(func(context.Context, *jobsv1.Job) error {
				started.Add(1)
				return nil
			}))
			r.setLimit(&activev1.Limit{Method: limited, MaxPerSecond: perSecond})
			time.Sleep(10 * time.Second) // Idle time is not saved up.
			r.flood(int(perSecond*5), distinctKeys)
			last := r.run("last")
			for tenths := 1.0; tenths <= 40; tenths++ {
				time.Sleep(100 * time.Millisecond)
				synctest.Wait()
				if want := perSecond * tenths / 10; math.Abs(float64(started.Load())-want) > 1+perSecond/19 {
					t.Fatalf("at %v a second, %d calls have started after %v s", perSecond, started.Load(), tenths/10)
				}
				if tenths == 1 {
					wantEqual(t, "waiting for", r.get(last).GetWaitingFor(), activev1.Wait_WAIT_LIMIT)
				}
			}
		})
	}
}

// On PostgreSQL time passes between the reading of a rate and the plan, in which a start can come free.
func TestOwnersTakeTurnsUnderARate(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		const owners, laps = 20, 3
		started := make(chan string, owners*laps)
		r := start(t, Config{Store: store}, handledBy(func(_ context.Context, job *jobsv1.Job) error {
			select {
			case started <- job.GetOwner():
			default:
			}
			return nil
		}))
		r.setLimit(&activev1.Limit{Method: limited, MaxPerSecond: 30})
		r.pause()
		r.flood(owners*(laps+1), func(i int) *jobsv1.Job { return &jobsv1.Job{Key: strconv.Itoa(i), Owner: strconv.Itoa(i % owners)} })
		r.resume()
		for i := 0; len(started) < cap(started); i++ {
			r.runFor("9", "late"+strconv.Itoa(i))
		}
		turns := map[string]int{}
		for range cap(started) {
			turns[<-started]++
		}
		for i := range owners {
			if n := turns[strconv.Itoa(i)]; n < laps-1 || n > laps+1 {
				t.Fatalf("the owners' turns in %d laps: %v", laps, turns)
			}
		}
	})
}

func TestAFullOwnerIsRefusedUntilACallFinishes(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store, Workers: 1})
		r.setLimit(&activev1.Limit{Method: limited, Scope: eachOwner, MaxUnfinished: 2})
		h := r.nextIs(r.runFor("big", "1"))
		r.runFor("big", "2")
		_, err := r.jobs.Run(r.ctx, &jobsv1.Job{Key: "3", Owner: "big"})
		wantError(t, err, codes.ResourceExhausted, "QUEUE_FULL")
		wantMention(t, err.Error(), "this owner", "limit of 2")
		r.runFor("small", "4")
		h.succeed("")
		r.await(h.TicketID, succeeded)
		r.runFor("big", "3")
	})
}

func TestSetLimitNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Store: sqliteFile(t)})
	for _, test := range []struct {
		limit *activev1.Limit
		field string
	}{
		{nil, "limit"},
		{&activev1.Limit{Method: "Run", Paused: true}, "limit.method"},
		{&activev1.Limit{Method: limited, MaxRunning: -1}, "limit.max_running"},
		{&activev1.Limit{Method: limited, MaxUnfinished: -1}, "limit.max_unfinished"},
		{&activev1.Limit{Method: limited, MaxPerSecond: -1}, "limit.max_per_second"},
		{&activev1.Limit{Method: limited, MaxPerSecond: math.NaN()}, "limit.max_per_second"},
		{&activev1.Limit{Method: limited, MaxPerSecond: math.Inf(1)}, "limit.max_per_second"},
		{&activev1.Limit{Method: limited, Scope: eachOwner, MaxPerSecond: 1}, "limit.max_per_second"},
		{&activev1.Limit{Method: limited, Scope: owner("a\x00"), Paused: true}, "limit.group"},
		{&activev1.Limit{Method: limited, Scope: owner(strings.Repeat("a", 2000)), Paused: true}, "limit.group"},
	} {
		_, err := r.pool.SetLimit(r.ctx, &activev1.SetLimitRequest{Limit: test.limit})
		wantBadField(t, err, test.field)
	}
	wantEqual(t, "limits", len(r.describe().GetLimits()), 0)
}

func TestARestrictedCallerCannotChangeThePool(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Store: sqliteFile(t)})
	pool := &poolService{Runtime: r.runtime}
	_, err := pool.PausePool(Restrict(r.ctx), nil)
	wantError(t, err, codes.PermissionDenied, "ADMIN_ONLY")
	_, err = pool.SetLimit(Restrict(r.ctx), &activev1.SetLimitRequest{Limit: &activev1.Limit{Method: limited, Paused: true}})
	wantError(t, err, codes.PermissionDenied, "ADMIN_ONLY")
}
