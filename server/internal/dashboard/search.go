package dashboard

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

type searchView struct {
	Query   string
	Matches []match
}

type match struct{ Kind, Name, Link, Detail string }

// find goes to the order, ticket, account or customer that the search box names. If it names
// several, as 4 may name an order and an account, it lists them.
func (d *Dashboard) find(w http.ResponseWriter, r *http.Request) error {
	query := d.unpadded(r.Context(), field(r, "q"))
	if query == "" {
		http.Redirect(w, r, "/orders", http.StatusSeeOther)
		return nil
	}
	view := searchView{Query: query}
	for _, search := range []func(context.Context, string) (match, error){d.matchOrder, d.matchTicket, d.matchAccount, d.matchCustomer} {
		switch found, err := search(r.Context(), query); status.Code(err) {
		case codes.OK:
			view.Matches = append(view.Matches, found)
		case codes.NotFound, codes.InvalidArgument:
		default:
			return err
		}
	}
	switch len(view.Matches) {
	case 0:
		return status.Errorf(codes.NotFound, "No order, ticket, account or customer is called “%s”.", query)
	case 1:
		http.Redirect(w, r, view.Matches[0].Link, http.StatusSeeOther)
	default:
		d.render(w, r, http.StatusOK, searchPage, view)
	}
	return nil
}

// unpadded drops the blanks that come along when a name is pasted, unless they are part of an order's number.
func (d *Dashboard) unpadded(ctx context.Context, typed string) string {
	trimmed := strings.TrimSpace(typed)
	if trimmed != typed {
		if _, err := d.getOrder(ctx, typed); err == nil {
			return typed
		}
	}
	return trimmed
}

func (d *Dashboard) matchOrder(ctx context.Context, query string) (match, error) {
	order, err := d.getOrder(ctx, query)
	number := order.GetOrderNumber()
	whose := "for " + order.GetAccount()
	if order.GetErased() {
		whose = "and erased"
	}
	return match{"Order", number, orderPath(number), label(order.GetStatus()) + ", " + whose}, err
}

func (d *Dashboard) matchTicket(ctx context.Context, query string) (match, error) {
	ticket, err := d.getTicket(ctx, query)
	if err != nil {
		return match{}, err
	}
	return match{"Ticket", ticket.GetId(), "/tickets/" + ticket.GetId(), d.callOf(ctx, ticket).Name()}, nil
}

func (d *Dashboard) matchAccount(ctx context.Context, query string) (match, error) {
	return d.matchList(ctx, "Account", query, &ordersv1.ListOrdersRequest{Account: query, PageSize: 1})
}

func (d *Dashboard) matchCustomer(ctx context.Context, query string) (match, error) {
	return d.matchList(ctx, "Customer", query, &ordersv1.ListOrdersRequest{Customer: &query, PageSize: 1})
}

// matchList finds somebody who has orders. In lower case, the kind is the filter of the orders' page.
func (d *Dashboard) matchList(ctx context.Context, kind, name string, request *ordersv1.ListOrdersRequest) (match, error) {
	page, err := d.api.ListOrders(ctx, request)
	if err != nil {
		return match{}, err
	}
	if len(page.GetOrders()) == 0 {
		return match{}, status.Error(codes.NotFound, "no orders")
	}
	link := "/orders?" + url.Values{strings.ToLower(kind): {name}}.Encode()
	return match{kind, name, link, "Last ordered " + ago(page.GetOrders()[0].GetCreateTime())}, nil
}
