package call

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/anypb"
)

// The steps of these routes are named a, b, c and so on, as are their backends.
const (
	shop     = "route:send,send,never "
	undoable = "route:send,send,send "
)

func routeOf(undos ...Undo) (route Route) {
	for i, undo := range undos {
		name := string(rune('a' + i))
		route = append(route, RouteStep{Name: name, Backend: name, Undo: undo})
	}
	return route
}

// workOf names a step's work as "b", and its undoing as "-b".
func workOf(c *Call, name string) Work {
	name, undo := strings.CutPrefix(name, "-")
	return Work{ID: c.stepWorkID(identity, int(name[0]-'a'), undo), Identity: identity}
}

// stepEdits are the changes in a story that may be refused.
var stepEdits = map[string]func(c *Call, text string) Transition{
	"withdraw": func(*Call, string) Transition { return Cancel{Reason: "withdrawn"}.Apply },
	"force":    func(*Call, string) Transition { return Cancel{Force: true}.Apply },
	"reopen":   func(*Call, string) Transition { return Retry{Force: true, Resend: true}.Apply },
	"items":    func(c *Call, _ string) Transition { return Amend{To: c, Force: true, Binding: "items"}.Apply },
	"beat":     func(c *Call, work string) Transition { return Heartbeat{Work: workOf(c, work)}.Apply },
	"yes":      func(c *Call, work string) Transition { return Answer{End: receipt(""), Work: workOf(c, work)}.Apply },
	"no":       func(c *Call, work string) Transition { return Answer{End: rejection(""), Work: workOf(c, work)}.Apply },
	"failure": func(c *Call, _ string) Transition {
		return AttemptEnd{Work{Attempt: c.Attempts}, func(*Call) End { return End{Next: Retrying} }}.Apply
	},
	"unnamed": func(*Call, string) Transition { return Answer{End: receipt("")}.Apply },
}

// afterStep has the words of a story that are for calls with steps.
func afterStep(c *Call, word, text string) *Call {
	switch word {
	case "route":
		var undos []Undo
		for undo := range strings.SplitSeq(text, ",") {
			undos = append(undos, map[string]Undo{"send": Send, "skip": Skip, "never": Never}[undo])
		}
		return c.Routed(routeOf(undos...))
	case "end": // The running attempt ends.
		return c.Ended(map[string]End{
			"yes": receipt(""), "no": rejection(""), "later": {Next: Awaiting}, "failed": {Next: Retrying},
			"unsent": {Next: Retrying, Unsent: true}, "exhausted": {Next: Exhausted}, "released": Released(),
		}[text], noon).AsOf(noon)
	case "fetch":
		return c.Fetched("till", time.Minute, time.Hour, noon)
	case "damage":
		c.Detail = DecodeDetail([]byte{0xff})
		return c.AsOf(noon)
	case "restore":
		return c.AfterRestore(noon.Add(time.Second))
	case "kept":
		answer := Answer{End: receipt(""), Work: workOf(c, text)}
		if answer.TooLate(c, nil) {
			c, _ = LateAnswer{answer, "late"}.Apply(c, noon)
		}
		return c
	}
	next, err := stepEdits[word](c, text)(c, noon)
	if err != nil {
		panic(fmt.Sprint(word, ": ", err))
	}
	return next.AsOf(noon)
}

// describe gives a call's state, its work while it has any, and a letter for each step:
// pending, Started, Done, Rejected, being undone and Undone.
func describe(c *Call) string {
	text := stateNames[c.State] + " "
	if c.AtUndo() {
		text += "-"
	}
	if !c.State.Final() || c.State == Exhausted {
		text += c.Backend + " "
	}
	for _, step := range c.Steps {
		text += string(".SDRuU"[step.State()])
	}
	return text
}

// outcome tells a story whose last word may be refused, or change nothing.
func outcome(story string) string {
	cut := strings.LastIndex(story, " ")
	word, text, _ := strings.Cut(story[cut+1:], ":")
	if stepEdits[word] == nil {
		return describe(after(story))
	}
	c := after(story[:cut])
	next, err := stepEdits[word](c, text)(c, noon)
	switch refusal, refused := errors.AsType[*Refusal](err); {
	case refused:
		return strings.TrimSpace(refusal.Reason + " " + string(refusal.Override))
	case err != nil:
		return err.Error()
	case next == c:
		return "unchanged"
	default:
		return describe(next.AsOf(noon))
	}
}

func TestTheCourseOfACallWithSteps(t *testing.T) {
	const two = "confirm confirm "
	for rule, stories := range map[string][][2]string{
		"a step succeeds": {
			{shop + "start", "running a S.."},
			{shop + "confirm", "queued b D.."},
			{shop + "defer yes:a", "queued b D.."},
			{shop + "fail yes:a", "queued b D.."},
			{shop + two + "confirm", "succeeded DDD"},
		},
		"a step is rejected": {
			{shop + "reject", "rejected R.."},
			{shop + two + "reject", "queued -b DuR"},
			{shop + two + "reject confirm", "queued -a uUR"},
			{shop + two + "reject " + two + "withdraw", "ALREADY_STARTED"},
			{shop + two + "fail reject confirm confirm", "rejected UUR"},
			{shop + "confirm defer no:b", "queued -a uR."},
			{shop + "confirm refused reject", "queued -a uR."},
			{shop + "confirm fail reject", "queued -b Du."},
			{shop + "confirm fail no:b", "queued -b Du."},
			{"route:send,skip,never " + two + "reject confirm", "rejected UUR"},
		},
		"a cancel or an expiry, with no never step sent": {
			{shop + "withdraw", "cancelled ..."},
			{shop + "expire", "cancelled ..."},
			{shop + "refused withdraw", "cancelled ..."},
			{shop + "confirm withdraw", "queued -a u.."},
			{shop + "confirm fail expire", "queued -b Du."},
			{shop + "confirm defer withdraw", "queued -b Du."},
			{shop + "confirm defer expire", "queued -b Du."},
			{shop + two + "refused withdraw confirm confirm", "cancelled UU."},
			{shop + "confirm withdraw confirm withdraw", "unchanged"},
			{shop + "confirm start withdraw", "running b DS."},
			{shop + "confirm start withdraw beat:b", "running b DS."},
			{shop + "confirm start withdraw end:yes", "queued -b Du."},
			{shop + "confirm start withdraw end:later", "queued -b Du."},
			{shop + "confirm start withdraw end:released", "queued -b Du."},
			{shop + "confirm start withdraw end:unsent", "queued -a u.."},
			{shop + "confirm start withdraw end:no confirm", "cancelled UR."},
			{shop + "confirm fetch withdraw", "held b DS."},
			{shop + "confirm fetch withdraw beat:b", "CANCELLED"},
			{shop + "confirm fetch withdraw failure", "queued -b Du."},
			{shop + "confirm fetch withdraw yes:b fetch beat:-b", "held -b Du."},
			{shop + "confirm fetch expire", "held b DS."},
			{shop + "confirm fetch expire yes:b", "queued -b Du."},
			{shop + "confirm start expire", "running b DS."},
			{shop + "confirm start expire end:yes", "queued -b Du."},
			{shop + "confirm start expire end:exhausted", "queued -b Du."},
			{undoable + two + "start withdraw end:yes", "queued -c DDu"},
			{undoable + two + "start expire end:yes", "succeeded DDD"},
			{"route:skip,never confirm withdraw", "cancelled U."},
		},
		"the same, after a never step was sent": {
			{shop + two + "fail expire", "exhausted c DDS"},
			{shop + two + "defer expire", "awaiting c DDS"},
			{shop + two + "fail expire yes:c", "succeeded DDD"},
			{shop + two + "start withdraw", "ALREADY_STARTED force"},
			{shop + two + "defer force", "queued -b DuS"},
			{shop + two + "start force end:yes", "succeeded DDD"},
			{shop + two + "defer force yes:c", "succeeded DDD"},
			{shop + two + "defer force refused yes:c", "succeeded DDD"},
			{shop + two + "defer force start yes:c", "running -b DuD"},
			{shop + two + "defer force yes:-b yes:c", "queued -a uUD"},
			{shop + two + "defer force fail yes:c confirm confirm", "cancelled UUD"},
			{shop + two + "defer force " + two + "yes:c", "CANCELLED"},
			{shop + two + "defer force " + two + "kept:c", "cancelled UUD"},
			{shop + two + "defer force " + two + "reopen reject kept:c", "rejected R.D"},
			{shop + two + "fetch force yes:c", "succeeded DDD"},
		},
		"a never step has succeeded": {
			{"route:send,never,skip " + two + "expire", "queued c DD."},
			{"route:send,never,skip " + two + "force", "ALREADY_STARTED"},
			{"route:send,never,skip " + two + "reject", "exhausted c DDR"},
			{"route:send,never,skip " + two + "expire reject reopen", "queued c DD."},
			{shop + two + "confirm reopen force", "ALREADY_STARTED"},
			{shop + two + "confirm reopen reject", "exhausted c DDR"},
			{shop + two + "confirm reopen reject reopen withdraw", "ALREADY_STARTED"},
		},
		"a step's attempts run out": {
			{shop + "confirm exhaust", "exhausted b DS."},
			{shop + "confirm exhaust reopen", "queued b DS."},
			{shop + "confirm exhaust yes:b", "queued c DD."},
			{shop + "confirm exhaust withdraw", "queued -b Du."},
			{shop + "confirm exhaust erase withdraw", ErrErased.Error()},
		},
		"the first undoing of an unforced cancel or an expiry is rejected": {
			{shop + two + "withdraw reject", "queued c DD."},
			{shop + two + "expire fail reject", "queued c DD."},
			{shop + two + "withdraw reject expire", "queued c DD."},
			{shop + "confirm defer withdraw defer no:-b", "queued b DS."},
			{shop + "confirm defer withdraw no:-b no:-b", "unchanged"},
			{shop + "confirm defer withdraw no:-b yes:-b", "OTHER_WORK"},
			{"route:send,skip,never " + two + "withdraw reject", "queued c DD."},
			{undoable + two + "defer withdraw yes:c reject", "succeeded DDD"},
			{shop + "confirm start withdraw end:no reject", "queued -a uR."},
		},
		"any other undoing fails or is rejected": {
			{shop + two + "force reject", "retrying -b Du."},
			{shop + two + "reject reject", "retrying -b DuR"},
			{shop + two + "reject exhaust", "retrying -b DuR"},
			{shop + two + "reject defer no:-b", "retrying -b DuR"},
			{shop + two + "reject start end:released", "queued -b DuR"},
			{shop + two + "withdraw confirm reject", "retrying -a uU."},
			{shop + two + "reject fail expire", "retrying -b DuR"},
			{shop + two + "reject reject yes:-b", "queued -a uUR"},
			{shop + two + "reject yes:-a", "OTHER_WORK"},
			{shop + two + "reject " + two + "yes:-a", "unchanged"},
			{shop + two + "reject confirm no:-b", "ALREADY_ANSWERED"},
		},
		"a step's answer comes while it is being undone": {
			{shop + "confirm defer withdraw start yes:b", "running -b Du."},
			{shop + "confirm defer withdraw yes:b yes:b", "unchanged"},
			{shop + "confirm defer withdraw yes:b reject", "queued c DD."},
			{shop + "confirm defer withdraw no:b", "queued -b Du."},
			{shop + "confirm defer withdraw defer beat:b", "CANCELLED"},
		},
		"a cancel comes during an undoing": {
			{shop + two + "reject withdraw", "unchanged"},
			{shop + two + "withdraw start force", "unchanged"},
			{shop + "start withdraw force", "unchanged"},
		},
		"it is reopened": {
			{shop + two + "reject " + two + "reopen", "queued a ..."},
			{shop + two + "defer force " + two + "reopen", "queued a ..S"},
			{shop + two + "defer force " + two + "kept:c reopen confirm confirm", "succeeded DDD"},
			{shop + two + "confirm reopen", "queued c DDS"},
			{shop + two + "confirm expire reopen", "queued c DDS"},
			{shop + "confirm expire confirm reopen", "EXPIRED"},
		},
		"its items are amended": {
			{shop + "refused items", "retrying a ..."},
			{shop + "fail items", "ALREADY_STARTED"},
			{shop + "confirm items", "ALREADY_STARTED"},
			{shop + "confirm reject items", "ALREADY_STARTED"},
			{"route:skip,send,never " + two + "fail reject confirm items", "rejected UUR"},
		},
		"the store was restored": {
			{shop + "restore withdraw", "ALREADY_STARTED force"},
			{shop + "restore expire", "exhausted a ..."},
			{shop + "restore force", "queued -b SuS"},
			{"route:send restore start withdraw end:unsent", "queued -a u"},
			{shop + "restore force route:never", "queued -b SuS"},
			{shop + "exhaust restore force", "queued -b SuS"},
			{undoable + "confirm restore expire", "queued -c DSu"},
			{shop + two + "defer force restore yes:c", "queued -b DuD"},
			{shop + "withdraw restore reopen restore withdraw", "cancelled ..."},
			{undoable + "confirm start withdraw restore end:failed", "queued -c DSu"},
		},
		"its stored detail is damaged": {
			{shop + "confirm damage", "exhausted b "},
			{shop + "confirm start damage", "exhausted b "},
			{shop + "confirm fetch damage", "exhausted b "},
			{shop + "confirm damage reopen", "DAMAGED"},
			{shop + "confirm damage force", "DAMAGED"},
			{shop + "confirm damage unnamed", "succeeded "},
			{shop + "confirm reject confirm damage reopen", "DAMAGED"},
			{shop + "damage", "exhausted a "},
			{shop + "damage reopen " + shop + "confirm", "queued b D.."},
		},
		"an answer names its work": {
			{shop + "defer unnamed", ErrWorkUnnamed.Error()},
			{"route:send defer unnamed", ErrWorkUnnamed.Error()},
			{"route:never defer unnamed", "succeeded D"},
			{shop + "confirm defer yes:a", "unchanged"},
			{shop + "confirm defer no:a", "ALREADY_ANSWERED"},
			{shop + "confirm yes:b", "NOT_STARTED"},
			{shop + "confirm defer beat:a", "OTHER_WORK"},
			{shop + "confirm amend defer yes:b", "queued c DD."},
			{shop + "confirm fail amend yes:b", "AMENDED"},
		},
	} {
		for _, story := range stories {
			if got := outcome(story[0]); got != story[1] {
				t.Errorf("%s: after %q got %q, want %q", rule, story[0], got, story[1])
			}
		}
	}
}

func TestEachStepAndUndoingHasItsOwnWorkID(t *testing.T) {
	const route = "route:skip,send,send,never "
	ids := func(story string) (ids []string) {
		for _, work := range []string{"a", "b", "c", "d", "-b", "-c"} {
			ids = append(ids, workOf(after(route+story), work).ID)
		}
		return ids
	}
	first, seen := ids(""), map[string]bool{after("").WorkID(identity): true}
	for _, id := range first {
		if seen[id] {
			t.Errorf("%s names two pieces of work", id)
		}
		seen[id] = true
	}
	for story, want := range map[string]string{
		"confirm exhaust reopen":                                     "======",
		"confirm confirm confirm confirm reopen":                     "======",
		"confirm confirm withdraw reject":                            "======",
		"confirm reject reopen":                                      "++==+=",
		"confirm confirm withdraw confirm reopen":                    "++==+=",
		"confirm confirm confirm reject confirm confirm reopen":      "++++++",
		"confirm confirm confirm defer force confirm confirm reopen": "+++=++",
	} {
		for i, id := range ids(story) {
			if (id == first[i]) != (want[i] == '=') {
				t.Errorf("after %q, work %d has the id %s, and had %s", story, i, id, first[i])
			}
		}
	}
	if c := after(shop + "confirm reject"); c.WorkID(identity) != workOf(c, "-a").ID || c.UndoesWorkID(identity) != after(shop).WorkID(identity) {
		t.Error("an undoing does not name itself and the work that it undoes")
	}
	if old := after("old " + shop); old.WorkID(identity) != old.ID {
		t.Error("a call from before schema 3 does not have its ticket id as its first work id")
	}
	// Backends store these for ever.
	if got, want := first[1]+" "+first[4], "eatyym65016a6m2bgvj6182hmxmy75f9 td4f0k93k3kv94fctffyjajqmqygt69k"; got != want {
		t.Errorf("the work ids are %s, and were %s", got, want)
	}
}

func TestAStepHasItsOwnAttemptsAndAnUndoingHasNoLimit(t *testing.T) {
	policy := Policy{MinPause: time.Second, MaxPause: time.Minute, MaxAttempts: 2}
	for story, want := range map[string]State{
		"fail confirm start":                    Retrying,
		"confirm fail start":                    Exhausted,
		"confirm reject fail fail reject start": Retrying,
	} {
		if got := policy.After(after(shop+story), Failure{Code: codes.Unavailable}).Next; got != want {
			t.Errorf("after %q, a failure leaves the call %s", story, stateNames[got])
		}
	}
	c := after(shop + "confirm reject start")
	calledBack, _ := Answer{End: rejection("no"), Work: workOf(c, "-a"), Retries: policy}.Apply(c, noon)
	if !calledBack.Resting(noon) || !c.Ended(policy.After(c, Failure{Code: codes.FailedPrecondition}), noon).Resting(noon) {
		t.Error("a rejected undoing is retried without a pause")
	}
}

func TestProgressDoesNotFollowACallToItsNextWork(t *testing.T) {
	for _, end := range []End{receipt("paid"), rejection("no")} {
		end.Progress = "packing"
		if c := after(undoable+"start confirm start").Ended(end, 1); c.State != Queued || c.Progress != "" {
			t.Errorf("the call is %v at backend %s, with the progress %q", c.State, c.Backend, c.Progress)
		}
	}
}

func TestACallThatIsNotFirstInLineIsNotMadeDue(t *testing.T) {
	if c, _ := (Cancel{}).Apply(after(shop+"confirm exhaust reopen").DueAt(0), noon); !c.AtUndo() || c.Due != 0 {
		t.Errorf("it is %s, and due at %d", describe(c), c.Due)
	}
}

func TestTheReasonsOfACallWithSteps(t *testing.T) {
	for story, want := range map[string]string{
		"fail confirm":                            "",
		"confirm fail":                            "down",
		"confirm reject:sold-out":                 "sold-out",
		"confirm reject:sold-out reject:closed":   "closed",
		"confirm reject:sold-out fail confirm":    "sold-out",
		"confirm withdraw fail confirm":           "withdrawn",
		"confirm reject:sold-out confirm erase":   "",
		"confirm withdraw reject:gone":            "",
		"confirm withdraw reject:gone reject:why": "why",
	} {
		if got := after(shop + story).Reason(); got != want {
			t.Errorf("after %q the reason is %q, want %q", story, got, want)
		}
	}
	before := after(shop + "confirm withdraw start")
	resumed := before.Ended(rejection("gone"), noon)
	if event, action, ok := resumed.Resumption(before); !ok || resumed.ReasonAt(event) != "gone" || action.Note != "refused to undo a: gone" {
		t.Errorf("the refusal of the first undoing makes the event %v and the action %v", event, action)
	}
}

func TestTheMostStepsStayWithinTheirSizeAndAreErased(t *testing.T) {
	const steps, secret = 16, "Ada-Lovelace"
	c := after("route:send" + strings.Repeat(",send", steps-1))
	attempt := func(end End) { c = c.Started(Claimant{}, 1, noon).Ended(end, noon) }
	long := End{Next: Succeeded, Result: &anypb.Any{Value: []byte(strings.Repeat(secret, 100))}}
	var sizes []int
	for range 40 {
		for !c.State.Final() {
			if attempt(End{Next: Retrying, Failure: rejection(secret).Failure}); c.Step == steps-1 && !c.AtUndo() {
				attempt(rejection(secret))
			} else {
				attempt(long)
			}
			if c.Size() < len(c.Encode()) {
				t.Fatalf("it has a size of %d, and takes %d bytes", c.Size(), len(c.Encode()))
			}
		}
		if strings.Contains(string(c.ErasedTo(Remains{}).Encode()), secret) {
			t.Fatal("erasure has left a receipt or a reason")
		}
		sizes, c = append(sizes, c.Size()), c.Retried(noon)
	}
	if sizes[39] > sizes[19]+100 {
		t.Errorf("it grows each time that it is reopened: %v", sizes)
	}
}
