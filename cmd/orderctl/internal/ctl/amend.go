package ctl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/orderd/orderd/cmd/orderctl/internal/orderfile"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/ordermask"
)

type amendCommand struct {
	orderArgument
	contents
	Set   []setting   `sep:"none" placeholder:"PATH=TEXT" help:"Set one key, as in payload.address.city=Bonn. For a number or other JSON, write payload.floor:=3. Repeatable."`
	Clear []clearable `placeholder:"PATH" help:"Empty customer, items, currency, metadata, payload, start-time or expire-time, or remove one key, as in payload.note."`
	Force bool        `help:"Also amend an order that has reached a backend, which may have acted on it."`
	auditReason
}

func (amendCommand) Help() string {
	return "What no flag names stays as it is. --item replaces all the items, --payload the whole payload, and --metadata one key."
}

func (c *amendCommand) Validate() error {
	_, err := c.amendment()
	return err
}

// amendment returns the request, whose mask names just what the flags do.
func (c *amendCommand) amendment() (*ordersv1.AmendOrderRequest, error) {
	order := c.request(c.Number)
	var paths []string
	for path, given := range map[string]bool{
		"items": order.Items != nil, "currency": order.Currency != "", "payload": order.Payload != nil,
		"start_time": order.StartTime != nil, "expire_time": order.ExpireTime != nil, "customer": order.Customer != "", "priority": c.Priority != nil,
	} {
		if given {
			paths = append(paths, path)
		}
	}
	for key := range order.GetMetadata() {
		paths = append(paths, "metadata."+key)
	}
	for _, set := range c.Set {
		if slices.Contains(paths, set.path) {
			return nil, fmt.Errorf("%s is given twice", set.path)
		}
		paths = append(paths, set.path)
		if err := set.applyTo(order); err != nil {
			return nil, fmt.Errorf("--set: %w", err)
		}
	}
	for _, path := range c.Clear {
		paths = append(paths, string(path))
	}
	if len(paths) == 0 {
		return nil, errors.New("say what to change, such as --item, --set or --expire-time")
	}
	return &ordersv1.AmendOrderRequest{Order: order, UpdateMask: &fieldmaskpb.FieldMask{Paths: paths}, Force: c.Force, Reason: c.Reason}, nil
}

func (c *amendCommand) Run(ctx context.Context, a app) error {
	request, err := c.amendment()
	if err != nil {
		return err
	}
	order, err := a.Orders.AmendOrder(ctx, request)
	if fault.OverrideOf(err) == fault.Force {
		return advised(err, "To amend it all the same, add --force.")
	}
	if err := a.showOrder(order, err); err != nil {
		return err
	}
	// After a rejection the backend has done nothing, and the next try is new work to it.
	if c.Force && order.GetAttemptCount() > 0 && order.GetStatus() != ordersv1.Status_STATUS_REJECTED {
		a.note("If the backend has acted on an earlier attempt, it will answer as before and ignore the change. Check there what it did.")
	}
	switch order.GetStatus() {
	case ordersv1.Status_STATUS_FAILED:
		a.note("The order stays failed. To send it, run: orderctl ticket retry %s", order.GetTicketId())
	case ordersv1.Status_STATUS_REJECTED, ordersv1.Status_STATUS_CANCELLED:
		a.note("The order is %s. To send it, run: orderctl ticket retry %s --force", enumText(order.GetStatus()), order.GetTicketId())
	}
	return nil
}

// A setting is PATH=TEXT, or for the payload also PATH:=JSON. Text is never taken
// for a number, or a postcode would change its type with its digits.
type setting struct {
	path  string
	value *structpb.Value
}

func (s *setting) UnmarshalText(text []byte) error {
	path, value, found := strings.Cut(string(text), "=")
	path, isJSON := strings.CutSuffix(path, ":")
	s.path, s.value = path, structpb.NewStringValue(value)
	switch {
	case !found || !namesAKey(path):
		return fmt.Errorf("%q is not payload.KEY=TEXT or metadata.KEY=TEXT; the other fields have flags of their own", text)
	case !isJSON:
		return nil
	case strings.HasPrefix(path, "metadata."):
		return fmt.Errorf("metadata holds only text, so write %s=", path)
	case !json.Valid([]byte(value)):
		return fmt.Errorf("%q is not JSON; for text, write %s=", value, path)
	}
	holder, err := orderfile.Payload(fmt.Appendf(nil, `{"value":%s}`, value))
	s.value = holder.GetFields()["value"]
	return err
}

func (s setting) applyTo(order *ordersv1.OrderRequest) error {
	if key, ok := strings.CutPrefix(s.path, "metadata."); ok {
		proto.Merge(order, &ordersv1.OrderRequest{Metadata: map[string]string{key: s.value.GetStringValue()}})
		return nil
	}
	return ordermask.SetInPayload(order, s.path, s.value)
}

// A clearable is the path of something that an order can do without.
type clearable string

func (c *clearable) UnmarshalText(text []byte) error {
	path := string(text)
	if !namesAKey(path) {
		path = strings.ReplaceAll(path, "-", "_")
		if !slices.Contains([]string{"customer", "items", "currency", "metadata", "payload", "start_time", "expire_time"}, path) {
			return fmt.Errorf("%q is not items, currency, customer, metadata, payload, start-time, expire-time, metadata.KEY or payload.KEY", text)
		}
	}
	*c = clearable(path)
	return nil
}

func namesAKey(path string) bool {
	field, key, _ := strings.Cut(path, ".")
	return key != "" && (field == "metadata" || field == "payload")
}
