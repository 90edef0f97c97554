package ctl

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

var orderHeading = []string{"ORDER", "ACCOUNT", "STATUS", "TOTAL (MINOR)", "ATTEMPTS", "CREATED", "REASON"}

func orderRow(order *ordersv1.OrderDetails) []string {
	return []string{
		string(numberOf(order)), shorten(accountOf(order)), enumText(order.GetStatus()), total(order),
		number(order.GetAttemptCount()), localTime(order.GetCreateTime()), reasonOrWait(order.GetReason(), order.GetWaitingFor()),
	}
}

// accountOf marks an erased order where its account would be.
func accountOf(order *ordersv1.OrderDetails) string {
	if order.GetErased() {
		return "(erased)"
	}
	return order.GetAccount()
}

// reasonOrWait lets a list say why an order is not moving, without a column
// that would shift those that scripts read.
func reasonOrWait(reason string, wait activev1.Wait) string {
	if reason != "" || wait == activev1.Wait_WAIT_UNSPECIFIED {
		return shorten(reason)
	}
	return "waiting for " + waitingFor(wait)
}

// showOrder prints what a call of OrderService returned.
func (c *console) showOrder(order *ordersv1.OrderDetails, err error) error {
	if err == nil {
		c.show(order, orderTable(order))
	}
	return err
}

func orderTable(order *ordersv1.OrderDetails) table {
	var t table
	t.field("Order", string(numberOf(order)))
	t.field("Account", order.GetAccount())
	t.field("Status", enumText(order.GetStatus()))
	if order.GetErased() {
		t.field("Erased", "yes, so only its number, status, total and times are left")
	}
	t.field("Waiting for", waitingFor(order.GetWaitingFor()))
	t.field("Reason", order.GetReason())
	for _, item := range order.GetItems() {
		t.field("Item", fmt.Sprintf("%d × %s at %d", item.GetQuantity(), item.GetSku(), item.GetUnitPrice()))
	}
	if order.GetCurrency() != "" {
		t.field("Total", total(order)+" (minor units)")
	}
	for _, key := range slices.Sorted(maps.Keys(order.GetMetadata())) {
		t.field("Metadata", key+"="+order.GetMetadata()[key])
	}
	t.field("Payload", payloadText(order.GetPayload()))
	t.field("Receipt", order.GetReceipt())
	t.field("Details", order.GetDetails())
	t.field("Attempts", number(order.GetAttemptCount()))
	if order.GetAmendCount() > 0 {
		t.field("Amendments", number(order.GetAmendCount()))
	}
	t.field("Created", localTime(order.GetCreateTime()))
	t.field("Start time", localTime(order.GetStartTime()))
	t.field("Expiry time", localTime(order.GetExpireTime()))
	t.field("Next attempt", localTime(order.GetRetryTime()))
	t.field("Finished", localTime(order.GetFinishTime()))
	t.field("Ticket", order.GetTicketId())
	t.field("Work id", order.GetWorkId())
	return t
}

func total(order *ordersv1.OrderDetails) string {
	return strings.TrimSpace(number(order.GetTotal()) + " " + order.GetCurrency())
}

var ticketHeading = []string{"TICKET", "METHOD", "KEY", "GROUP", "STATE", "ATTEMPTS", "CREATED", "FAILURE"}

func ticketRow(ticket *activev1.Ticket) []string {
	return []string{
		ticket.GetId(), path.Base(ticket.GetMethod()), shorten(ticket.GetKey()), shorten(ticket.GetGroup()), enumText(ticket.GetState()),
		number(ticket.GetAttemptCount()), localTime(ticket.GetCreateTime()), shorten(ticket.GetFailure().GetMessage()),
	}
}

// showTicket prints what a call of TicketService returned.
func (c *console) showTicket(ticket *activev1.Ticket, err error) error {
	if err != nil {
		return err
	}
	var t table
	t.field("Ticket", ticket.GetId())
	t.field("Method", ticket.GetMethod())
	t.field("Key", ticket.GetKey())
	t.field("Group", ticket.GetGroup())
	t.field("State", enumText(ticket.GetState()))
	t.field("Waiting for", waitingFor(ticket.GetWaitingFor()))
	if ticket.GetCancelRequested() {
		t.field("Cancel", "requested")
	}
	t.field("Progress", ticket.GetProgress())
	if failure := ticket.GetFailure(); failure != nil {
		t.field("Failure", fmt.Sprintf("%s: %s", codes.Code(failure.GetCode()), failure.GetMessage()))
	}
	t.field("Attempts", number(ticket.GetAttemptCount()))
	t.field("Created", localTime(ticket.GetCreateTime()))
	t.field("Next attempt", localTime(ticket.GetRetryTime()))
	t.field("Finished", localTime(ticket.GetFinishTime()))

	var attempts, stacks table
	for _, attempt := range ticket.GetAttempts() {
		attempts = append(attempts, attemptRow(attempt, ticket.GetWaitingFor()))
		stacks.field(fmt.Sprintf("Stack of attempt %d", attempt.GetNumber()), strings.ReplaceAll(attempt.GetStack(), "\t", "  "))
	}
	c.show(ticket, t, resultTable(ticket), attempts.under("ATTEMPT", "OUTCOME", "NODE", "WORKER", "STARTED", "TOOK", "FAILURE"), stacks)
	return nil
}

func attemptRow(attempt *activev1.Attempt, wait activev1.Wait) []string {
	outcome, took := "running", ""
	if end := attempt.GetEndTime(); end != nil {
		outcome = enumText(attempt.GetOutcome())
		took = end.AsTime().Sub(attempt.GetStartTime().AsTime()).Round(time.Millisecond).String()
	} else if wait == activev1.Wait_WAIT_CALLBACK {
		outcome = "awaiting callback"
	}
	return []string{
		number(attempt.GetNumber()), outcome, attempt.GetNode(), number(attempt.GetWorker()),
		localTime(attempt.GetStartTime()), took, attempt.GetFailure().GetMessage(),
	}
}

func resultTable(ticket *activev1.Ticket) table {
	var t table
	result, _ := ticket.GetResult().UnmarshalNew()
	switch result := result.(type) {
	case *ordersv1.OrderDetails:
		return orderTable(result)
	case *wrapperspb.StringValue:
		t.field("Result", result.GetValue())
	default:
		t.field("Result type", string(ticket.GetResult().MessageName()))
	}
	return t
}

// showPool prints what a call of PoolService returned.
func (c *console) showPool(pool *activev1.Pool, err error) error {
	if err != nil {
		return err
	}
	var t, busy table
	for _, worker := range pool.GetWorkers() {
		if worker.GetTicketId() != "" {
			busy = append(busy, []string{number(worker.GetNumber()), worker.GetTicketId(), age(worker.GetStartTime()), age(worker.GetHeartbeatTime())})
		}
	}
	state := "running"
	if pool.GetPaused() {
		state = "paused, until orderctl pool resume"
	} else if slices.ContainsFunc(pool.GetLimits(), (*activev1.Limit).GetPaused) {
		state = "running, except for what is paused below"
	}
	t.field("Pool", state)
	t.field("Calls", fmt.Sprintf("%d queued, %d running, %d retrying", pool.GetQueued(), pool.GetRunning(), pool.GetRetrying()))
	t.field("Node", pool.GetNode())
	t.field("Workers", fmt.Sprintf("%d of %d busy", len(busy), len(pool.GetWorkers())))
	t.field("Succeeded", number(pool.GetSucceeded()))
	t.field("Replaced", number(pool.GetReplaced()))
	t.field("Abandoned", number(pool.GetAbandoned()))
	c.show(pool, t, limitTable(pool.GetLimits()), busy.under("WORKER", "TICKET", "RUNNING FOR", "SILENT FOR"))
	return nil
}

// field adds a named value, unless it is empty. Further lines of the value are
// indented, so that none can pass for a field.
func (t *table) field(name, value string) {
	for line := range strings.Lines(value) {
		*t = append(*t, []string{name, strings.TrimRight(line, "\r\n")})
		name = ""
	}
}

// under puts a heading on a table that has rows.
func (t table) under(heading ...string) table {
	if len(t) == 0 {
		return nil
	}
	return append(table{heading}, t...)
}

var waits = map[activev1.Wait]string{
	activev1.Wait_WAIT_UNSPECIFIED:  "",
	activev1.Wait_WAIT_WORKER:       "a free worker",
	activev1.Wait_WAIT_EARLIER_CALL: "an earlier call on the order",
	activev1.Wait_WAIT_START_TIME:   "its start time",
	activev1.Wait_WAIT_RETRY:        "its next attempt",
	activev1.Wait_WAIT_CALLBACK:     "the backend's callback",
	activev1.Wait_WAIT_PAUSE:        "the end of a pause",
	activev1.Wait_WAIT_LIMIT:        "room under a limit",
	activev1.Wait_WAIT_PACING:       "the backend to recover",
	activev1.Wait_WAIT_BACKEND:      "its backend to fetch it, or to be configured",
}

// waitingFor puts into words why the server says that a call is not running.
func waitingFor(wait activev1.Wait) string {
	if phrase, ok := waits[wait]; ok {
		return phrase
	}
	return fmt.Sprintf("something that a newer orderctl can name (%d)", wait)
}

// enumText turns an enum's OUTCOME_TIMED_OUT into "timed out".
func enumText(enum fmt.Stringer) string {
	name := enum.String()
	return strings.ToLower(strings.ReplaceAll(name[strings.Index(name, "_")+1:], "_", " "))
}

// shorten keeps one long text from widening a whole list.
func shorten(text string) string {
	const width = 48
	runes := []rune(strings.TrimSpace(text))
	if len(runes) > width {
		runes = append(runes[:width-1], '…')
	}
	return string(runes)
}

func number[T int32 | int64](n T) string { return strconv.FormatInt(int64(n), 10) }

func localTime(at *timestamppb.Timestamp) string {
	if at == nil {
		return ""
	}
	return at.AsTime().Local().Format(time.DateTime)
}

func age(at *timestamppb.Timestamp) string {
	return max(time.Since(at.AsTime()), 0).Round(100 * time.Millisecond).String()
}
