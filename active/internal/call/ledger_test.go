package call

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/orderd/orderd/internal/testenv/ledger"
)

// A world is one call, its backends, and a network that delays, repeats and loses what they say to each other.
type world struct {
	t    *testing.T
	dice *rand.Rand
	log  []string

	call   *Call
	now    Time
	books  ledger.Ledger
	sent   []request // Each may land at any time, and again.
	said   []Answer  // So may each of these, as a callback.
	forced bool
	// pastReturn is set once the call has had the receipt of a step that cannot be undone, while it was not undoing.
	pastReturn bool
	// A restore cannot make up for a reopening or an undoing, so backup is not used after those.
	backup       *Call
	sentAtBackup int
}

type request struct {
	step, work, undoes string
	attempt            int32
}

var worldPolicy = Policy{MinPause: time.Second, MaxPause: time.Minute, MaxAttempts: 3}

func TestEveryFinalCallBalances(t *testing.T) {
	routes := []Route{routeOf(Send, Send, Never), routeOf(Send, Send, Send), routeOf(Send, Skip, Send, Never, Skip, Never), routeOf(Send), routeOf(Never)}
	ends := map[State]int{}
	for seed := range uint64(2000) {
		w := &world{t: t, dice: rand.New(rand.NewPCG(seed, 0)), log: []string{fmt.Sprint("seed ", seed)}, now: noon, books: ledger.Ledger{}}
		w.call = after("").Routed(routes[int(seed)%len(routes)])
		for range 10 + w.dice.IntN(60) {
			w.now = w.now.Add(time.Second)
			w.act()
			w.check()
		}
		// Left in peace, it must come to an end, and stay balanced whatever lands then.
		for moves := 0; !w.call.State.Final(); moves++ {
			if moves > 200 {
				w.fail("it never ends")
			}
			w.attempt(true)
		}
		for _, late := range w.sent {
			w.land(late, true)
			w.check()
		}
		ends[w.call.State]++
	}
	if min(ends[Succeeded], ends[Rejected], ends[Exhausted], ends[Cancelled]) < 20 {
		t.Errorf("too few calls came to some end: %v", ends)
	}
}

func (w *world) oneIn(n int) bool { return w.dice.IntN(n) == 0 }

func (w *world) act() {
	switch n := w.dice.IntN(100); {
	case n < 60:
		w.attempt(false)
	case n < 63 && len(w.sent) > 0:
		failed := w.sent[max(0, len(w.sent)-1-w.dice.IntN(3))]
		w.apply("failure", AttemptEnd{Work{failed.work, identity, failed.attempt}, failure}.Apply)
	case n < 70 && len(w.sent) > 0:
		w.land(w.sent[w.dice.IntN(len(w.sent))], !w.oneIn(5))
	case n < 82 && len(w.said) > 0:
		answer := w.said[w.dice.IntN(len(w.said))]
		if c := w.call; !w.apply("callback", answer.Apply) && answer.TooLate(c, nil) {
			w.apply("late callback", LateAnswer{answer, "late"}.Apply)
		}
	case n < 86:
		force := w.oneIn(3)
		w.forced = w.apply(fmt.Sprint("cancel, force ", force), Cancel{Force: force}.Apply) && force || w.forced
	case n < 89:
		expire := []Time{0, w.now + 1}[w.dice.IntN(2)]
		w.apply("amend the expiry", Amend{To: &Call{Detail: Detail{Expire: expire}}, Force: true}.Apply)
	case n < 95:
		if w.apply("retry", Retry{Force: true, Resend: true}.Apply) {
			w.backup = nil
		}
	case w.backup == nil:
		w.backup, w.sentAtBackup = w.call, len(w.sent)
	default:
		w.restore()
	}
}

func (w *world) restore() {
	for _, r := range w.sent[w.sentAtBackup:] {
		if r.undoes != "" && !w.books[r.undoes].Gone {
			w.backup = nil
			return
		}
	}
	restored := w.backup.AfterRestore(w.now)
	if restored.State == Running {
		restored = restored.Ended(End{Next: Retrying}, w.now)
	}
	// A cancel in the backup stands, even if the call went on to a step that cannot be undone.
	w.forced, w.pastReturn = w.forced || w.backup.Undoing(), false
	w.store("restore", restored)
}

func failure(c *Call) End {
	return worldPolicy.After(c, Failure{Code: codes.Unavailable, Message: "down"})
}

// attempt starts an attempt, or ends the one that is open.
func (w *world) attempt(peace bool) {
	c := w.call
	switch {
	case c.State.Final():
	case c.AtUndo() && c.Reason() == "gone" && w.oneIn(2):
		w.books[c.UndoesWorkID(identity)], w.backup = ledger.Entry{}, nil
		w.apply("by hand", Answer{End: receipt("by hand"), Work: Work{ID: c.WorkID(identity), Identity: identity}}.Apply)
	case c.State == Awaiting:
		w.store("no callback", c.Ended(failure(c), w.now))
	case c.State == Held && (peace || !w.oneIn(4)):
		held := requestOf(c)
		answer := Answer{End: w.land(held, peace || !w.oneIn(5)), Work: Work{ID: held.work, Identity: identity}, Amendments: &c.Amendments}
		if !w.apply("the holder answers", answer.Apply) {
			w.fail("the holder's answer was not taken")
		}
	case c.State == Held:
		w.store("silence", c.Ended(failure(c), w.now))
	case c.State == Running:
		w.send(peace)
	case w.oneIn(3):
		w.store("fetch", c.Fetched("till", time.Minute, time.Hour, w.now))
		w.sent = append(w.sent, requestOf(w.call))
	default:
		w.store("start", c.Started(Claimant{}, 1, w.now))
	}
}

// send ends a running attempt.
func (w *world) send(peace bool) {
	c, failed := w.call, failure(w.call)
	if !peace && w.oneIn(8) {
		failed.Unsent = true
		w.store("unsent", c.Ended(failed, w.now))
		return
	}
	w.sent = append(w.sent, requestOf(c))
	switch n := w.dice.IntN(10); {
	case peace || n < 6:
		w.store("answer", c.Ended(w.land(requestOf(c), peace || !w.oneIn(5)), w.now))
	case n < 8:
		w.store("timeout", c.Ended(failed, w.now))
	default:
		w.store("later", c.Ended(End{Next: Awaiting, Pause: time.Hour}, w.now))
	}
}

func requestOf(c *Call) request {
	return request{c.Steps[c.Step].Name, c.WorkID(identity), c.UndoesWorkID(identity), c.Attempts}
}

// land has a backend act on a request, and returns its answer.
func (w *world) land(r request, willing bool) End {
	done, end := false, rejection("no")
	if r.undoes == "" {
		done = w.books.Do(r.step, r.work, willing)
	} else {
		done, end = w.books.Undo(r.step, r.undoes, willing), rejection("gone")
	}
	if done {
		end = receipt(r.work)
	}
	w.log = append(w.log, fmt.Sprintf("%s (undo %t) lands: %t", r.step, r.undoes != "", done))
	w.said = append(w.said, Answer{End: end, Work: Work{ID: r.work, Identity: identity}})
	return end
}

func (w *world) apply(what string, transition Transition) (changed bool) {
	next, err := transition(w.call, w.now)
	if changed = err == nil && next != w.call; changed {
		w.store(what, next)
	}
	return changed
}

func (w *world) store(what string, c *Call) {
	stored := *c.AsOf(w.now.Add(time.Second))
	stored.Detail = DecodeDetail(stored.Encode())
	w.call, w.log = &stored, append(w.log, what+": "+describe(&stored))
}

func (w *world) check() {
	if w.pastReturn && w.call.Undoing() {
		w.fail("it is undone, although a step that cannot be undone has succeeded")
	}
	for _, step := range w.call.Steps {
		w.pastReturn = w.pastReturn || (step.Undo == Never && step.State() == StepDone && !w.call.Undoing())
		var err error
		switch state := w.call.State; {
		case step.Undo == Skip:
		case state == Succeeded:
			err = w.books.Balance(1, step.Name)
		case (state == Rejected || state == Cancelled) && (step.Undo == Send || !w.forced):
			err = w.books.Balance(0, step.Name)
		}
		if err != nil {
			w.fail(err.Error())
		}
	}
}

func (w *world) fail(why string) {
	for _, line := range w.log {
		w.t.Log(line)
	}
	w.t.Fatal(why)
}
