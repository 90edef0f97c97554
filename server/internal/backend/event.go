package backend

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/orderd/orderd/active"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// The types of the events that ask a backend for something.
const (
	fulfillEvent = "order.fulfill"
	undoEvent    = "order.undo"
	detailsEvent = "order.details"
)

type event struct {
	Type string `json:"type"`
	// Reason is set in notifications alone. It is the order's at Timestamp, while Data may be newer.
	Reason *string `json:"reason,omitempty"`
	// Timestamp is when the call was accepted or the event happened, so no attempt changes it.
	Timestamp time.Time       `json:"timestamp"`
	Data      json.RawMessage `json:"data"` // filled in by encode

	order *ordersv1.OrderDetails
}

// encode returns the event as one line of JSON, with the order as its data.
func (e event) encode() ([]byte, error) {
	data, err := protojson.MarshalOptions{EmitUnpopulated: true}.Marshal(e.order)
	if err != nil {
		return nil, fmt.Errorf("encoding the order: %w", err)
	}
	e.Timestamp, e.Data = e.Timestamp.UTC(), data
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(e); err != nil {
		return nil, fmt.Errorf("encoding the event: %w", err)
	}
	return bytes.TrimSpace(line.Bytes()), nil
}

// id returns the event's webhook-id. The steps of an order share a ticket, so
// a receiver that went by the ticket id would take a later step for a repeat.
func (e event) id(ctx context.Context) string {
	attempt := active.Current(ctx)
	if len(e.order.GetSteps()) > 0 {
		return attempt.WorkID
	}
	return attempt.TicketID
}
