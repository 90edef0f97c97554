package active

import (
	"cmp"
	"context"

	"google.golang.org/grpc"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/text"
)

// WithActor names the caller of an RPC, for the audit trail. Call it from an
// interceptor. A caller that has no name goes by "anonymous".
func WithActor(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, actorKey{}, name)
}

type actorKey struct{}

// actionOf returns what the audit trail is to say of the RPC in ctx.
func actionOf(ctx context.Context, note string) *call.Action {
	actor, _ := ctx.Value(actorKey{}).(string)
	rpc, _ := grpc.Method(ctx)
	return &call.Action{Actor: text.Clip(cmp.Or(actor, "anonymous"), text.MaxNote), RPC: rpc, Note: text.Clip(note, text.MaxNote)}
}

type auditService struct {
	activev1.UnimplementedAuditServiceServer
	*Runtime
}

func (s *auditService) ListAuditEntries(ctx context.Context, request *activev1.ListAuditEntriesRequest) (*activev1.ListAuditEntriesResponse, error) {
	size, badSize := pageSize(request.GetPageSize())
	before, badToken := parseToken(request.GetPageToken())
	if err := cmp.Or(checkName("ticket_id", request.GetTicketId()), badSize, badToken); err != nil {
		return nil, err
	}
	entries, err := s.store.Audit(ctx, store.AuditFilter{Ticket: request.GetTicketId(), Before: before, Limit: size + 1})
	if err != nil {
		return nil, s.rpcError(ctx, err)
	}
	response := &activev1.ListAuditEntriesResponse{}
	if len(entries) > size {
		entries, response.NextPageToken = entries[:size], tokenAfter(entries[size-1].Number)
	}
	for _, e := range entries {
		response.Entries = append(response.Entries, &activev1.AuditEntry{
			Time: timestampOf(e.Time), Actor: e.Actor, Action: e.RPC, TicketId: e.Ticket, Key: e.Key, Note: e.Note,
		})
	}
	return response, nil
}
