package history

import (
	"testing"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv/ledger"
)

const (
	shipped = iota
	soldOut
	withdrawn
	forced
	packed
)

// goodSteps has an order for each of the constants above.
func goodSteps() *Steps {
	s := &Steps{Books: map[int64]ledger.Ledger{}}
	add := func(visit Visit, events ...ordersv1.Status) ledger.Ledger {
		visit.OrderID, visit.Ticket = int64(len(s.Visits)), string(rune('a'+len(s.Visits)))
		order := &ordersv1.OrderDetails{TicketId: visit.Ticket, Status: events[len(events)-1]}
		for _, status := range events {
			s.Feed = append(s.Feed, &ordersv1.OrderEvent{Status: status, Order: order})
		}
		books := ledger.Ledger{}
		books.Do(Charge, Charge, true)
		books.Do(Reserve, Reserve, true)
		if order.Status != confirmed {
			books.Undo(Reserve, Reserve, true)
			books.Undo(Charge, Charge, true)
		}
		s.Visits, s.Orders, s.Books[visit.OrderID] = append(s.Visits, visit), append(s.Orders, order), books
		return books
	}
	add(Visit{}, confirmed).Do(Ship, Ship, true)
	add(Visit{}, rejected).Do(Ship, Ship, false)
	add(Visit{Cancelled: true}, calledOff).Do(Charge, Charge, true) // It lands after its undoing.
	add(Visit{Cancelled: true, Forced: true}, calledOff).Do(Ship, Ship, true)
	books := add(Visit{Cancelled: true}, accepted, confirmed)
	books.Undo(Reserve, Reserve, false)
	books.Do(Ship, Ship, true)
	return s
}

func TestCheckJudgesSteps(t *testing.T) {
	if violations := goodSteps().Check(); violations != nil {
		t.Fatal(violations)
	}
	for name, test := range map[string]struct {
		spoil func(*Steps)
		want  Rule
	}{
		"a rejection skips an undoing":     {func(s *Steps) { s.Books[soldOut][Charge] = ledger.Entry{Step: Charge, InForce: true} }, Balanced},
		"a forced cancel skips an undoing": {func(s *Steps) { s.Books[forced][Reserve] = ledger.Entry{Step: Reserve, InForce: true} }, Balanced},
		"a cancelled order is shipped":     {func(s *Steps) { s.Books[withdrawn].Do(Ship, Ship, true) }, Balanced},
		"an order is charged twice":        {func(s *Steps) { s.Books[shipped].Do(Charge, "again", true) }, Balanced},
		"a confirmed order is refunded":    {func(s *Steps) { s.Books[shipped].Undo(Charge, Charge, true) }, Balanced},
		"a step is left out":               {func(s *Steps) { delete(s.Books[packed], Ship) }, Balanced},
		"a cancel is forgotten":            {func(s *Steps) { s.Visits[shipped].Cancelled = true }, CancelHolds},
		"an undoing never ends":            {func(s *Steps) { s.Orders[soldOut].Status = accepted }, NothingUnfinished},
		"an order is lost":                 {func(s *Steps) { s.Orders = s.Orders[1:] }, NothingLost},
		"an event is missing":              {func(s *Steps) { s.Feed = s.Feed[1:] }, FeedIsHistory},
		"a step makes an event":            {func(s *Steps) { s.Feed = append(s.Feed, s.Feed[0]) }, FeedIsHistory},
	} {
		s := goodSteps()
		test.spoil(s)
		if violations := s.Check(); len(violations) != 1 || violations[0].Rule != test.want {
			t.Errorf("%s: got %v", name, violations)
		}
	}
}
