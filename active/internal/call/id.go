package call

import (
	"crypto/rand"
	"encoding/base32"
	"encoding/binary"
	"math"
	"time"
)

// Time is microseconds since 1970. Zero means no time.
type Time int64

// At converts t, which is clamped to the years that a sequence number can hold.
func At(t time.Time) Time {
	return Time(min(max(t.UnixMicro(), 0), math.MaxInt64>>slotBits))
}

// Add returns t+d.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Microseconds()) }

// Sub returns t-u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t-u) * time.Microsecond }

// Std converts t.
func (t Time) Std() time.Time { return time.UnixMicro(int64(t)) }

// A sequence number is the time of acceptance, followed by the slot of the process
// that accepted the call. So one integer serves as the primary key, the sort order
// of lists, the page token and the index for "since". Each process has a slot of its
// own, so replicas can generate numbers without asking each other.
const (
	slotBits = 10
	// Slots is how many processes can generate sequence numbers at the same time.
	Slots = 1 << slotBits
)

// FirstSeq returns the lowest sequence number of calls accepted at t.
func FirstSeq(t Time) int64 { return int64(t) << slotBits }

// TimeOf returns when the call with a sequence number was accepted.
func TimeOf(seq int64) Time { return Time(seq >> slotBits) }

// Sequence generates sequence numbers, which keep rising even if the clock steps back.
type Sequence struct {
	Slot int64
	Last Time
}

// Ahead reports whether the time in new numbers is ahead of the clock, as happens
// after the clock has stepped back. That lasts until the clock has caught up.
func (s Sequence) Ahead(now Time) bool { return s.Last.Sub(now) > time.Second }

func (s *Sequence) next(now Time) int64 {
	s.Last = max(now, s.Last+1)
	return FirstSeq(s.Last) | s.Slot
}

// A ticket id is the sequence number and 96 random bits. A call can therefore be
// found by its primary key, and ids need no index of their own.
const idBytes = 20

var idEncoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

func newID(seq int64) string {
	var id [idBytes]byte
	binary.BigEndian.PutUint64(id[:], uint64(seq))
	rand.Read(id[8:])
	return idEncoding.EncodeToString(id[:])
}

// SeqOf returns the sequence number in a ticket id. The caller must still
// compare the whole id with that of the call it finds.
func SeqOf(id string) (int64, bool) {
	raw, err := idEncoding.DecodeString(id)
	if err != nil || len(raw) != idBytes {
		return 0, false
	}
	return int64(binary.BigEndian.Uint64(raw)), true
}
