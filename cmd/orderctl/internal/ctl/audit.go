package ctl

import (
	"context"
	"errors"
	"path"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// auditReason is the flag of the commands whose reason only the audit trail keeps.
type auditReason struct {
	Reason string `placeholder:"TEXT" help:"Why, for the audit trail."`
}

type auditCommand struct {
	Number orderNumber `arg:"" optional:"" name:"id" help:"Only the entries of the order with this number or id."`
	Ticket string      `placeholder:"TICKET" help:"Only the entries of this ticket."`
	listing
}

func (c *auditCommand) Validate() error {
	if c.Number != "" && c.Ticket != "" {
		return errors.New("give an order or --ticket, not both")
	}
	return nil
}

func (c *auditCommand) Run(ctx context.Context, a app) error {
	request := &activev1.ListAuditEntriesRequest{TicketId: c.Ticket, PageSize: c.pageSize()}
	if c.Number != "" {
		order, err := a.getOrder(ctx, c.Number)
		if err != nil {
			return err
		}
		request.TicketId = order.GetTicketId()
	}
	entries := pages(func(token string) ([]*activev1.AuditEntry, string, error) {
		request.PageToken = token
		page, err := a.Audit.ListAuditEntries(ctx, request)
		return page.GetEntries(), page.GetNextPageToken(), err
	})
	return printList(a.console, entries, c.Limit, auditHeading, auditRow)
}

var auditHeading = []string{"TIME", "ACTOR", "ACTION", "ORDER", "TICKET", "NOTE"}

func auditRow(entry *activev1.AuditEntry) []string {
	return []string{localTime(entry.GetTime()), entry.GetActor(), path.Base(entry.GetAction()), shorten(entry.GetKey()), entry.GetTicketId(), entry.GetNote()}
}
