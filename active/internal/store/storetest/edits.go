package storetest

import (
	"errors"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
)

func namedEdits(d *Driver) {
	calls := d.Add(Call(Put, "a"), Call(Get, "a"), Call(Get, "b"), Call(Get, ""))
	for i, answer := range d.Edits(
		plan.Edit{Name: call.Name{Method: Put, Key: "a"}, Transition: Note("by key")},
		plan.Edit{Name: calls[0].Name(), Transition: Cancel},
		plan.Edit{Name: calls[3].Name(), Transition: Cancel},
		plan.Edit{Name: call.Name{Method: Get, Key: "b"}, Transition: Cancel}, // It is no once call.
		plan.Edit{Name: call.Name{Method: Put, Key: "c"}, Transition: Cancel},
		plan.Edit{Transition: Cancel},
	).Edited {
		if found := i < 3; answer.Changed != found || errors.Is(answer.Err, call.ErrNotFound) == found {
			d.Errorf("edit %d got %+v", i, answer)
		}
	}
	if c := d.Stored(calls[0]); c.State != call.Cancelled || c.Progress != "by key" {
		d.Errorf("the call that had two names is %+v", c)
	}
	d.Expect(d.Claim(9), calls[2], calls[1])
}

func editBytes(d *Driver) {
	large, small := Call(Get, ""), Call(Get, "")
	large.Request, small.Request = make([]byte, 2*plan.SmallCall), make([]byte, plan.SmallCall/2)
	batch := &plan.Batch{ReadBytes: plan.SmallCall}
	for _, c := range d.Add(large, large, small, small, small) {
		batch.Edits = append(batch.Edits, plan.Edit{Name: c.Name(), Transition: Cancel})
	}
	answers := d.Commit(batch).Edited
	for i, unread := range []int{0, len(large.Request), 0, 0, len(small.Request)} {
		if answers[i].Unread != unread || answers[i].Changed != (unread == 0) || errors.Is(answers[i].Err, plan.ErrBusy) != (unread > 0) {
			d.Errorf("edit %d got %+v, want %d bytes unread", i, answers[i], unread)
		}
	}
}
