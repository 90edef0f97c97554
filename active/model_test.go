package active

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// modelBudget is also what RunWatched allows.
const modelBudget = 2

// For a longer search: go test ./active -run Model -rapid.seed 0 -rapid.checks 500
func TestRuntimeFollowsItsModel(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		rapid.Check(t, func(run *rapid.T) {
			config := Config{Store: emptied(t, store), MaxAttempts: modelBudget, CallbackTimeout: time.Hour}
			m := &model{rig: start(run, config, unhurried), lines: map[string][]*modelCall{}}
			actions := map[string]func(*rapid.T){"": m.compare, "restart": m.restart, "stall": m.submitStalling, "pause": m.switchPause}
			actions["pass time"] = m.passTime
			for _, again := range []string{"", " again"} { // the quick ones come twice as often
				actions["submit"+again], actions["submit once"+again] = m.submit, m.submitOnce
				actions["succeed"+again], actions["fail"+again] = m.succeed, m.fail
				actions["cancel"+again], actions["retry"+again] = m.cancel, m.retry
				actions["defer"+again], actions["complete"+again] = m.deferAnswer, m.complete
				actions["cancel by key"+again], actions["amend"+again] = m.cancelByKey, m.amend
			}
			run.Repeat(actions)
		})
	})
}

// model is the promises, in as few words as will do. Each action is applied to it
// and to the rig. Retries pause for an hour, and start and expiry times are far
// away, so only passTime lets the clock change anything.
type model struct {
	rig    *rig
	calls  []*modelCall
	lines  map[string][]*modelCall // the unfinished calls of each object
	paused bool
	cursor string // after the events that have been compared
}

type modelCall struct {
	id           string
	job          *jobsv1.Job
	once, stalls bool

	state     activev1.State
	due       bool // its pause was cut short
	exhausted bool
	spent     int
	outcomes  []string // one for each attempt
	result    string
	handler   *handler // nil while the attempt waits for its answer

	firstJob   *jobsv1.Job
	amendments int
	events     []State // those that the feed has yet to show
}

var objects = rapid.SampledFrom([]string{"a", "b", "c"})

func (m *model) submit(t *rapid.T) {
	job := &jobsv1.Job{Key: objects.Draw(t, "key")}
	m.accept(&modelCall{id: submit(m.rig, m.rig.jobs.Run, job), job: job})
}

func (m *model) submitStalling(t *rapid.T) {
	job := &jobsv1.Job{Key: objects.Draw(t, "key"), Name: deaf}
	m.accept(&modelCall{id: submit(m.rig, m.rig.jobs.RunWatched, job), job: job, stalls: true})
}

func (m *model) succeed(t *rapid.T) {
	c := pick(t, m.handled())
	c.result = fmt.Sprint("result of attempt ", len(c.outcomes))
	c.handler.succeed(c.result)
	c.ended("succeeded")
	m.finish(c, succeeded)
}

func (m *model) fail(t *rapid.T) {
	switch c := pick(t, m.handled()); rapid.SampledFrom([]string{"error", "panic", "rejection"}).Draw(t, "how") {
	case "error":
		c.handler.fail(errPassing)
		m.failAttempt(c, "error")
	case "panic":
		c.handler.panic("boom")
		m.failAttempt(c, "panicked")
	case "rejection":
		c.handler.fail(errFinal)
		c.ended("error")
		m.finish(c, failed)
	}
}

func (m *model) cancel(t *rapid.T) {
	c := m.draw(t)
	m.rig.cancel(c.id)
	if c.state == running {
		c.ended("cancelled")
	}
	if c.state < succeeded {
		m.finish(c, cancelled)
	}
}

func (m *model) retry(t *rapid.T) {
	c, force := m.draw(t, retrying, failed, cancelled, succeeded), rapid.Bool().Draw(t, "force")
	resend := rapid.Bool().Draw(t, "resend")
	_, err := m.rig.tickets.RetryTicket(m.rig.ctx, &activev1.RetryTicketRequest{Id: c.id, Force: force, Resend: resend})
	switch {
	case c.expired():
		wantError(t, err, codes.FailedPrecondition, map[bool]string{true: "NOT_RETRYABLE", false: "EXPIRED"}[c.state == succeeded])
	case c.state == retrying:
		m.rig.check(err)
		c.due = true
	case c.exhausted, force && c.state != succeeded, resend && c.state == succeeded:
		m.rig.check(err)
		c.spent, c.exhausted, c.result = 0, false, ""
		c.announce(Queued)
		m.enqueue(c)
	default:
		wantError(t, err, codes.FailedPrecondition, "NOT_RETRYABLE")
	}
}

func (m *model) switchPause(t *rapid.T) {
	if m.paused = rapid.IntRange(0, 2).Draw(t, "pause on 2") == 2; m.paused {
		m.rig.pause()
	} else {
		m.rig.resume()
	}
}

func (m *model) restart(t *rapid.T) {
	crash := rapid.Bool().Draw(t, "crash")
	if crash {
		m.rig.crash()
	}
	m.rig = m.rig.restart()
	for _, c := range m.handled() {
		if crash {
			m.failAttempt(c, "lost")
		} else {
			c.ended("released")
			c.state, c.spent = queued, c.spent-1
		}
	}
}

func (m *model) accept(c *modelCall) {
	m.calls = append(m.calls, c)
	m.enqueue(c)
}

func (m *model) enqueue(c *modelCall) {
	c.state = queued
	m.lines[c.job.GetKey()] = append(m.lines[c.job.GetKey()], c)
}

func (m *model) failAttempt(c *modelCall, outcome string) {
	c.ended(outcome)
	if c.state, c.due, c.exhausted = retrying, false, c.spent == modelBudget; c.exhausted {
		m.finish(c, failed)
	}
}

func (m *model) finish(c *modelCall, state activev1.State) {
	c.state = state
	c.announce(c.finalState())
	m.lines[c.job.GetKey()] = slices.DeleteFunc(m.lines[c.job.GetKey()], func(other *modelCall) bool { return other == c })
}

func (c *modelCall) ended(outcome string) { c.outcomes[len(c.outcomes)-1] = outcome }

// startDue starts the head of each line, and returns the calls by ticket id.
func (m *model) startDue() map[string]*modelCall {
	started := map[string]*modelCall{}
	for key := range m.lines {
		for !m.paused && len(m.lines[key]) > 0 {
			c := m.lines[key][0]
			if c.state == running || c.scheduled() || (c.state == retrying && !c.due) {
				break
			}
			c.state, c.spent, c.outcomes = running, c.spent+1, append(c.outcomes, "unspecified")
			if started[c.id] = c; c.stalls {
				m.failAttempt(c, "stalled")
			}
		}
	}
	return started
}

// compare waits for the rig to do what the model says, and nothing else.
func (m *model) compare(t *rapid.T) {
	for started := m.startDue(); len(started) > 0; {
		h := m.rig.next()
		c := started[h.TicketID]
		if c == nil || h.Number != len(c.outcomes) || !proto.Equal(h.job, c.job) {
			t.Fatalf("attempt %d of %s {%v} started out of turn", h.Number, h.TicketID, h.job)
		}
		delete(started, c.id)
		if c.handler = h; c.stalls {
			receive(m.rig, h.ctx.Done(), "the watchdog")
			h.succeed("too late to count")
		}
	}

	page, err := m.rig.tickets.ListTickets(m.rig.ctx, &listRequest{PageSize: maxPageSize})
	m.rig.check(err)
	wantEqual(t, "tickets", len(page.GetTickets()), len(m.calls))
	for i, ticket := range page.GetTickets() {
		if c := m.calls[len(m.calls)-1-i]; !c.matches(ticket) {
			m.rig.awaitThat(c.id, fmt.Sprint(c.state, c.outcomes, c.result), c.matches)
		}
	}
	m.rig.eventually("the counts are those of the model", func() bool {
		pool := m.rig.describe()
		return pool.GetPaused() == m.paused && int(pool.GetQueued()) == len(m.in(queued)) &&
			int(pool.GetRunning()) == len(m.in(running)) && int(pool.GetRetrying()) == len(m.in(retrying))
	})
	wantEqual(t, "handlers that started out of turn", len(m.rig.handlers), 0)
	m.compareFeed(t)
}

func (c *modelCall) matches(ticket *activev1.Ticket) bool {
	return ticket.GetId() == c.id && ticket.GetState() == c.state && resultOf(ticket) == c.result &&
		(ticket.GetWaitingFor() == activev1.Wait_WAIT_CALLBACK) == (c.state == running && c.handler == nil) &&
		(ticket.GetWaitingFor() == activev1.Wait_WAIT_START_TIME) == (c.state == queued && c.scheduled()) &&
		int(ticket.GetAttemptCount()) == len(c.outcomes) && slices.Equal(outcomesOf(ticket), c.outcomes[max(0, len(c.outcomes)-10):])
}

// in returns the calls in any of the states, or all of them if none is given.
func (m *model) in(states ...activev1.State) []*modelCall {
	return slices.DeleteFunc(slices.Clone(m.calls), func(c *modelCall) bool { return states != nil && !slices.Contains(states, c.state) })
}

// handled returns the calls whose handlers are running.
func (m *model) handled() []*modelCall {
	return slices.DeleteFunc(m.in(running), func(c *modelCall) bool { return c.handler == nil })
}

func (m *model) draw(t *rapid.T, states ...activev1.State) *modelCall {
	return pick(t, m.in(states...))
}

func pick(t *rapid.T, calls []*modelCall) *modelCall {
	if len(calls) == 0 {
		t.Skip("no such call")
	}
	return calls[rapid.IntRange(0, len(calls)-1).Draw(t, "call")]
}
