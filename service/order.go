package service

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/orderd/orderd/active"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/orderspec"
)

var statuses = map[active.State]ordersv1.Status{
	active.Queued:    ordersv1.Status_STATUS_ACCEPTED,
	active.Retrying:  ordersv1.Status_STATUS_ACCEPTED,
	active.Running:   ordersv1.Status_STATUS_PROCESSING,
	active.Succeeded: ordersv1.Status_STATUS_CONFIRMED,
	active.Rejected:  ordersv1.Status_STATUS_REJECTED,
	active.Exhausted: ordersv1.Status_STATUS_FAILED,
	active.Cancelled: ordersv1.Status_STATUS_CANCELLED,
}

func statesOf(status ordersv1.Status) (states []active.State) {
	for state, itsStatus := range statuses {
		if itsStatus == status {
			states = append(states, state)
		}
	}
	slices.Sort(states)
	return states
}

// detailsOf returns what follows from the request alone.
func detailsOf(request *ordersv1.OrderRequest) *ordersv1.OrderDetails {
	return &ordersv1.OrderDetails{
		OrderId:     request.GetOrderId(),
		OrderNumber: cmp.Or(request.GetOrderNumber(), strconv.FormatInt(request.GetOrderId(), 10)),
		Payload:     request.GetPayload(),
		StartTime:   request.GetStartTime(),
		ExpireTime:  request.GetExpireTime(),
		Account:     request.GetAccount(),
		Items:       request.GetItems(),
		Currency:    request.GetCurrency(),
		Metadata:    request.GetMetadata(),
		Customer:    request.GetCustomer(),
		Priority:    request.GetPriority(),
		Total:       totalOf(request.GetItems()),
	}
}

// totalOf relies on validation to have refused a total that does not fit. If only a step on the way overflows, that cancels out.
func totalOf(items []*ordersv1.Item) (total int64) {
	for _, item := range items {
		total += item.GetQuantity() * item.GetUnitPrice()
	}
	return total
}

// orderOf returns an Order call as an order.
func orderOf(call active.Call) *ordersv1.OrderDetails {
	ticket := call.Ticket
	request, decoded := call.Request.(*ordersv1.OrderRequest)
	if !decoded { // it still shows up, with what its ticket knows
		request = &ordersv1.OrderRequest{Account: ticket.GetGroup()}
		request.OrderId, request.OrderNumber = orderspec.NumberFields(ticket.GetKey())
	}
	order := detailsOf(request)
	order.Status, order.Reason, order.Receipt = statuses[call.State], call.Reason, receiptOf(ticket.GetResult())
	order.TicketId, order.WorkId, order.AttemptCount = ticket.GetId(), call.WorkID, ticket.GetAttemptCount()
	order.CreateTime, order.FinishTime, order.RetryTime = ticket.GetCreateTime(), ticket.GetFinishTime(), ticket.GetRetryTime()
	order.Progress = ticket.GetProgress()
	order.WaitingFor, order.AmendCount, order.Backend = ticket.GetWaitingFor(), int32(call.Amendments), call.Backend
	showSteps(order, call.Steps)
	if call.Erased {
		order.Erased, order.Items = true, nil // Its one item stands for the total; see Redact.
	}
	return order
}
