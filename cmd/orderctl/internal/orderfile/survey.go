package orderfile

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/orderd/orderd/internal/orderspec"
)

// A survey is what one pass over a sheet finds out, before any order is read. It takes
// a few bytes for each row.
type survey struct {
	links      []link  // One for each row that is neither empty nor a header.
	firsts     []int32 // The first link of each order.
	seams      []int32 // The offsets at which the header is repeated, as in files that were joined.
	styles     []style // By column.
	localTimes bool

	// Where it is not sure whose a row is, it casts doubt on each order that it may be
	// part of, so that none is sent with an item missing.
	doubtedOrders   map[orderKey]*cellError
	doubtedAccounts map[string]*cellError
}

// A link leads from a row to the next of the same order. Its last has 0 for next.
type link struct {
	position
	next int32
}

// An orderKey stands for an order's number, in less room than a string.
type orderKey [12]byte

func keyOf(number string) orderKey {
	digest := sha256.Sum256([]byte(orderspec.KeyOfNumber(number)))
	return orderKey(digest[:])
}

func (s *sheet) takeSurvey() error {
	s.survey = survey{styles: make([]style, len(s.names)), doubtedOrders: map[orderKey]*cellError{}, doubtedAccounts: map[string]*cellError{}}
	lasts := map[orderKey]int32{}
	r, err := s.rowAt(s.top)
	for err == nil && int(r.next().offset) < len(s.text) {
		if r, err = s.rowAt(r.next()); err != nil || blank(r.cells) {
			continue
		}
		if s.mayNameNumber(r.text) {
			if other := s.startingAt(r.position); other.delimiter == s.delimiter && other.equal(s.header) {
				s.seams = append(s.seams, r.offset)
				continue
			} else if other.isHeader() {
				return fmt.Errorf("row %d: is a second header, which differs from the one in row %d; import each part as a file of its own", r.number, s.top.number)
			}
		}
		number, this := s.numberIn(r), int32(len(s.links))
		key := keyOf(number)
		if last, seen := lasts[key]; seen && number != "" {
			s.links[last].next = this
		} else {
			s.firsts = append(s.firsts, this)
		}
		s.links, lasts[key] = append(s.links, link{position: r.position}), this
		if err = s.noteStyles(r); err == nil {
			err = s.castDoubt(r)
		}
	}
	return err
}

// castDoubt deals with a row whose cells are shifted, and with an item without a usable order number.
// A file may be sorted in any way, so the row's place tells nothing. If the item names no
// account either, no order of the file is safe to send.
func (s *sheet) castDoubt(r row) error {
	if column, surplus := s.index[s.numberField()], s.surplus(r); column > 0 && surplus != 0 {
		misfit := s.checkWidth(r)
		for i := max(column+min(surplus, 0), 0); i <= column+max(surplus, 0); i++ {
			if number := unwrapped(r.at(i)); number != "" {
				s.doubtedOrders[keyOf(number)] = misfit
			}
		}
	}
	bad := s.checkNumber(r)
	if bad == nil || !s.holdsItem(r) && !slices.ContainsFunc(s.charges, func(f field) bool { return s.cell(r, f) != "" }) {
		return nil
	}
	owner := s.cell(r, account)
	if owner == "" || checkIntact(account, s.written(r, account)) != nil {
		return fmt.Errorf("%s: %w. The row's item may be part of any order; correct the row, or delete it if it is a total", s.placeOf(bad), bad.err)
	}
	bad.err = fmt.Errorf("%w. The row's item may be part of any order of its account", bad.err)
	s.doubtedAccounts[owner], s.doubtedAccounts[""] = bad, bad // An order that names no account may be of this one.
	return nil
}
