package dashboard

import (
	"context"
	"slices"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/text"
)

// countedOrders is the most orders of one kind that the overview reads in order to count them.
const countedOrders = 100

// stuck is the orders that do not move by themselves, or have not so far.
type stuck struct {
	Troubles   []*trouble
	Failed     int64
	MoreFailed bool  // than were counted
	expired    int64 // lately, before they were sent
}

// A trouble is one error at one backend, and the orders that have it.
type trouble struct {
	Backend, Error string
	Orders         []orderRow
}

func (t trouble) Shown() []orderRow { return firstRows(t.Orders) }

// Hidden counts the orders that were read and do not fit.
func (t trouble) Hidden() int { return len(t.Orders) - len(t.Shown()) }

func (s *stuck) Shown() []*trouble { return firstRows(s.Troubles) }

func (d *Dashboard) readStuck(ctx context.Context, survey *activev1.Survey) (*stuck, error) {
	// The survey's orders come first. They tend to be old, and so at the far end of any list.
	var orders []*ordersv1.OrderDetails
	for _, key := range slices.Concat(firstRows(survey.GetFailingUndoKeys()), firstRows(survey.GetStallingKeys())) {
		if order, err := d.getOrder(ctx, key); err == nil && order.GetFinishTime() == nil {
			orders = append(orders, order)
		}
	}
	failed, err := d.api.ListOrders(ctx, &ordersv1.ListOrdersRequest{Status: ordersv1.Status_STATUS_FAILED, PageSize: countedOrders})
	if err != nil {
		return nil, err
	}
	retrying, err := d.api.ListOrders(ctx, &ordersv1.ListOrdersRequest{WaitingFor: activev1.Wait_WAIT_RETRY, PageSize: pageSize})
	if err != nil {
		return nil, err
	}
	// A list by finish time would read every order that has finished lately, at each refresh.
	cancelled, err := d.api.ListOrders(ctx, &ordersv1.ListOrdersRequest{Status: ordersv1.Status_STATUS_CANCELLED, PageSize: countedOrders})
	if err != nil {
		return nil, err
	}
	s := &stuck{Failed: int64(len(failed.GetOrders())), MoreFailed: failed.GetNextPageToken() != ""}
	for _, order := range cancelled.GetOrders() {
		if finish := order.GetFinishTime(); age(finish) < lately && expired(order) && finish.AsTime().After(order.GetExpireTime().AsTime()) {
			s.expired++
		}
	}
	listed := map[string]bool{}
	for _, order := range slices.Concat(orders, failed.GetOrders(), retrying.GetOrders()) {
		if !listed[order.GetTicketId()] {
			listed[order.GetTicketId()] = true
			s.add(rowOf(order, survey))
		}
	}
	return s, nil
}

func (s *stuck) add(order orderRow) {
	backend, reason := order.GetBackend(), text.Gist(order.GetReason())
	i := slices.IndexFunc(s.Troubles, func(t *trouble) bool { return t.Backend == backend && t.Error == reason })
	if i < 0 {
		i, s.Troubles = len(s.Troubles), append(s.Troubles, &trouble{Backend: backend, Error: reason})
	}
	s.Troubles[i].Orders = append(s.Troubles[i].Orders, order)
}
