//go:build integration

package failover

import (
	"encoding/base32"
	"encoding/binary"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv"
)

// clockFault is a store whose clock is about to step back.
type clockFault struct {
	store string
	// goAhead comes first, while a replica runs. It may do nothing.
	goAhead func()
	// stepBack kills a replica, steps the clock back, and returns a replica that
	// carries on. That one has accepted the order, before the step.
	stepBack func(doomed *replica, order int64, flags ...string) *replica
}

// onEachClockFault runs a test on either store, for either way to get times that lie ahead.
func onEachClockFault(t *testing.T, test func(*testing.T, clockFault)) {
	t.Parallel()
	for name, newFault := range map[string]func(*testing.T) clockFault{
		"postgres steps back an hour": func(t *testing.T) clockFault { return postgresClock(t, 0, -time.Hour) },
		"postgres was a day ahead":    func(t *testing.T) clockFault { return postgresClock(t, 24*time.Hour, 0) },
		"sqlite steps back an hour":   func(t *testing.T) clockFault { return sqliteClock(t, time.Hour) },
		"sqlite was a day ahead":      func(t *testing.T) clockFault { return sqliteClock(t, 24*time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newFault(t))
		})
	}
}

// --retry-max stays at its 15 minutes, so it is not what ends the wait of these orders.
func TestQueuedOrdersAndThoseOfADeadReplicaRunAfterTheClockStepsBack(t *testing.T) {
	onEachClockFault(t, func(t *testing.T, fault clockFault) {
		const (
			wasRunning = iota + 1
			queuedBefore
			queuedAfter
			queuedLast
		)
		shop := newShop(t)
		shop.hold(wasRunning)
		doomed := start(t, fault.store, shop.flag, "--lease=3s")
		fault.goAhead()
		doomed.place(smallOrder(wasRunning))
		shop.await(wasRunning)
		doomed.pause()
		r := fault.stepBack(doomed, queuedBefore, shop.flag)
		r.place(smallOrder(queuedAfter))

		wantAgeToGrow(t, r)
		r.resume()
		for name, id := range map[string]int64{"a dead replica's": wasRunning, "the earlier queued": queuedBefore, "the later queued": queuedAfter} {
			expect(t, name+" order is confirmed", func() bool { return r.ticket(id).GetState() == succeeded })
		}
		if !regexp.MustCompile(`level=WARN .*ahead of the clock`).MatchString(r.Log()) {
			t.Error("no warning says that the sequence is ahead of the clock")
		}

		// Now the oldest order is one that was accepted after the step.
		r.pause()
		r.place(smallOrder(queuedLast))
		wantAgeToGrow(t, r)
	})
}

func TestARetryWaitsNoLongerThanItsLongestPauseAfterTheClockStepsBack(t *testing.T) {
	onEachClockFault(t, func(t *testing.T, fault clockFault) {
		shop := newShop(t)
		flags := []string{shop.flag, "--retry-min=1s", "--retry-max=1s"}
		doomed := start(t, fault.store, flags...)
		fault.goAhead()
		// The pool is paused before the attempt fails, so the retry cannot come before the step.
		paused := make(chan struct{})
		shop.script([]int64{1}, func(w http.ResponseWriter, r *http.Request) {
			select {
			case <-paused:
			case <-r.Context().Done():
			}
			w.WriteHeader(http.StatusServiceUnavailable)
		})
		doomed.place(smallOrder(1))
		shop.await(1)
		doomed.pause()
		close(paused)
		doomed.awaitState(retrying, 1)

		r := fault.stepBack(doomed, 2, flags...)
		r.resume()
		r.awaitState(succeeded, 1)
	})
}

func wantAgeToGrow(t *testing.T, r *replica) {
	t.Helper()
	age := func() float64 {
		return r.metric("orderd_oldest_call_age_seconds", ordersv1.OrderService_Order_FullMethodName)
	}
	first := age()
	expect(t, "the age of the oldest order grows", func() bool { return age() > first+0.5 })
	if last := age(); last > (30 * time.Minute).Seconds() {
		t.Errorf("the oldest order is said to be %.0f s old, which counts the clock's step", last)
	}
}

// postgresClock goes from the true time to one offset from it, and then to another.
func postgresClock(t *testing.T, ahead, back time.Duration) clockFault {
	database, setClock := testenv.PostgresWithClock(t)
	return clockFault{database, func() { setClock(ahead) }, func(doomed *replica, order int64, flags ...string) *replica {
		survivor := start(t, database, append(flags, "--lease=3s")...)
		survivor.place(smallOrder(order))
		doomed.Kill()
		setClock(back)
		return survivor
	}}
}

// sqliteClock moves the times of a stopped store ahead, which is all that a step
// back amounts to. SQLite's clock is that of orderd, which no preloaded library can reach.
func sqliteClock(t *testing.T, step time.Duration) clockFault {
	path := newSQLitePath(t)
	return clockFault{path, func() {}, func(doomed *replica, order int64, flags ...string) *replica {
		doomed.place(smallOrder(order))
		doomed.Kill()
		shiftTimes(t, path, step)
		return start(t, path, flags...)
	}}
}

func shiftTimes(t *testing.T, path string, by time.Duration) {
	db := openStore(t, path)
	defer db.Close()
	// A sequence number is a time in microseconds followed by ten more bits.
	micros, seqs := by.Microseconds(), by.Microseconds()<<10
	noError(t, errorOf(db.Exec(`
		UPDATE calls SET seq = seq + ?1, due = iif(due > 0, due + ?2, 0), finished = iif(finished > 0, finished + ?2, 0)`, seqs, micros)))
	noError(t, errorOf(db.Exec(`UPDATE groups SET seq = seq + ?`, seqs)))
	noError(t, errorOf(db.Exec(`UPDATE settings SET grouped = grouped + ? WHERE grouped > 0`, seqs)))

	var ids string
	noError(t, db.QueryRow(`SELECT group_concat(id, ' ') FROM calls`).Scan(&ids))
	for id := range strings.FieldsSeq(ids) {
		var detail []byte
		noError(t, db.QueryRow(`SELECT detail FROM calls WHERE id = ?`, id).Scan(&detail))
		noError(t, errorOf(db.Exec(`UPDATE calls SET id = ?, detail = ? WHERE id = ?`, shiftID(t, id, seqs), shiftAttempts(t, detail, by), id)))
	}
}

// shiftID moves the sequence number with which a ticket id begins.
func shiftID(t *testing.T, id string, by int64) string {
	encoding := base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)
	raw, err := encoding.DecodeString(id)
	noError(t, err)
	binary.BigEndian.PutUint64(raw, binary.BigEndian.Uint64(raw)+uint64(by))
	return encoding.EncodeToString(raw)
}

// shiftAttempts moves the times in a call's stored detail, which is encoded like a Ticket.
func shiftAttempts(t *testing.T, detail []byte, by time.Duration) []byte {
	var ticket activev1.Ticket
	noError(t, proto.Unmarshal(detail, &ticket))
	for _, attempt := range ticket.GetAttempts() {
		for _, stamp := range []*timestamppb.Timestamp{attempt.GetStartTime(), attempt.GetEndTime()} {
			if stamp != nil {
				stamp.Seconds += int64(by.Seconds())
			}
		}
	}
	shifted, err := proto.Marshal(&ticket)
	noError(t, err)
	return shifted
}

func TestNothingIsDeletedAfterTheClockJumpsAhead(t *testing.T) {
	t.Parallel()
	for name, across := range map[string]func(r *replica, jump func()){
		"while a server runs": func(r *replica, jump func()) {
			jump()
			r.place(smallOrder(2))
		},
		"while none does": func(r *replica, jump func()) {
			r.Stop()
			jump()
			r.Restart()
		},
		"before a restart": func(r *replica, jump func()) {
			jump()
			r.place(smallOrder(2))
			r.awaitState(succeeded, 2)
			r.Stop()
			r.Restart()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			database, setClock := testenv.PostgresWithClock(t)
			r := start(t, database, "--no-backend", "--order-retention=2160h", "--audit-retention=2160h")
			r.pause()
			r.place(smallOrder(1))
			r.resume()
			lookup := insist(t, r.FindOrderDetails, &ordersv1.FindOrderDetailsRequest{OrderId: 1})
			insist(t, r.GetTicket, &activev1.GetTicketRequest{Id: lookup.GetId(), Wait: durationpb.New(patience)})
			event := insist(t, r.ListOrderEvents, &ordersv1.ListOrderEventsRequest{Wait: durationpb.New(patience)}).GetEvents()[0]

			across(r, func() { setClock(365 * 24 * time.Hour) })
			time.Sleep(3 * time.Second) // The jobs look once a second, and nothing tells of a pass that did nothing.
			if r.order(1).GetErased() {
				t.Error("the order was erased")
			}
			if _, err := r.GetTicket(t.Context(), &activev1.GetTicketRequest{Id: lookup.GetId()}); err != nil {
				t.Errorf("the lookup is gone: %v", err)
			}
			if left := insist(t, r.ListOrderEvents, nil).GetEvents(); len(left) == 0 || left[0].GetCursor() != event.GetCursor() {
				t.Error("the event was deleted")
			}
			if left := insist(t, activev1.NewAuditServiceClient(r.Conn()).ListAuditEntries, nil).GetEntries(); len(left) != 2 {
				t.Errorf("the audit trail has %v, want the pause and the resume", left)
			}
		})
	}
}
