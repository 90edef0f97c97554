package active

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

func TestEveryFinalStateAndReopeningIsOneEvent(t *testing.T) {
	acrossReplicas(t, withCallbacks, func(t *testing.T, front, back *rig) {
		back.end(back.nextIs(front.run("not once")), nil, succeeded)
		h := back.started("k")
		back.exhaust(h)
		front.must(front.refund("k"))
		front.must(front.refund("k"))
		front.must(front.amendByForce(&jobsv1.Job{Key: "k", Name: "new"}))
		front.retry(h.TicketID)
		back.end(back.nextIs(h.TicketID), errFinal, failed)
		front.retry(h.TicketID)
		back.deferAnswer(back.nextIs(h.TicketID))
		front.must(front.beat("k", "packing"))
		front.must(front.complete("k", receipt("parcel")))
		done := back.must(back.complete("k", receipt("parcel")))
		front.expire("late")

		events, end := back.feed("")
		wantEvents(t, events, "k:Exhausted k:Cancelled k:Queued k:Rejected k:Queued k:Succeeded late:Cancelled")
		wantEqual(t, "the first event's call, as it stands", resultOf(events[0].Call.Ticket), "parcel")
		wantEqual(t, "time", events[5].Time.UTC(), done.Ticket.GetFinishTime().AsTime())
		front.wantFeed(events[4].Cursor, "k:Succeeded late:Cancelled")
		front.wantFeed(end, "")

		_, err := front.tickets.RetryTicket(front.ctx, &activev1.RetryTicketRequest{Id: h.TicketID, Resend: true})
		front.check(err)
		front.wantFeed(end, "k:Queued")
	})
}

// One commit's events share an entry of the feed, so a page can end inside one.
func TestAReaderThatChangesReplicasSeesEachEventOnce(t *testing.T) {
	acrossReplicas(t, Config{}, func(t *testing.T, front, back *rig) {
		const calls = 200
		replicas, submitted := []*rig{front, back}, make(chan error, calls)
		for i := range calls {
			go func() {
				_, err := replicas[i%2].jobs.RunOnce(front.ctx, distinctKeys(i))
				submitted <- err
			}()
		}
		seen, cursor := map[string]bool{}, ""
		for turn := 0; len(seen) < calls; turn++ {
			page := eventPage{cursor: cursor, size: int32(1 + turn%13), wait: time.Second}
			var events []Event
			if events, cursor = replicas[turn%2].events(page); len(events) > int(page.size) {
				t.Fatalf("%d events in a page of %d", len(events), page.size)
			}
			for _, event := range events {
				wantEqual(t, "seen before: "+describeEvent(event), seen[describeEvent(event)], false)
				seen[describeEvent(event)] = true
			}
		}
		for range calls {
			front.check(<-submitted)
		}
		front.wantFeed(cursor, "")
	}, handledBy(succeedAtOnce))
}

func TestPagesOfLargeCallsAreShortAndMissNothing(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store})
		for key := range strings.FieldsSeq("a b c d e") {
			r.once(&jobsv1.Job{Key: key, Name: strings.Repeat("x", 400<<10), ExpireTime: in(-time.Hour)})
		}
		r.endOfFeed()
		first, next := r.events(eventPage{})
		wantEvents(t, first, "a:Cancelled b:Cancelled c:Cancelled")
		r.wantFeed(next, "d:Cancelled e:Cancelled")
	})
}

func TestAWaitingReaderGetsAnEventWithinHalfASecond(t *testing.T) {
	onFakeTime(t, Config{}, func(t *testing.T, r *rig) {
		r.expire("before")
		began := time.Now()
		none, cursor := r.events(eventPage{cursor: "now", wait: 3 * time.Second})
		wantEvents(t, none, "")
		wantEqual(t, "the wait for nothing", time.Since(began), 3*time.Second)

		for i := range 5 {
			key, delay := strconv.Itoa(i), time.Duration(i)*70*time.Millisecond
			time.AfterFunc(delay, func() { r.expire(key) })
			var events []Event
			events, cursor = r.events(eventPage{cursor: cursor, wait: 10 * time.Second})
			wantEvents(t, events, key+":Cancelled")
			if late := time.Since(events[0].Time); late > time.Second/2 {
				t.Errorf("the event came after %v", late)
			}
		}
	})
}

func TestACursorOutlastsACrashAndACopy(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store})
		r.expire("read")
		cursor := r.wantFeed("", "read:Cancelled")
		r.expire("a")
		r.crash()
		r = r.restart()
		r.wantFeed(cursor, "a:Cancelled")
		r.expire("b") // On PostgreSQL, the stop most likely comes before this is published.
		r.stop()

		want, from := "a:Cancelled b:Cancelled", store
		for i, to := range []string{sqliteFile(t), emptyLike(t, store)} {
			r.check(Copy(r.ctx, from, to, nil))
			copied := start(t, Config{Store: to})
			copied.expire(strconv.Itoa(i))
			want, from = want+" "+strconv.Itoa(i)+":Cancelled", to
			copied.wantFeed(cursor, want)
			copied.stop()
		}
	})
}

// emptyLike returns an empty store of the same kind as another.
func emptyLike(t *testing.T, store string) string {
	if isPostgres(store) {
		return emptyStores["postgres"](t)
	}
	return sqliteFile(t)
}

func (r *rig) refusalOf(cursor string) error {
	_, _, err := r.runtime.Events(r.ctx, onceMethod, eventPage{cursor: cursor})
	return err
}

func TestACursorThatARestoreHasUndoneIsRefused(t *testing.T) {
	t.Parallel()
	r, backup := start(t, Config{Store: sqliteFile(t)}), filepath.Join(t.TempDir(), "backup.db")
	r.expire("kept")
	kept := r.endOfFeed()
	r.check(Backup(r.ctx, r.config.Store, backup))
	r.expire("undone")
	undone := r.endOfFeed()

	restored := start(t, Config{Store: backup})
	wantError(t, restored.refusalOf(undone), codes.OutOfRange, "CURSOR_UNKNOWN")
	restored.expire("a", "b") // The feed now has other events in the same places.
	wantError(t, restored.refusalOf(undone), codes.OutOfRange, "CURSOR_UNKNOWN")
	restored.wantFeed(kept, "a:Cancelled b:Cancelled")
}

func TestACursorExpiresOnlyIfEventsAfterItHave(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		r := start(t, Config{Store: store})
		r.expire("a")
		behind := r.endOfFeed()
		r.expire("b", "c")
		current := r.endOfFeed()
		r.stop()

		r = start(t, Config{Store: store, EventRetention: time.Millisecond})
		r.eventually("the events are deleted", func() bool { return r.refusalOf(behind) != nil })
		wantError(t, r.refusalOf(behind), codes.OutOfRange, "CURSOR_EXPIRED")
		r.stop()

		r = start(t, Config{Store: store})
		r.expire("d")
		r.wantFeed(current, "d:Cancelled")
		r.wantFeed("", "d:Cancelled")
	})
}

func TestBadRequestsForEventsNameTheirField(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Store: sqliteFile(t)})
	good := r.endOfFeed()
	for page, field := range map[eventPage]string{
		{cursor: "17"}: "cursor", {cursor: "NOW"}: "cursor", {cursor: good + " "}: "cursor", {cursor: "e0-0-0"}: "cursor",
		{size: -1}: "page_size", {wait: -time.Second}: "wait",
	} {
		_, _, err := r.runtime.Events(r.ctx, onceMethod, page)
		wantBadField(t, err, field)
	}
	for _, err := range r.runtime.Follow(r.ctx, onceMethod, "now") {
		wantBadField(t, err, "cursor")
	}
	wantError(t, start(t, Config{Store: sqliteFile(t)}).refusalOf(good), codes.OutOfRange, "CURSOR_UNKNOWN")
}

// follow passes on what Follow yields only as fast as the test takes it.
func (r *rig) follow(cursor string) (<-chan Event, <-chan error) {
	events, ended := make(chan Event), make(chan error, 1)
	go func() {
		for event, err := range r.runtime.Follow(r.ctx, onceMethod, cursor) {
			if err != nil {
				ended <- err
				return
			}
			select {
			case events <- event:
			case <-r.ctx.Done():
				return
			}
		}
	}()
	return events, ended
}

func TestSlowFollowersHoldUpNobodyAndMissNothing(t *testing.T) {
	acrossReplicas(t, Config{}, func(t *testing.T, front, back *rig) {
		front.endOfFeed()               // The rig's store is not upgraded yet, and its feed begins when it is.
		slow := make([]<-chan Event, 8) // More than may read the store at once.
		for i := range slow {
			slow[i], _ = front.follow("")
		}
		quick, ended := front.follow("")
		keys := strings.Fields("a b c")
		for _, key := range keys {
			back.end(back.started(key), nil, succeeded)
			wantEqual(t, "event", describeEvent(receive(front, quick, "an event")), key+":Succeeded")
		}
		for _, events := range slow {
			for _, key := range keys {
				wantEqual(t, "event", describeEvent(receive(front, events, "an event")), key+":Succeeded")
			}
		}
		front.shutDown()
		wantError(t, receive(front, ended, "the end of the feed"), codes.Unavailable, "SHUTTING_DOWN")
	})
}
