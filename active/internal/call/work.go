package call

import (
	"crypto/sha256"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// WorkID is what the call's handler deduplicates by. That of a once call does not depend on its
// ticket, so it is the same if a restore loses the call and its caller sends it again. Identity
// is the store's, and keeps the keys of two stores apart.
func (c *Call) WorkID(identity string) string {
	switch {
	case len(c.Steps) > 0:
		step := c.Steps[c.Step]
		return c.stepWorkID(identity, c.Step, step.Undo == Send && step.reversal != 0)
	case c.Round == 0:
		return c.ID
	default:
		return digest(identity, c.Method, c.Key, strconv.Itoa(int(c.Round)))
	}
}

// UndoesWorkID returns the id of the work that the current work undoes, or "".
func (c *Call) UndoesWorkID(identity string) string {
	if !c.AtUndo() {
		return ""
	}
	return c.stepWorkID(identity, c.Step, false)
}

// stepWorkID goes by the step's name, since a call that is repeated after a restore may find other steps around it.
func (c *Call) stepWorkID(identity string, i int, undo bool) string {
	step, direction := c.Steps[i], "do"
	if undo {
		direction = "undo"
	} else if c.Round == 0 && i == 0 && step.renewals == 0 {
		return c.ID
	}
	return digest(identity, c.Method, c.Key, strconv.Itoa(int(step.renewals)+1), step.Name, direction)
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return idEncoding.EncodeToString(sum[:idBytes])
}

// Sent reports whether any attempt may have had an effect.
func (c *Call) Sent() bool { return c.sendings() > 0 }

func (c *Call) sendings() int32 { return c.Attempts - c.unsent }

// workSent is Sent for the current round alone.
func (c *Call) workSent() bool { return c.sendings() > c.earlierSendings }

// noteRejection records that whoever does the work has rejected it, and so would reject it again.
func (c *Call) noteRejection(reason *activev1.Failure) {
	const kept = 20
	c.roundRejected = true
	if !slices.Contains(c.rejections, hashOf(reason)) {
		c.rejections = append(slices.Clip(c.rejections[max(0, len(c.rejections)-kept+1):]), hashOf(reason))
	}
}

// wasRejectedFor asks the history too, which alone knows of a rejection before schema 3.
func (c *Call) wasRejectedFor(reason *activev1.Failure) bool {
	return slices.Contains(c.rejections, hashOf(reason)) ||
		slices.ContainsFunc(c.History, func(a *activev1.Attempt) bool { return proto.Equal(a.GetFailure(), reason) })
}

func hashOf(reason *activev1.Failure) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(reason.GetMessage()))
	return hash.Sum64()
}

// renewIfRejected makes a call that is being reopened new work, if its old work was rejected.
func (c *Call) renewIfRejected() {
	if c.State == Rejected {
		c.noteRejection(c.Failure)
	}
	if c.Once && c.roundRejected {
		c.Round, c.earlierSendings, c.roundRejected = max(c.Round, 1)+1, c.sendings(), false
	}
}
