package active

import (
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
)

// This file holds the part of the model that only the calls of a once method have.

var longAgo, farAhead = in(-24 * time.Hour), in(24 * time.Hour)

func drawJob(t *rapid.T, key string) *jobsv1.Job {
	job := proto.CloneOf(rapid.SampledFrom([]*jobsv1.Job{
		{Name: "this"}, {Name: "that"}, {StartTime: longAgo, ExpireTime: farAhead}, {StartTime: farAhead}, {ExpireTime: longAgo},
	}).Draw(t, "job"))
	job.Key = key
	return job
}

func (c *modelCall) scheduled() bool { return proto.Equal(c.job.GetStartTime(), farAhead) }
func (c *modelCall) touched() bool   { return len(c.outcomes) > 0 }
func (c *modelCall) answered() bool  { return c.state == succeeded || c.state == failed && !c.exhausted }

func (c *modelCall) expired() bool {
	return c.job.GetExpireTime() != nil && !proto.Equal(c.job.GetExpireTime(), farAhead)
}

func (c *modelCall) finalState() State {
	switch {
	case c.state == succeeded:
		return Succeeded
	case c.state == cancelled:
		return Cancelled
	case c.exhausted:
		return Exhausted
	default:
		return Rejected
	}
}

func (c *modelCall) announce(state State) {
	if c.once {
		c.events = append(c.events, state)
	}
}

func onlyOnce(calls []*modelCall) []*modelCall {
	return slices.DeleteFunc(calls, func(c *modelCall) bool { return !c.once })
}

// onceCall returns nil if the object has none.
func (m *model) onceCall(key string) *modelCall {
	for _, c := range onlyOnce(m.in()) {
		if c.job.GetKey() == key {
			return c
		}
	}
	return nil
}

func (m *model) submitOnce(t *rapid.T) {
	job := drawJob(t, objects.Draw(t, "key"))
	switch c := m.onceCall(job.GetKey()); {
	case c == nil:
		c = &modelCall{id: m.rig.once(job), job: job, firstJob: job, once: true}
		m.accept(c)
		m.applyWindow(c)
	case proto.Equal(job, c.job), proto.Equal(job, c.firstJob):
		wantEqual(t, "ticket of a repeat", m.rig.once(job), c.id)
	default:
		_, err := m.rig.jobs.RunOnce(m.rig.ctx, job)
		wantError(t, err, codes.AlreadyExists, "CONFLICTING_CALL")
	}
}

func (m *model) applyWindow(c *modelCall) {
	switch {
	case c.state >= succeeded:
	case c.scheduled():
		c.state = queued
	case c.expired() && c.touched():
		c.exhausted = true
		m.finish(c, failed)
	case c.expired():
		m.finish(c, cancelled)
	}
}

func (m *model) deferAnswer(t *rapid.T) {
	c := pick(t, onlyOnce(m.handled()))
	c.handler.fail(ErrDeferred)
	c.handler = nil
}

func (m *model) complete(t *rapid.T) {
	c := pick(t, onlyOnce(m.in()))
	answer, state, outcome, result := Answer{Rejection: errFinal}, failed, "error", ""
	if rapid.Bool().Draw(t, "success") {
		result = rapid.SampledFrom([]string{"parcel", "pallet"}).Draw(t, "result")
		answer, state, outcome = receipt(result), succeeded, "succeeded"
	}
	answer.WorkID, answer.Amendments = m.rig.find(c.job.GetKey()).WorkID, new(int32(c.amendments))
	if rapid.IntRange(0, 5).Draw(t, "other work on 5") == 5 {
		answer.WorkID = "other"
	}
	switch _, err := m.rig.complete(c.job.GetKey(), answer); {
	case c.state == cancelled:
		wantError(t, err, codes.FailedPrecondition, "CANCELLED")
	case answer.WorkID == "other":
		wantError(t, err, codes.FailedPrecondition, "OTHER_WORK")
	case !c.touched():
		wantError(t, err, codes.FailedPrecondition, "NOT_STARTED")
	case !c.answered():
		m.rig.check(err)
		if c.state == running {
			c.ended(outcome)
		}
		c.exhausted, c.result = false, result
		m.finish(c, state)
	case c.state == state && c.result == result:
		m.rig.check(err)
	default:
		wantError(t, err, codes.FailedPrecondition, "ALREADY_ANSWERED")
	}
}

func (m *model) cancelByKey(t *rapid.T) {
	c, force := pick(t, onlyOnce(m.in())), rapid.Bool().Draw(t, "force")
	switch _, err := m.rig.runtime.Cancel(m.rig.ctx, onceMethod, c.job.GetKey(), Cancellation{Force: force}); {
	case c.touched() && !force:
		wantError(t, err, codes.FailedPrecondition, "ALREADY_STARTED")
	case c.answered():
		wantError(t, err, codes.FailedPrecondition, "ALREADY_ANSWERED")
	case c.state == cancelled:
		m.rig.check(err)
	default:
		m.rig.check(err)
		if c.state == running {
			c.ended("cancelled")
		}
		c.exhausted = false
		m.finish(c, cancelled)
	}
}

func (m *model) amend(t *rapid.T) {
	c, force := pick(t, onlyOnce(m.in())), rapid.Bool().Draw(t, "force")
	job := drawJob(t, c.job.GetKey())
	switch _, err := m.rig.runtime.Amend(m.rig.ctx, onceMethod, Amendment{Request: job, Force: force}); {
	case proto.Equal(job, c.job):
		m.rig.check(err)
	case c.state == succeeded:
		wantError(t, err, codes.FailedPrecondition, "ALREADY_ANSWERED")
	case c.state == running, c.touched() && !force:
		wantError(t, err, codes.FailedPrecondition, "ALREADY_STARTED")
	default:
		m.rig.check(err)
		c.job, c.amendments = job, c.amendments+1
		m.applyWindow(c)
	}
	wantEqual(t, "amendments", m.rig.find(job.GetKey()).Amendments, c.amendments)
}

// passTime lets a call's start or expiry time come while it waits. It moves that
// time to a moment from now, so that the clock and not the amendment makes the change.
func (m *model) passTime(t *rapid.T) {
	c, soon := pick(t, onlyOnce(m.in(queued, retrying))), in(30*time.Millisecond)
	job := &jobsv1.Job{Key: c.job.GetKey(), ExpireTime: soon}
	if c.scheduled() {
		job.StartTime, job.ExpireTime = soon, nil
	}
	_, err := m.rig.runtime.Amend(m.rig.ctx, onceMethod, Amendment{Request: job, Force: true})
	m.rig.check(err)
	time.Sleep(time.Until(soon.AsTime()))
	c.job, c.amendments = job, c.amendments+1
	m.applyWindow(c)
}

// compareFeed wants the events of the last action, and no others. Calls that
// finish together, as after a crash, may do so in any order.
func (m *model) compareFeed(t *rapid.T) {
	var events []Event
	events, m.cursor = m.rig.feed(m.cursor)
	states := map[string][]State{}
	for _, event := range events {
		id := event.Call.Ticket.GetId()
		states[id] = append(states[id], event.State)
	}
	for _, c := range m.calls {
		wantSlice(t, "events of "+c.job.GetKey(), states[c.id], c.events...)
		c.events = nil
	}
}
