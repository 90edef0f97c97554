package call

import (
	"cmp"
	"errors"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/anypb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

const (
	noon     Time = 1 << 50
	identity      = "store"
)

func receipt(text string) End { return End{Next: Succeeded, Result: &anypb.Any{Value: []byte(text)}} }

func rejection(reason string) End {
	return End{Next: Rejected, Failure: &activev1.Failure{Message: reason}}
}

// after returns a once call that has been through the steps, with a round trip through its stored form after each.
func after(steps string) *Call {
	c := (&Call{Method: "/shop/Order", Keyed: true, Key: "7", Once: true}).Accepted(&Sequence{}, noon)
	attempt := func(end End) *Call { return c.Started(Claimant{}, 1, noon).Ended(end, noon) }
	failure := &activev1.Failure{Message: "down"}
	for step := range strings.FieldsSeq(steps) {
		switch step, text, _ := strings.Cut(step, ":"); step {
		case "old": // It was stored before schema 3.
			c.Round, c.rejections = 0, nil
		case "start":
			c = c.Started(Claimant{}, 1, noon)
		case "refused":
			c = attempt(End{Next: Retrying, Failure: failure, Unsent: true})
		case "fail":
			c = attempt(End{Next: Retrying, Failure: failure})
		case "exhaust":
			c = attempt(End{Next: Exhausted, Failure: failure})
		case "defer":
			c = attempt(End{Next: Awaiting})
		case "confirm":
			c = attempt(receipt(text))
		case "reject":
			c = attempt(rejection(text))
		case "cancel":
			c = c.Cancelled(text, noon)
		case "overruled": // Its attempt is rejected after it was asked to stop.
			c = c.Started(Claimant{}, 1, noon).Cancelled("", noon).Ended(rejection(text), noon)
		case "late": // A rejection comes after the cancel. It names its work unless the step says otherwise.
			c, _ = LateAnswer{Answer{End: rejection("a"), Work: Work{ID: cmp.Or(text, c.WorkID(identity)), Identity: identity}}, "no"}.Apply(c, noon)
		case "amend":
			c = c.Amended(c, nil)
		case "retry":
			c = c.Retried(noon)
		case "expire":
			c.Expire = noon - 1
			c = c.AsOf(noon)
		case "erase":
			c = c.ErasedTo(Remains{})
		default:
			c = afterStep(c, step, text)
		}
		c.Detail = DecodeDetail(c.Encode())
	}
	return c
}

var stateNames = map[State]string{
	Queued: "queued", Running: "running", Retrying: "retrying", Awaiting: "awaiting", Held: "held",
	Succeeded: "succeeded", Rejected: "rejected", Exhausted: "exhausted", Cancelled: "cancelled",
}

// A rule says what a transition makes of the call that has been through some steps: a
// state, "unchanged", or the reason of the refusal followed by what would lift it.
type rule struct {
	steps      string
	transition Transition
	want       string
}

func check(t *testing.T, rules []rule) {
	t.Helper()
	for i, rule := range rules {
		c := after(rule.steps)
		next, err := rule.transition(c, noon)
		got := "unchanged"
		if refusal, ok := errors.AsType[*Refusal](err); ok {
			got = strings.TrimSpace(refusal.Reason + " " + string(refusal.Override))
		} else if errors.Is(err, ErrErased) {
			got = "ERASED"
		} else if next != c {
			got = stateNames[next.State]
		}
		if got != rule.want {
			t.Errorf("rule %d, after %q: got %s, want %s", i, rule.steps, got, rule.want)
		}
	}
}

func TestWhatMayBeCancelled(t *testing.T) {
	plain, forced := Cancel{}.Apply, Cancel{Force: true}.Apply
	check(t, []rule{
		{"", plain, "cancelled"},
		{"cancel", plain, "unchanged"},
		{"refused refused", plain, "cancelled"},
		{"refused start", plain, "ALREADY_STARTED force"},
		{"fail refused", plain, "ALREADY_STARTED force"},
		{"refused fail", plain, "ALREADY_STARTED force"},
		{"defer", plain, "ALREADY_STARTED force"},
		{"confirm", plain, "ALREADY_STARTED"},
		{"start", forced, "running"},
		{"defer", forced, "cancelled"},
		{"exhaust", forced, "cancelled"},
		{"confirm", forced, "ALREADY_ANSWERED"},
		{"reject", forced, "ALREADY_ANSWERED"},
	})
}

func TestWhatMayBeAmended(t *testing.T) {
	plain, forced := Amend{To: &Call{}}.Apply, Amend{To: &Call{}, Force: true}.Apply
	check(t, []rule{
		{"", plain, "queued"},
		{"refused", plain, "retrying"},
		{"cancel", plain, "cancelled"},
		{"fail", plain, "ALREADY_STARTED force"},
		{"fail", forced, "retrying"},
		{"reject", forced, "rejected"},
		{"start", forced, "ALREADY_STARTED"},
		{"defer", forced, "ALREADY_STARTED"},
		{"confirm", forced, "ALREADY_ANSWERED"},
		{"cancel erase", forced, "ERASED"},
		{"amend", Amend{To: &Call{}, Amendments: new(int32(1))}.Apply, "queued"},
		{"amend", Amend{To: &Call{}, Amendments: new(int32(0))}.Apply, "AMENDED"},
	})
}

func TestWhatMayBeAnswered(t *testing.T) {
	first, second := Work{ID: after("").WorkID(identity), Identity: identity}, Work{ID: after("reject retry").WorkID(identity), Identity: identity}
	yes, no := Answer{End: receipt("a")}.Apply, Answer{End: rejection("a")}.Apply
	check(t, []rule{
		{"", yes, "NOT_STARTED"},
		{"start", yes, "succeeded"},
		{"defer", no, "rejected"},
		{"fail", yes, "succeeded"},
		{"exhaust", yes, "succeeded"},
		{"confirm:a", yes, "unchanged"},
		{"reject:a", no, "unchanged"},
		{"confirm:b", yes, "ALREADY_ANSWERED"},
		{"confirm:a", no, "ALREADY_ANSWERED"},
		{"defer cancel", yes, "CANCELLED"},
		{"confirm:a erase", yes, "ERASED"},

		{"defer", Answer{End: receipt("a"), Work: first}.Apply, "succeeded"},
		{"reject:a retry defer", Answer{End: rejection("a"), Work: first}.Apply, "OTHER_WORK"},
		{"reject:a retry defer", Answer{End: receipt("a"), Work: first}.Apply, "OTHER_WORK"},
		{"reject:a retry defer", Answer{End: rejection("a"), Work: second}.Apply, "rejected"},
		{"reject:a retry", no, "OTHER_WORK"},
		{"reject:a retry defer", no, "OTHER_WORK"},
		{"reject:a retry reject:b retry defer", no, "OTHER_WORK"},
		{"overruled:a retry defer", no, "OTHER_WORK"},
		{"defer cancel late retry defer", no, "OTHER_WORK"},
		{"reject:a retry old defer", no, "OTHER_WORK"},
		{"reject:b retry old defer", no, "rejected"},
		{"reject:b retry", no, "OTHER_WORK"},
		{"reject:b retry defer", no, "rejected"},
		{"reject:a retry defer", yes, "succeeded"},
		{"confirm:a retry defer", yes, "succeeded"}, // It is the same work, sent again.

		{"amend defer", yes, "succeeded"},
		{"refused amend defer", yes, "succeeded"},
		{"fail amend", yes, "AMENDED"},
		{"fail amend defer", yes, "AMENDED"},
		{"fail amend defer", Answer{End: receipt("a"), Work: first}.Apply, "AMENDED"},
		{"fail amend defer", Answer{End: receipt("a"), Amendments: new(int32(0))}.Apply, "AMENDED"},
		{"fail amend defer", Answer{End: receipt("a"), Amendments: new(int32(1))}.Apply, "succeeded"},
		{"reject:b amend retry defer", yes, "succeeded"},
	})
}

func TestWhatMayBeHeardFrom(t *testing.T) {
	first := Heartbeat{Work: Work{ID: after("").WorkID(identity), Identity: identity}}.Apply
	check(t, []rule{
		{"start", first, "running"},
		{"defer", Heartbeat{}.Apply, "awaiting"},
		{"fail", first, "NOT_RUNNING"},
		{"reject retry defer", first, "OTHER_WORK"},
	})
}

func TestWhatMayBeRetried(t *testing.T) {
	plain, forced, resend := Retry{}.Apply, Retry{Force: true}.Apply, Retry{Resend: true}.Apply
	check(t, []rule{
		{"", forced, "NOT_RETRYABLE"},
		{"start", resend, "NOT_RETRYABLE"},
		{"defer", forced, "NOT_RETRYABLE resend"},
		{"defer", resend, "queued"},
		{"defer expire", resend, "NOT_RETRYABLE"},
		{"fail", plain, "retrying"},
		{"exhaust", plain, "queued"},
		{"reject", resend, "NOT_RETRYABLE force"},
		{"reject", forced, "queued"},
		{"cancel", plain, "NOT_RETRYABLE force"},
		{"cancel", forced, "queued"},
		{"confirm", forced, "NOT_RETRYABLE resend"},
		{"confirm", resend, "queued"},
		{"confirm expire", resend, "NOT_RETRYABLE"},
		{"fail expire", forced, "EXPIRED"},
		{"cancel erase", forced, "ERASED"},
		{"cancel erase", Retry{Force: true, Delivery: true}.Apply, "queued"},
	})
}

func TestAResendOfAnAwaitedCallIsTheSameWorkAndCostsNoAttempt(t *testing.T) {
	awaiting := after("defer")
	c, err := Retry{Resend: true}.Apply(awaiting, noon)
	if err != nil || c.WorkID(identity) != awaiting.WorkID(identity) || c.Spent != 0 || !c.Sent() || c.Due > noon {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestExpiryCancelsOnlyWhatWasNeverSent(t *testing.T) {
	for steps, want := range map[string]State{"": Cancelled, "refused": Cancelled, "refused fail": Exhausted, "defer": Awaiting} {
		if got := after(steps + " expire").State; got != want {
			t.Errorf("after %q: the state is %s, want %s", steps, stateNames[got], stateNames[want])
		}
	}
}

func TestAWorkIDChangesOnlyAfterARejection(t *testing.T) {
	id := func(steps string) string { return after(steps).WorkID(identity) }
	for _, steps := range []string{"", "fail amend", "exhaust retry", "cancel retry", "defer cancel late:other retry", "confirm retry", "reject", "confirm erase"} {
		if id(steps) != id("") { // Each has a ticket of its own, as after a restore.
			t.Errorf("after %q the call has another work id", steps)
		}
	}
	otherKey := after("")
	otherKey.Key = "8"
	seen := map[string]bool{}
	for _, id := range []string{id(""), id("reject retry"), id("reject retry reject retry"), after("").WorkID("another store"), otherKey.WorkID(identity)} {
		if seen[id] {
			t.Errorf("%s names two pieces of work", id)
		}
		seen[id] = true
	}
	for _, steps := range []string{"overruled retry", "defer cancel late retry", "defer cancel late:other late retry", "reject retry exhaust retry"} {
		if id(steps) != id("reject retry") {
			t.Errorf("after %q the call is not at its second work id", steps)
		}
	}
	if old := after("old fail exhaust retry"); old.WorkID(identity) != old.ID || id("old reject retry") != id("reject retry") {
		t.Error("a call from before schema 3 does not have its ticket id as its first work id, and only its first")
	}
	// Backends store these for ever.
	if got, want := id(""), "vf168ryg9396sfchcf16y470m1k8ggrf"; got != want {
		t.Errorf("the work id is %s, and was %s", got, want)
	}
}

func TestEachEventKeepsItsReason(t *testing.T) {
	const story = "reject:sold-out retry exhaust cancel:refunded retry confirm retry reject:again"
	want := []string{"sold-out", "sold-out", "down", "refunded", "down", "", "down", "again"}
	var events []Event
	for steps, i := strings.Fields(story), 1; i <= len(steps); i++ {
		c := after(strings.Join(steps[:i], " "))
		events = append(events, c.Event())
		stored, err := DecodeEvents(EncodeEvents(events))
		if err != nil {
			t.Fatal(err)
		}
		for j, event := range stored {
			if got := c.ReasonAt(event); got != want[j] {
				t.Errorf("after %v, event %d has the reason %q, want %q", steps[:i], j, got, want[j])
			}
			if got := after(story + " erase").ReasonAt(event); got != "" {
				t.Errorf("event %d has kept the reason %q through an erasure", j, got)
			}
		}
	}
}

func TestACallThatIsReopenedWithoutEndStaysSmall(t *testing.T) {
	story := func(times int) *Call {
		return after("reject:first" + strings.Repeat(" retry reject:"+strings.Repeat("x", 1000), times))
	}
	if c := story(500); c.Size() > story(50).Size()+100 || c.Size() < len(c.Encode()) || c.ReasonAt(after("reject").Event()) != "" {
		t.Errorf("it has a size of %d, and takes %d bytes", c.Size(), len(c.Encode()))
	}
}
