package history

import (
	"testing"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

func TestCheckJudgesAnErasure(t *testing.T) {
	for name, spoil := range map[string]func(*run){
		"":                    func(*run) {},
		"it is not erased":    func(r *run) { r.Orders[0].Erased, r.rejected.Failure.Message = false, "delivery 4" },
		"its account is left": func(r *run) { r.Orders[0].Account = "ann" },
		"it is not audited":   func(r *run) { r.Audit = nil },
		"it is audited twice": func(r *run) { r.Audit = append(r.Audit, r.Audit[0]) },
		"nobody asked for it": func(r *run) { r.Erased = nil },
	} {
		r := goodRun()
		r.rejected.Failure.Message = ""
		r.Erased, r.Orders = []string{"rejected"}, []*ordersv1.OrderDetails{{TicketId: "rejected", Erased: true}}
		r.Audit = []*activev1.AuditEntry{{TicketId: "rejected", Action: ordersv1.OrderService_EraseOrder_FullMethodName}}
		spoil(r)
		violations := r.Check()
		if caught := len(violations) == 1 && violations[0].Rule == ErasureHolds; name == "" && violations != nil || name != "" && !caught {
			t.Errorf("%q: got %v", name, violations)
		}
	}
}
