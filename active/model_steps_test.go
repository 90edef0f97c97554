package active

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"pgregory.net/rapid"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/internal/testenv/ledger"
)

var errGone = status.Error(codes.FailedPrecondition, "the van has left")

func TestStepsBalanceInTheModelsLedger(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		rapid.Check(t, func(run *rapid.T) {
			config := Config{Store: emptied(t, store), MaxAttempts: modelBudget, CallbackTimeout: time.Hour}
			m := &stepModel{rig: start(run, config, unhurried, inSteps(UndoSend, UndoSend, UndoNever))}
			m.submit()
			actions := map[string]func(*rapid.T){
				"": m.compare, "time out": m.timeOut, "defer": m.deferAnswer, "land late": m.landLate,
				"cancel": m.cancel, "expire": m.expire, "retry": m.retry, "restart": m.restart, "leave": m.leave,
			}
			for _, again := range []string{"", " again", " once more"} { // so that calls get far
				actions["answer"+again] = m.answer
			}
			run.Repeat(actions)
		})
	})
}

// emptied returns a store of the same kind that has nothing in it.
func emptied(t *testing.T, store string) string {
	if !isPostgres(store) {
		return sqliteFile(t)
	}
	testenv.Exec(t, store, `DROP SCHEMA public CASCADE; CREATE SCHEMA public`)
	return store
}

// stepModel takes one call after another through its steps. It does not predict their way, which
// package call tests. It keeps the books of the backends, and holds each end against those.
type stepModel struct {
	rig   *rig
	calls int
	stepCall
}

type stepCall struct {
	key     string
	call    Call     // as of the last comparison
	handler *handler // nil unless one is running
	books   ledger.Ledger
	sent    []Attempt // Each may land at any time, and again.
	forced  bool
	cursor  string
	last    State // that of its latest event
}

func (m *stepModel) submit() {
	m.calls++
	m.stepCall = stepCall{key: distinctKeys(m.calls).GetKey(), books: ledger.Ledger{}, cursor: m.rig.endOfFeed(), last: Queued}
	m.rig.once(&jobsv1.Job{Key: m.key})
}

func (m *stepModel) leave(t *rapid.T) {
	if m.call.State < Succeeded {
		t.Skip("the call has not finished")
	}
	m.submit()
}

// land has a backend act on an attempt, and returns its rejection, if any.
func (m *stepModel) land(t *rapid.T, a Attempt) error {
	willing, undoes := rapid.IntRange(0, 3).Draw(t, "refuse on 3") < 3, a.Steps.UndoesWorkID
	switch {
	case undoes == "" && !m.books.Do(a.Steps.At, a.WorkID, willing):
		return errFinal
	case undoes != "" && !m.books.Undo(a.Steps.At, undoes, willing):
		return errGone
	default:
		return nil
	}
}

// end ends the running handler, and waits until that is stored.
func (m *stepModel) end(t *rapid.T, how func(Attempt) error) {
	h := m.handler
	if h == nil {
		t.Skip("no handler runs")
	}
	h.fail(how(h.Attempt))
	m.rig.awaitThat(h.TicketID, "past the attempt", func(ticket *activev1.Ticket) bool { return !runs(ticket, h) })
}

func runs(ticket *activev1.Ticket, h *handler) bool {
	return ticket.GetState() == running && ticket.GetWaitingFor() != activev1.Wait_WAIT_CALLBACK && int(ticket.GetAttemptCount()) == h.Number
}

func (m *stepModel) answer(t *rapid.T)      { m.end(t, func(a Attempt) error { return m.land(t, a) }) }
func (m *stepModel) timeOut(t *rapid.T)     { m.end(t, func(Attempt) error { return errPassing }) }
func (m *stepModel) deferAnswer(t *rapid.T) { m.end(t, func(Attempt) error { return ErrDeferred }) }

func (m *stepModel) landLate(t *rapid.T) {
	a := m.sent[len(m.sent)-1-rapid.IntRange(0, len(m.sent)-1).Draw(t, "attempts ago")]
	if rejection := m.land(t, a); rapid.Bool().Draw(t, "call back") {
		m.allowed(m.rig.complete(m.key, Answer{Rejection: rejection, WorkID: a.WorkID, Amendments: new(int32(a.Amendments))}))
	}
}

func (m *stepModel) cancel(t *rapid.T) {
	force := rapid.Bool().Draw(t, "force")
	m.forced = m.allowed(m.rig.runtime.Cancel(m.rig.ctx, onceMethod, m.key, Cancellation{Force: force})) && force || m.forced
}

func (m *stepModel) expire(*rapid.T) {
	m.allowed(m.rig.amendByForce(&jobsv1.Job{Key: m.key, ExpireTime: longAgo}))
}

// retry also stands for an operator who does an undoing by hand, once its backend has refused it.
func (m *stepModel) retry(*rapid.T) {
	if undoes := m.call.Steps.UndoesWorkID; m.call.Reason == status.Convert(errGone).Message() {
		m.books[undoes] = ledger.Entry{}
		m.rig.must(m.rig.complete(m.key, Answer{WorkID: m.call.WorkID}))
		return
	}
	m.allowed(m.rig.amendByForce(&jobsv1.Job{Key: m.key}))
	_, err := m.rig.tickets.RetryTicket(m.rig.ctx, &activev1.RetryTicketRequest{Id: m.call.Ticket.GetId(), Force: true, Resend: true})
	m.allowed(Call{}, err)
}

func (m *stepModel) restart(t *rapid.T) {
	if rapid.Bool().Draw(t, "crash") {
		m.rig.crash()
	}
	m.rig, m.handler = m.rig.restart(), nil
}

func (m *stepModel) allowed(_ Call, err error) bool {
	if status.Code(err) != codes.FailedPrecondition {
		m.rig.check(err)
	}
	return err == nil
}

// compare waits until the call rests or its handler runs, and then checks the books.
func (m *stepModel) compare(t *rapid.T) {
	m.rig.awaitThat(m.rig.find(m.key).Ticket.GetId(), "at rest", func(ticket *activev1.Ticket) bool {
		switch wait := ticket.GetWaitingFor(); {
		case ticket.GetState() != running || wait == activev1.Wait_WAIT_CALLBACK:
			m.handler = nil
			return ticket.GetState() >= succeeded || wait == activev1.Wait_WAIT_RETRY || wait == activev1.Wait_WAIT_CALLBACK
		case m.handler != nil && runs(ticket, m.handler):
		case len(m.sent) > 0 && m.sent[len(m.sent)-1].Number == int(ticket.GetAttemptCount()):
			return false // It was lost in a crash.
		default:
			m.handler = m.rig.nextIs(ticket.GetId())
			m.checkTurn(t, m.handler.Attempt)
		}
		return true
	})
	m.call = m.rig.find(m.key)
	var events []Event
	if events, m.cursor = m.rig.feed(m.cursor); len(events) > 0 {
		m.last = events[len(events)-1].State
	}
	if m.last != m.call.State && (m.last != Queued || m.call.State >= Succeeded) {
		t.Fatalf("the call is %v, and its last event says %v", m.call.State, m.last)
	}
	switch m.call.State {
	case Succeeded:
		m.rig.check(m.books.Balance(1, "a", "b", "c"))
	case Rejected, Cancelled:
		if m.rig.check(m.books.Balance(0, "a", "b")); !m.forced {
			m.rig.check(m.books.Balance(0, "c"))
		}
	}
}

// checkTurn wants each step after those before it, and each undoing before theirs.
func (m *stepModel) checkTurn(t *rapid.T, a Attempt) {
	m.sent = append(m.sent, a)
	if a.Backend != a.Steps.At || a.Steps.Undoing != (a.Steps.UndoesWorkID != "") {
		t.Fatalf("backend %s was sent %+v", a.Backend, a.Steps)
	}
	steps := []string{"a", "b", "c"}
	m.rig.check(m.books.Balance(1, steps[:slices.Index(steps, a.Steps.At)]...))
	if a.Steps.Undoing && a.Steps.At == "a" {
		m.rig.check(m.books.Balance(0, "b"))
	}
}
