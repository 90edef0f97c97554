package service

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/orderd/orderd/active"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

var stepStates = map[active.StepState]ordersv1.StepState{
	active.StepPending:  ordersv1.StepState_STEP_STATE_PENDING,
	active.StepStarted:  ordersv1.StepState_STEP_STATE_STARTED,
	active.StepDone:     ordersv1.StepState_STEP_STATE_DONE,
	active.StepRejected: ordersv1.StepState_STEP_STATE_REJECTED,
	active.StepUndoing:  ordersv1.StepState_STEP_STATE_UNDOING,
	active.StepUndone:   ordersv1.StepState_STEP_STATE_UNDONE,
}

// showSteps adds its steps to an order, unless they are nil.
func showSteps(order *ordersv1.OrderDetails, steps *active.Steps) {
	if steps == nil {
		return
	}
	order.Step, order.Undoing, order.UndoesWorkId = steps.At, steps.Undoing, steps.UndoesWorkID
	order.Steps = make([]*ordersv1.Step, len(steps.List))
	for i, step := range steps.List {
		shown := &ordersv1.Step{
			Name: step.Name, State: stepStates[step.State], Reason: step.Reason,
			Receipt: receiptOf(step.Result), UndoReceipt: receiptOf(step.UndoResult),
		}
		if step.State != active.StepPending {
			shown.Backend = step.Backend
		}
		if !step.Changed.IsZero() {
			shown.UpdateTime = timestamppb.New(step.Changed)
		}
		order.Steps[i] = shown
	}
}

func receiptOf(result *anypb.Any) string {
	if result == nil {
		return ""
	}
	var receipt wrapperspb.StringValue
	_ = result.UnmarshalTo(&receipt) // A damaged one reads as empty.
	return receipt.GetValue()
}

// perform has the backend do the order's current work.
func (s *servant) perform(ctx context.Context, order *ordersv1.OrderDetails) (receipt string, _ error) {
	if order.GetUndoesWorkId() == "" {
		return s.backend.Fulfill(ctx, order)
	}
	undoer, can := s.backend.(Undoer)
	if !can { // This must not pass for a refusal, which would let a cancelled order go on.
		return "", status.Errorf(codes.Internal, "the backend %s has no Undo method", order.GetBackend())
	}
	return undoer.Undo(ctx, order)
}
