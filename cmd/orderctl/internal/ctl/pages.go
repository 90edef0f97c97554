package ctl

import (
	"context"
	"iter"

	"google.golang.org/protobuf/proto"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

const largestPage = 1000

func (a app) allOrders(ctx context.Context, request *ordersv1.ListOrdersRequest) iter.Seq2[*ordersv1.OrderDetails, error] {
	return pages(func(token string) ([]*ordersv1.OrderDetails, string, error) {
		request.PageToken = token
		page, err := a.Orders.ListOrders(ctx, request)
		return page.GetOrders(), page.GetNextPageToken(), err
	})
}

func (a app) hasOrders(ctx context.Context, account string) (bool, error) {
	page, err := a.Orders.ListOrders(ctx, &ordersv1.ListOrdersRequest{Account: account, PageSize: 1})
	return len(page.GetOrders()) > 0, err
}

func (a app) allTickets(ctx context.Context, request *activev1.ListTicketsRequest) iter.Seq2[*activev1.Ticket, error] {
	return pages(func(token string) ([]*activev1.Ticket, string, error) {
		request.PageToken = token
		page, err := a.Tickets.ListTickets(ctx, request)
		return page.GetTickets(), page.GetNextPageToken(), err
	})
}

// pages yields the entries of every page, and ends after an error.
func pages[T any](fetch func(token string) (entries []T, next string, err error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for token := ""; ; {
			entries, next, err := fetch(token)
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, entry := range entries {
				if !yield(entry, nil) {
					return
				}
			}
			if token = next; token == "" {
				return
			}
		}
	}
}

// listing is the flag that both lists share.
type listing struct {
	Limit uint `default:"50" help:"Show this many at most; 0 shows all."`
}

// pageSize asks for one entry past the limit, to learn whether there are more.
func (l listing) pageSize() int32 {
	if l.Limit == 0 || l.Limit >= largestPage {
		return largestPage
	}
	return int32(l.Limit) + 1
}

// printList prints entries up to the limit, as JSON or as rows under a heading.
func printList[T proto.Message](c *console, entries iter.Seq2[T, error], limit uint, heading []string, row func(T) []string) error {
	rows := table{heading}
	count, more := uint(0), false
	for entry, err := range entries {
		if err != nil || c.writeErr != nil {
			return err
		}
		if more = limit > 0 && count == limit; more {
			break
		}
		count++
		if c.json {
			c.printMessage(entry)
		} else {
			rows = append(rows, row(entry))
		}
	}
	switch {
	case c.json:
	case count == 0:
		c.note("Nothing matches.")
	default:
		c.printTable(rows)
	}
	if more {
		c.note("These are the newest %d. --limit 0 shows all.", limit)
	}
	return nil
}
