package ctl

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/orderd/orderd/client"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
)

// Scripts depend on these numbers.
const (
	exitOK          = 0
	exitOther       = 1
	exitUsage       = 2
	exitRejected    = 3
	exitFailed      = 4
	exitNotFound    = 5
	exitUnavailable = 6
	exitDenied      = 7
	exitConflict    = 8
	exitInterrupted = 130
)

// A failure is an error as the user meets it.
type failure struct {
	exit    int
	message string
	advice  string // What to do about it, if the message does not say.
}

func (f *failure) Error() string { return f.message }

// advised returns the failure for an error, with advice that fits the command.
func advised(err error, advice string) error {
	f := *explain(err)
	f.advice = advice
	return &f
}

// orderErased is the reason for which an erased order can be neither changed nor sent again.
const orderErased = "ORDER_ERASED"

// report prints err, if there is one, and returns the exit code.
func (c *console) report(err error) int {
	if err == nil {
		return exitOK
	}
	f := explain(err)
	c.note("orderctl: %s", f.message)
	if f.advice != "" {
		c.note("%s", f.advice)
	}
	return f.exit
}

func explain(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	if call, ok := errors.AsType[*client.CallError](err); ok {
		return explainCall(call)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = status.FromContextError(err).Err()
	}
	// kong wraps a command's error, and status.Convert would quote the wrapping.
	refusal, ok := errors.AsType[statusError](err)
	if !ok {
		return &failure{exit: exitOther, message: err.Error()}
	}
	message := refusal.GRPCStatus().Message()
	switch client.Reason(refusal) {
	case orderErased:
		return &failure{exitConflict, message, "An erased order keeps its number and never runs again. A new order needs a new number."}
	case "BACKEND_NOT_FOUND":
		return &failure{exitNotFound, message, "Check --backend, and that the server's backends file gives it fetch: true."}
	}
	if client.Reason(refusal) == "TICKET_NOT_FOUND" {
		return &failure{exitNotFound, message, "Check the id and --server. An order's number is not its ticket, which orderctl get shows."}
	}
	switch refusal.GRPCStatus().Code() {
	case codes.InvalidArgument:
		return &failure{exit: exitUsage, message: message}
	case codes.NotFound:
		return &failure{exitNotFound, message, "Check the id and --server."}
	case codes.AlreadyExists:
		return &failure{exitConflict, message, "Use another id, or compare with orderctl get."}
	case codes.FailedPrecondition:
		return &failure{exit: exitConflict, message: message}
	case codes.Unauthenticated:
		return &failure{exitDenied, message, "Give a valid token with --token-file, --token or ORDERCTL_TOKEN."}
	case codes.PermissionDenied:
		return &failure{exitDenied, message, "Give such a token with --token-file, --token or ORDERCTL_TOKEN."}
	case codes.Unavailable:
		return &failure{exitUnavailable, message, "Check the server and its store, then run the command again. No order is stored twice."}
	case codes.DeadlineExceeded:
		return &failure{exitUnavailable, "timed out: " + message, "What the server has accepted goes on. Run the command again, or raise --timeout."}
	case codes.ResourceExhausted:
		if noRoom(refusal) {
			return &failure{exitUnavailable, message, "Try again later. If the queue is full, orderctl pool shows the backlog."}
		}
		return &failure{exit: exitUsage, message: message}
	case codes.Unimplemented:
		return &failure{exitOther, message, "Check that --server is the gRPC port of orderd."}
	default:
		return &failure{exitOther, message, "The server's log may say more."}
	}
}

type statusError interface {
	error
	GRPCStatus() *status.Status
}

func explainCall(call *client.CallError) *failure {
	id, cause := call.Ticket.GetId(), call.GRPCStatus()
	switch {
	case call.Ticket.GetState() == activev1.State_STATE_CANCELLED:
		return &failure{exit: exitFailed, message: fmt.Sprintf("ticket %s was cancelled", id)}
	case cause.Code() == codes.NotFound:
		return &failure{exit: exitNotFound, message: cause.Message()}
	default:
		return &failure{exitFailed, fmt.Sprintf("ticket %s failed: %s", id, cause.Message()), "See its attempts with: orderctl ticket get " + id}
	}
}

// outcomeError is the error of an order that ended other than confirmed.
func outcomeError(order *ordersv1.OrderDetails) error {
	id, reason := numberOf(order), order.GetReason()
	if order.GetErased() {
		reason = "its details have been erased"
	}
	switch order.GetStatus() {
	case ordersv1.Status_STATUS_REJECTED:
		return &failure{exit: exitRejected, message: fmt.Sprintf("order %s was rejected: %s", id, reason)}
	case ordersv1.Status_STATUS_FAILED:
		if order.GetErased() {
			return &failure{exit: exitFailed, message: fmt.Sprintf("order %s failed: %s", id, reason)}
		}
		if expiredBy(order, order.GetFinishTime().AsTime()) {
			return &failure{exitFailed, fmt.Sprintf("order %s failed: %s", id, reason), adviceToExtend(id)}
		}
		return &failure{
			exitFailed, fmt.Sprintf("order %s ran out of attempts: %s", id, reason),
			"Once the backend is well, run: orderctl ticket retry " + order.GetTicketId(),
		}
	case ordersv1.Status_STATUS_CANCELLED:
		return &failure{exit: exitFailed, message: withDetail(fmt.Sprintf("order %s was cancelled", id), reason)}
	default:
		return nil
	}
}

func adviceToExtend(expired orderNumber) string {
	return "To allow a retry, run: " + commandFor("amend --force --expire-time WHEN", expired)
}

// noRoom tells a full queue or a busy server from a message that is too large.
func noRoom(err error) bool {
	_, later := fault.Pause(err)
	return later && status.Code(err) == codes.ResourceExhausted
}
