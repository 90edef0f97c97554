package call

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	storedv1 "github.com/orderd/orderd/active/internal/gen/stored/v1"
)

// Event says that a once call has reached a final state, or was reopened.
//
// Its reason is kept on the call and not in the feed, so that erasing the call erases that too.
type Event struct {
	Seq   int64
	State State
	// Index counts the call's earlier events.
	Index int32
}

// A Cursor is a place in the feed of events. Only package feed knows its format.
type Cursor string

// maxPastEvents bounds the size of a call that is reopened again and again.
const maxPastEvents = 20

// A pastEvent is an event whose reason the call no longer shows.
type pastEvent struct {
	state  State
	reason string
}

// Reason says why the call has failed for good or, while it is unfinished, why it last failed.
func (c *Call) Reason() string {
	if c.State.Final() {
		return c.Failure.GetMessage()
	}
	if len(c.Steps) > 0 {
		return cmp.Or(c.undoing.obstacle, c.undoing.cause.GetMessage(), c.StepReason(c.Step))
	}
	for _, attempt := range slices.Backward(c.History) {
		if failure := attempt.GetFailure(); failure != nil {
			return failure.GetMessage()
		}
	}
	return ""
}

// Event returns the event of a call that has just finished or been reopened.
func (c *Call) Event() Event {
	if c.State.Final() {
		return Event{c.Seq, c.State, c.pastEventCount}
	}
	return Event{c.Seq, c.State, c.pastEventCount - 1}
}

// ReasonAt returns the call's reason at one of its events, or "" if that is no longer kept.
func (c *Call) ReasonAt(event Event) string {
	kept := len(c.pastEvents) - int(c.pastEventCount-event.Index)
	if !event.State.Final() {
		event.State = Queued // A call that is reopened may be scheduled in the same commit.
	}
	switch {
	case kept == len(c.pastEvents) && c.State.Final() && c.State == event.State:
		return c.Reason()
	case kept >= 0 && kept < len(c.pastEvents) && c.pastEvents[kept].state == event.State:
		return c.pastEvents[kept].reason
	default:
		return ""
	}
}

// keepReason records the call's state and reason as those of its latest event, ahead of a change to either.
func (c *Call) keepReason() { c.keepEvent(c.State, c.Reason()) }

func (c *Call) keepEvent(state State, reason string) {
	if c.Once {
		kept := c.pastEvents[max(0, len(c.pastEvents)-maxPastEvents+1):]
		c.pastEvents = append(slices.Clip(kept), pastEvent{state, reason})
		c.pastEventCount++
	}
}

// EncodeEvents returns the stored form of one commit's events.
func EncodeEvents(events []Event) []byte {
	stored := storedv1.Events{Seqs: make([]int64, len(events)), States: make([]int32, len(events))}
	for i, event := range events {
		stored.Seqs[i], stored.States[i] = event.Seq, int32(event.State)
		if event.Index != 0 {
			stored.Indexes = append(append(stored.Indexes, make([]int32, i-len(stored.Indexes))...), event.Index)
		}
	}
	encoded, _ := proto.Marshal(&stored) // Numbers always encode.
	return encoded
}

// DecodeEvents is the inverse of EncodeEvents.
func DecodeEvents(encoded []byte) ([]Event, error) {
	var stored storedv1.Events
	if err := proto.Unmarshal(encoded, &stored); err != nil {
		return nil, err
	}
	events := make([]Event, min(len(stored.GetSeqs()), len(stored.GetStates())))
	for i := range events {
		events[i] = Event{Seq: stored.GetSeqs()[i], State: State(stored.GetStates()[i])}
		if i < len(stored.GetIndexes()) {
			events[i].Index = stored.GetIndexes()[i]
		}
	}
	return events, nil
}
