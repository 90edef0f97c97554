package dashboard

import (
	"cmp"
	"net/http"
	"path"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

type auditView struct {
	listing
	Ticket  string // the id that it is narrowed to
	Entries []auditRow
}

type auditRow struct {
	*activev1.AuditEntry
	Number string // of the order, as the shop spelled it
}

func (d *Dashboard) audit(w http.ResponseWriter, r *http.Request) error {
	ticket := field(r, "ticket")
	page, err := d.api.ListAuditEntries(r.Context(), &activev1.ListAuditEntriesRequest{
		TicketId: ticket, PageSize: pageSize, PageToken: field(r, "page"),
	})
	if err != nil {
		return err
	}
	view := auditView{listing: listing{}.paged(r, page.GetNextPageToken()), Ticket: ticket}
	for _, entry := range page.GetEntries() {
		view.Entries = append(view.Entries, auditRow{entry, d.numberOf(r.Context(), entry.GetKey())})
	}
	d.render(w, r, http.StatusOK, auditPage, view)
	return nil
}

var deeds = map[string]string{
	ordersv1.OrderService_AmendOrder_FullMethodName:    "Amended",
	ordersv1.OrderService_CancelOrder_FullMethodName:   "Cancelled",
	ordersv1.OrderService_CompleteOrder_FullMethodName: "Completed",
	ordersv1.OrderService_EraseOrder_FullMethodName:    "Erased",
	activev1.TicketService_CancelTicket_FullMethodName: "Cancelled",
	activev1.TicketService_RetryTicket_FullMethodName:  "Retried",
	activev1.PoolService_PausePool_FullMethodName:      "Pool paused",
	activev1.PoolService_ResumePool_FullMethodName:     "Pool resumed",
	activev1.PoolService_SetLimit_FullMethodName:       "Limit set",
}

// deed puts an audit entry's action into words. A newer replica may have stored one that is not known here.
func deed(action string) string { return cmp.Or(deeds[action], path.Base(action)) }
