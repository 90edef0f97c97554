// Package event is the JSON that webhooks and commands get.
package event

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// The types of the events that ask a backend for something.
const (
	Fulfill = "order.fulfill"
	Undo    = "order.undo"
	Details = "order.details"
)

// An Event asks a backend for something, or notifies of a change.
type Event struct {
	Type string `json:"type"`
	// Reason is set in notifications alone. It is the order's at Timestamp, while Order may be newer.
	Reason *string `json:"reason,omitempty"`
	// Timestamp is when the call was accepted or the event happened, so no attempt changes it.
	Timestamp time.Time              `json:"timestamp"`
	Order     *ordersv1.OrderDetails `json:"-"`
}

// Encode returns the event as one line, with the order as its data.
func (e Event) Encode() ([]byte, error) {
	data, err := protojson.MarshalOptions{EmitUnpopulated: true}.Marshal(e.Order)
	if err != nil {
		return nil, fmt.Errorf("encoding the order: %w", err)
	}
	e.Timestamp = e.Timestamp.UTC()
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err = encoder.Encode(struct {
		Event
		Data json.RawMessage `json:"data"`
	}{e, data})
	if err != nil {
		return nil, fmt.Errorf("encoding the event: %w", err)
	}
	return bytes.TrimSpace(line.Bytes()), nil
}
