package dashboard

import (
	"cmp"
	"net/http"
	"path"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"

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

// Remark is the entry's note. That of a limit is JSON, which it puts into the words of the pool's page.
func (row auditRow) Remark() string {
	limit := limitRow{Limit: new(activev1.Limit)}
	if row.GetAction() != activev1.PoolService_SetLimit_FullMethodName || protojson.Unmarshal([]byte(row.GetNote()), limit.Limit) != nil {
		return row.GetNote()
	}
	var settings []string
	if limit.GetPaused() {
		settings = append(settings, "paused")
	}
	if bounds := limit.Bounds(); bounds != "" {
		settings = append(settings, "at most "+bounds)
	}
	return strings.TrimSpace(limit.Subject()+" "+limit.GetGroup()) + ": " + cmp.Or(strings.Join(settings, ", "), "no limit")
}

func (d *Dashboard) audit(r *http.Request) (auditView, error) {
	ticket := field(r, "ticket")
	page, err := d.api.ListAuditEntries(r.Context(), &activev1.ListAuditEntriesRequest{
		TicketId: ticket, PageSize: pageSize, PageToken: field(r, "page"),
	})
	if err != nil {
		return auditView{}, err
	}
	view := auditView{listing: listing{}.paged(r, page.GetNextPageToken()), Ticket: ticket}
	for _, entry := range page.GetEntries() {
		view.Entries = append(view.Entries, auditRow{entry, d.numberOf(r.Context(), entry.GetKey())})
	}
	return view, nil
}

var actionNames = map[string]string{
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

// actionName puts an audit entry's action into words. A newer replica may have stored one that is not known here.
func actionName(action string) string { return cmp.Or(actionNames[action], path.Base(action)) }
