package call

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// Remains is what an erased call keeps in the place of its group, its request and its result.
type Remains struct {
	Group   string
	Request []byte
	Result  *anypb.Any
}

// ErasedTo returns the call without its personal data, but for the remains.
func (c *Call) ErasedTo(remains Remains) *Call {
	next := c.next()
	next.Erased, next.Request, next.Result = true, remains.Request, remains.Result
	next.Group, next.Person, next.Trace, next.FirstDigest = remains.Group, "", "", nil
	return next.Redacted()
}

// Redacted returns the call without the text that handlers and callers have left
// on it. Failures keep their codes.
func (c *Call) Redacted() *Call {
	next := *c
	next.Progress, next.CancelReason, next.Failure = "", "", codeOnly(c.Failure)
	next.pastEvents, next.rejections = nil, nil
	next.Steps = slices.Clone(c.Steps)
	for i := range next.Steps {
		step := &next.Steps[i]
		step.Result, step.UndoResult, step.Failure = nil, nil, codeOnly(step.Failure)
	}
	if c.lateAnswer != "" {
		next.lateAnswer = "erased"
	}
	next.History = make([]*activev1.Attempt, len(c.History))
	for i, attempt := range c.History {
		attempt = proto.CloneOf(attempt)
		attempt.Failure, attempt.Stack = codeOnly(attempt.GetFailure()), ""
		next.History[i] = attempt
	}
	return &next
}

func codeOnly(failure *activev1.Failure) *activev1.Failure {
	if failure == nil {
		return nil
	}
	return &activev1.Failure{Code: failure.GetCode()}
}
