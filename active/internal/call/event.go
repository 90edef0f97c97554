package call

import (
	"google.golang.org/protobuf/proto"

	storedv1 "github.com/orderd/orderd/active/internal/gen/stored/v1"
)

// Event says that a once call has reached a final state, or was reopened.
type Event struct {
	Seq   int64
	State State
}

// A Cursor is a place in the feed of events. Only package queue knows its format.
type Cursor string

// EncodeEvents returns the stored form of one commit's events.
func EncodeEvents(events []Event) []byte {
	stored := storedv1.Events{Seqs: make([]int64, len(events)), States: make([]int32, len(events))}
	for i, event := range events {
		stored.Seqs[i], stored.States[i] = event.Seq, int32(event.State)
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
		events[i] = Event{stored.GetSeqs()[i], State(stored.GetStates()[i])}
	}
	return events, nil
}
