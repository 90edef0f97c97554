package active

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/erase"
	"github.com/orderd/orderd/active/internal/upkeep"
	"github.com/orderd/orderd/internal/fault"
)

// Redactor is a servant that keeps some of a call when that is erased. Of any
// other servant's call, no field of the request or the result stays.
type Redactor interface {
	// Redact gets a request or a result of an active method, and returns a message
	// of the same type with what may stay. Nil stands for an empty one. It must be
	// quick, since commits wait for it.
	Redact(proto.Message) proto.Message
}

// Erase removes for good what a once method's finished call says about people: its
// request, result and group but for what a [Redactor] keeps, its person, and every message, note
// and stack. The other calls on its object lose the same, and are cancelled if they
// are unfinished. Those of subscribers are still delivered. The audit trail loses
// its notes on every call with this key, even one of another service.
//
// The call's key, state and times stay, so it is never accepted or run again. An
// unfinished call gets FAILED_PRECONDITION. After any other error, erase it again.
func (r *Runtime) Erase(ctx context.Context, method, key string) (Call, error) {
	return r.EraseFor(ctx, method, key, "")
}

// EraseFor is [Runtime.Erase] with a reason, which stays in the audit trail and so must name
// nobody. One that names the person or the group to be removed gets INVALID_ARGUMENT.
func (r *Runtime) EraseFor(ctx context.Context, method, key, reason string) (Call, error) {
	if err := checkName("key", key); err != nil {
		return Call{}, err
	}
	c, err := r.store.Get(ctx, call.Name{Method: method, Key: key})
	if err != nil {
		return Call{}, r.rpcError(ctx, err)
	}
	if mentions(reason, c.Person) || mentions(reason, c.Group) && r.redact(c).Group == "" {
		return Call{}, fault.Field("reason", "must not name whom the %s is for, since it outlasts the erasure", r.nounOf(method))
	}
	c, err = r.eraser.Erase(ctx, c, *actionOf(ctx, reason))
	if errors.Is(err, erase.ErrUnfinished) {
		err = fault.New(codes.FailedPrecondition, "NOT_FINISHED", "%s %s has not finished: wait for it or cancel it, and then erase it", r.nounOf(method), key)
	}
	return r.reply(ctx, c, err)
}

// mentions reports whether a text has the words of a name in a row, in any letter case.
func mentions(text, name string) bool {
	words := func(s string) string {
		return strings.Join(strings.FieldsFunc(foldCase(s), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }), " ")
	}
	name = words(name)
	return name != "" && strings.Contains(" "+words(text)+" ", " "+name+" ")
}

// Retention has old calls erased in the background.
type Retention struct {
	// After is how long a call stays whole once it has finished.
	After time.Duration
	// Actor and Action are what the audit trail says of each erasure.
	Actor, Action string
}

// Retain erases each call of a once method some time after it has succeeded, or was
// rejected or cancelled. One whose attempts ran out stays whole, since somebody has
// yet to settle it, and so does one whose events a subscriber has yet to deliver.
// Call Retain after the servant is registered, and before Run.
func (r *Runtime) Retain(method string, retention Retention) error {
	if p := r.methods[method]; p == nil || !p.option.GetOnce() {
		return fmt.Errorf("%s is no once method of a registered servant", method)
	}
	if retention.After <= 0 {
		return fmt.Errorf("the retention is %v, and must be more than 0s", retention.After)
	}
	eraser := &upkeep.Retention{
		Method: method, After: retention.After, Action: call.Action{Actor: retention.Actor, RPC: retention.Action},
		Store: r.store, Eraser: r.eraser, Clock: r.trustedClock, Relayed: r.feed.Relayed, Arrivals: r.inbox.Submissions,
	}
	r.addedJobs = append(r.addedJobs, eraser.Job())
	return nil
}

// redact returns what may stay of a call. What cannot be decoded or encoded is dropped,
// and so is everything of a method that this program lacks.
func (r *Runtime) redact(c *call.Call) (remains call.Remains) {
	p := r.methods[c.Method]
	if p == nil {
		return remains
	}
	redactor, redacts := p.servant.(Redactor)
	keep := func(whole proto.Message) (kept proto.Message, encoded []byte) {
		if redacts && whole != nil {
			kept = redactor.Redact(whole)
			encoded, _ = proto.Marshal(kept)
		}
		return kept, encoded
	}
	var request proto.Message
	if request, remains.Request = keep(p.decode(c.Request)); len(remains.Request) > 0 {
		remains.Group, _ = nameIn(request, p.group)
	}
	if c.Result != nil {
		result, _ := c.Result.UnmarshalNew()
		remains.Result = &anypb.Any{TypeUrl: c.Result.GetTypeUrl()}
		_, remains.Result.Value = keep(result)
	}
	return remains
}

// erasedError refuses whatever would have an erased call run or say something again.
func (r *Runtime) erasedError(code codes.Code, c *call.Call) error {
	noun := r.nounOf(c.Method)
	return fault.New(code, strings.ToUpper(noun)+"_ERASED", "%s %s was erased, and can be neither changed nor sent again", noun, c.Key)
}

// nounOf returns what errors call a method's calls. Those of a subscriber have no method, and are known as tickets.
func (r *Runtime) nounOf(method string) string {
	if p := r.methods[method]; p != nil {
		return cmp.Or(p.option.GetNoun(), "call")
	}
	return "ticket"
}
