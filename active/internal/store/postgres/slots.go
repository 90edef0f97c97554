package postgres

import (
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

// Two processes with one slot would give the same sequence number to different calls. So a process
// holds its slot as it does its lease, and a newcomer takes the one that has been free for longest.

var errNoSlot = errors.New("this replica was silent for so long that another took its slot; it gets a new one when it renews its lease")

// holdSlot keeps the holder's slot for a term. A holder that has none takes one.
// Comparing the locked row with the statement's snapshot passes over a slot that was taken just now.
func (s *script) holdSlot(holder string, term time.Duration) {
	s.Queue(`
		UPDATE orderd_slot_holders SET holder = $1::text, expires = now() + $2::bigint * interval '1 microsecond'
		WHERE slot = coalesce(
			(SELECT slot FROM orderd_slot_holders WHERE holder = $1::text FOR UPDATE),
			(SELECT slot FROM orderd_slot_holders locked WHERE expires = (SELECT expires FROM orderd_slot_holders WHERE slot = locked.slot)
				ORDER BY expires, slot LIMIT 1 FOR UPDATE SKIP LOCKED))`,
		holder, term.Microseconds())
}

// readSlot fails its script if the holder has no slot.
func (s *script) readSlot(holder string, slot *int64) {
	s.Queue(`SELECT slot FROM orderd_slot_holders WHERE holder = $1::text`, holder).QueryRow(func(row pgx.Row) error {
		if err := row.Scan(slot); !errors.Is(err, pgx.ErrNoRows) {
			return err
		}
		return errNoSlot
	})
}
