package history

import (
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// checkErasures wants exactly those orders erased for which that was acknowledged,
// with one audit entry each, however often the request was sent.
func (c *checker) checkErasures(acknowledged []string, audit []*activev1.AuditEntry) {
	entries := map[string]int{} // by ticket id
	for _, entry := range audit {
		if entry.Action == ordersv1.OrderService_EraseOrder_FullMethodName {
			entries[entry.TicketId]++
		}
	}
	asked := map[string]bool{}
	for _, id := range acknowledged {
		asked[id] = true
		if order := c.contents[id]; !order.GetErased() || order.Account+order.Receipt+order.Reason != "" || len(order.Items) > 0 {
			c.broke(ErasureHolds, id, "was erased, and the store has {%v}", order)
		} else if entries[id] != 1 {
			c.broke(ErasureHolds, id, "has %d audit entries for its erasure", entries[id])
		}
	}
	for id, order := range c.contents {
		if order.Erased && !asked[id] {
			c.broke(ErasureHolds, id, "is erased, and nobody asked for that")
		}
	}
}
