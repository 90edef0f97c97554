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
	"github.com/orderd/orderd/internal/text"
)

var orderHeading = []string{"ORDER", "ACCOUNT", "STATUS", "TOTAL (MINOR)", "ATTEMPTS", "CREATED", "REASON"}

func orderRow(order *ordersv1.OrderDetails) []string {
	account := shorten(order.GetAccount())
	if order.GetErased() {
		account = strings.TrimSpace(account + " (erased)")
	}
	return []string{
		string(numberOf(order)), account, enumText(order.GetStatus()), total(order),
		number(order.GetAttemptCount()), localTime(order.GetCreateTime()), whereAndWhy(order),
	}
}

// whereAndWhy lets a list say which step an order is at and why it is not moving,
// without columns that would shift those that scripts read.
func whereAndWhy(order *ordersv1.OrderDetails) string {
	why := gist(order.GetReason())
	if why == "" && order.GetWaitingFor() != activev1.Wait_WAIT_UNSPECIFIED {
		why = "waiting for " + waitingFor(order.GetWaitingFor())
	}
	if order.GetStep() == "" {
		return why
	}
	return withDetail(stepText(order.GetStep(), order.GetUndoing()), why)
}

func stepText(step string, undoing bool) string {
	if undoing {
		return "undoing " + step
	}
	return step
}

// showOrder prints what a call of OrderService returned.
func (c *console) showOrder(order *ordersv1.OrderDetails, err error) error {
	if err == nil {
		c.show(order, orderTable(order), stepTable(order))
	}
	return err
}

func orderTable(order *ordersv1.OrderDetails) table {
	var t table
	t.field("Order", string(numberOf(order)))
	t.field("Account", order.GetAccount())
	t.field("Customer", order.GetCustomer())
	t.field("Status", enumText(order.GetStatus()))
	if order.GetErased() {
		t.field("Erased", "yes, so what it said about people is gone")
	}
	if order.GetPriority() != ordersv1.Priority_PRIORITY_UNSPECIFIED {
		t.field("Priority", enumText(order.GetPriority()))
	}
	t.field("Step", stepText(order.GetStep(), order.GetUndoing()))
	if order.GetFinishTime() == nil || len(order.GetSteps()) == 0 { // The last backend of a rejected order is not the one that rejected it.
		t.field("Backend", order.GetBackend())
	}
	t.field("Progress", order.GetProgress())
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
	t.field("Undoes work", order.GetUndoesWorkId())
	return t
}

// stepTable shortens no receipt, since an operator needs it to undo a step by hand.
func stepTable(order *ordersv1.OrderDetails) table {
	var t table
	for _, step := range order.GetSteps() {
		var answers table
		answers.field("receipt:", step.GetReceipt())
		answers.field("reason:", step.GetReason())
		answers.field("undone:", step.GetUndoReceipt())
		row := []string{step.GetName(), step.GetBackend(), strings.ToLower(strings.TrimPrefix(step.GetState().String(), "STEP_STATE_")), localTime(step.GetUpdateTime())}
		if len(answers) == 0 {
			t = append(t, row)
		}
		for _, answer := range answers {
			t, row = append(t, append(row, answer...)), make([]string, len(row))
		}
	}
	return t.under("STEP", "BACKEND", "STATE", "SINCE", "ANSWER")
}

func total(order *ordersv1.OrderDetails) string {
	return strings.TrimSpace(number(order.GetTotal()) + " " + order.GetCurrency())
}

var ticketHeading = []string{"TICKET", "METHOD", "KEY", "GROUP", "STATE", "ATTEMPTS", "CREATED", "FAILURE"}

func ticketRow(ticket *activev1.Ticket) []string {
	return []string{
		ticket.GetId(), path.Base(ticket.GetMethod()), shorten(ticket.GetKey()), shorten(ticket.GetGroup()), enumText(ticket.GetState()),
		number(ticket.GetAttemptCount()), localTime(ticket.GetCreateTime()), gist(ticket.GetFailure().GetMessage()),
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
	t.field("Callback due", localTime(ticket.GetStallTime()))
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
		attemptName(attempt), outcome, attempt.GetNode(), number(attempt.GetWorker()),
		localTime(attempt.GetStartTime()), took, attempt.GetFailure().GetMessage(),
	}
}

// attemptName is an attempt's number, and its step if it has one.
func attemptName(attempt *activev1.Attempt) string {
	if attempt.GetStep() == "" {
		return number(attempt.GetNumber())
	}
	return fmt.Sprintf("%d (%s)", attempt.GetNumber(), stepText(attempt.GetStep(), attempt.GetUndo()))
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
func shorten(cell string) string { return shortenTo(48, cell) }

func shortenTo(width int, cell string) string {
	runes := []rune(strings.TrimSpace(cell))
	if len(runes) > width {
		runes = append(runes[:width-1], '…')
	}
	return string(runes)
}

// gist shortens a failure to its useful part. It ends its row, so it has more room than other cells.
func gist(failure string) string { return shortenTo(120, text.Gist(failure)) }

func number[T int32 | int64](n T) string { return strconv.FormatInt(int64(n), 10) }

func localTime(at *timestamppb.Timestamp) string {
	if at == nil {
		return ""
	}
	return at.AsTime().Local().Format(time.DateTime)
}

func age(at *timestamppb.Timestamp) string {
	if at == nil {
		return "-"
	}
	return max(time.Since(at.AsTime()), 0).Round(100 * time.Millisecond).String()
}
