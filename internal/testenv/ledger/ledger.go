// Package ledger keeps the books of backends that deduplicate as the manual says, for tests of steps.
package ledger

import (
	"errors"
	"fmt"
)

// An Entry is what a backend has stored under a work id.
type Entry struct {
	Step string
	// InForce is false if the work was rejected or undone.
	InForce bool
	// Gone says that the backend has refused to undo the work.
	Gone bool
}

// Ledger holds the entries of one order, by work id.
type Ledger map[string]Entry

// Do decides a piece of work as the backend is willing to, unless it is decided already. It reports whether the work is in force.
func (l Ledger) Do(step, workID string, willing bool) bool {
	if _, decided := l[workID]; !decided {
		l[workID] = Entry{Step: step, InForce: willing}
	}
	return l[workID].InForce
}

// Undo takes work back, or sees that it is never done. A backend that is not willing refuses
// if the work is in force, and does not change its mind later. Undo reports whether it did not refuse.
func (l Ledger) Undo(step, workID string, willing bool) bool {
	if entry := l[workID]; entry.Gone || (!willing && entry.InForce) {
		l[workID] = Entry{Step: step, InForce: true, Gone: true}
		return false
	}
	l[workID] = Entry{Step: step}
	return true
}

// Balance returns an error unless each of the steps is in force so many times.
func (l Ledger) Balance(times int, steps ...string) (err error) {
	inForce := map[string]int{}
	for _, entry := range l {
		if entry.InForce {
			inForce[entry.Step]++
		}
	}
	for _, step := range steps {
		if inForce[step] != times {
			err = errors.Join(err, fmt.Errorf("%s is in force %d times, not %d", step, inForce[step], times))
		}
	}
	return err
}
