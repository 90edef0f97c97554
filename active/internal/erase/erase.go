// Package erase removes what a finished once call says about people, from it and from its copies.
package erase

import (
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/commit"
	storedv1 "github.com/orderd/orderd/active/internal/gen/stored/v1"
	"github.com/orderd/orderd/active/internal/store"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// ErrUnfinished means that a call cannot be erased yet.
var ErrUnfinished = errors.New("the call has not finished")

// Eraser erases once calls, and the related calls that may hold copies of what they said.
type Eraser struct {
	Pager *store.Pager
	Inbox *commit.Inbox
	// Redact returns what may stay of a call. It runs in the committer.
	Redact func(*call.Call) call.Remains
}

// A subject is all that erasure keeps of a once call while it waits, since the call may be large.
type subject struct {
	seq         int64
	key, object string
}

func subjectsOf(calls []*call.Call, wanted func(*call.Call) bool) (subjects []subject) {
	for _, c := range calls {
		if wanted(c) {
			subjects = append(subjects, subject{c.Seq, c.Key, c.Object()})
		}
	}
	return subjects
}

func isErased(c *call.Call) bool { return c.Erased }

// Erase erases a once call that has finished.
func (e *Eraser) Erase(ctx context.Context, c *call.Call, action call.Action) (*call.Call, error) {
	finished := func(c *call.Call) bool { return c.State.Final() }
	erased, err := e.erase(ctx, subjectsOf([]*call.Call{c}, finished), action, finished)
	if err == nil && len(erased) == 0 {
		err = ErrUnfinished
	}
	if err != nil {
		return nil, err
	}
	return erased[0], nil
}

// EraseRipe erases those of the once calls that are ripe. One that has been
// reopened since it was found is not, and keeps its related calls too.
func (e *Eraser) EraseRipe(ctx context.Context, seqs []int64, action call.Action, ripe func(*call.Call) bool) error {
	return e.eachPage(ctx, seqs, ripe, func(subjects []subject) error {
		_, err := e.erase(ctx, subjects, action, ripe)
		return err
	})
}

// CatchUp erases the calls related to those of the once calls that are erased.
func (e *Eraser) CatchUp(ctx context.Context, seqs []int64) error {
	return e.eachPage(ctx, seqs, isErased, func(subjects []subject) error { return e.eraseRelated(ctx, subjects) })
}

func (e *Eraser) eachPage(ctx context.Context, seqs []int64, wanted func(*call.Call) bool, do func([]subject) error) error {
	for calls, err := range e.Pager.All(ctx, seqs) {
		if err == nil {
			err = do(subjectsOf(calls, wanted))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// erase erases the calls that are still ripe when they are stored, and returns those.
//
// The related calls are erased both before and after. Before, so that a crash
// cannot leave copies of a call that looks erased. After, to catch those that were
// accepted in between, and may have read the call while it was whole.
func (e *Eraser) erase(ctx context.Context, subjects []subject, action call.Action, ripe func(*call.Call) bool) (erased []*call.Call, _ error) {
	if err := e.eraseRelated(ctx, subjects); err != nil {
		return nil, err
	}
	edits := make([]*commit.Request, len(subjects))
	for i, s := range subjects {
		edits[i] = commit.Edit(call.Name{Seq: s.seq}, func(c *call.Call, _ call.Time) (*call.Call, error) {
			if c.Erased || !ripe(c) {
				return c, nil
			}
			return c.ErasedTo(e.Redact(c)), nil
		})
		edits[i].Action = &action
	}
	for _, answer := range e.Inbox.Ask(ctx, edits...) {
		if answer.Err != nil {
			return nil, answer.Err
		}
		if answer.Call.Erased {
			erased = append(erased, answer.Call)
		}
	}
	return erased, e.eraseRelated(ctx, subjectsOf(erased, isErased))
}

// eraseRelated erases the other calls on the objects of some once calls, and the
// calls that deliver their events. The first kind is cancelled, and the second runs on.
func (e *Eraser) eraseRelated(ctx context.Context, subjects []subject) error {
	if len(subjects) == 0 {
		return nil
	}
	keys, objects, seqs := make([]string, len(subjects)), map[string]bool{}, map[int64]bool{}
	for i, s := range subjects {
		keys[i], objects[s.object], seqs[s.seq] = s.key, true, true
	}
	related, err := e.Pager.Store.Search(ctx, store.Related{Keys: keys})
	if err != nil {
		return err
	}
	transition := func(c *call.Call, now call.Time) (*call.Call, error) {
		var delivery storedv1.Delivery
		switch {
		case c.Erased:
			return c, nil
		case !objects[c.Object()] && proto.Unmarshal(c.Request, &delivery) == nil && seqs[delivery.GetSeq()]:
			return c.ErasedTo(call.Remains{Request: c.Request}), nil
		case !objects[c.Object()]:
			return c, nil
		case c.State == call.Running:
			// Asking its handler to stop would not do, as it could still leave a result.
			c = c.Ended(call.End{Outcome: activev1.Outcome_OUTCOME_CANCELLED, Next: call.Cancelled}, now)
		case !c.State.Final():
			c = c.Cancelled("", now)
		}
		return c.ErasedTo(e.Redact(c)), nil
	}
	return e.Inbox.EditEach(ctx, related, func(seq int64) *commit.Request { return commit.Edit(call.Name{Seq: seq}, transition) })
}
