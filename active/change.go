package active

import (
	"context"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/commit"
)

// change applies a transition to the call as it is stored, and returns the result once that is
// durable, even if nothing has changed. If something has, an action that is not nil goes into
// the audit trail. Bytes is the size of what the transition adds to the call.
func (r *Runtime) change(ctx context.Context, name call.Name, transition call.Transition, action *call.Action, bytes int) (*call.Call, error) {
	return r.changeWork(ctx, name, call.Work{}, transition, action, bytes)
}

// changeWork is change for a message about a piece of work that need not be the current one.
func (r *Runtime) changeWork(ctx context.Context, name call.Name, work call.Work, transition call.Transition, action *call.Action, bytes int) (*call.Call, error) {
	if err := checkName("key", name.Key); err != nil {
		return nil, err
	}
	request := commit.Edit(name, confinementOf(ctx).Guard(work, transition))
	request.Action, request.Known = action, r.runner.TakeHeld(name)
	request.Bytes += bytes
	answer := r.inbox.Ask(ctx, request)[0]
	return answer.Call, r.refusalOf(answer.Call, answer.Err)
}
