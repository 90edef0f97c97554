package call

import (
	"crypto/sha256"
	"strconv"
)

// WorkID is what the call's handler deduplicates by. That of a once call does not depend on its
// ticket, so it is the same if a restore loses the call and its caller sends it again. Identity
// is the store's, and keeps the keys of two stores apart.
func (c *Call) WorkID(identity string) string {
	if c.Round == 0 {
		return c.ID
	}
	sum := sha256.Sum256([]byte(identity + "\x00" + c.Method + "\x00" + c.Key + "\x00" + strconv.Itoa(int(c.Round))))
	return idEncoding.EncodeToString(sum[:idBytes])
}

// Sent reports whether any attempt may have had an effect.
func (c *Call) Sent() bool { return c.sendings() > 0 }

func (c *Call) sendings() int32 { return c.Attempts - c.unsent }

// workSent is Sent for the current round alone.
func (c *Call) workSent() bool { return c.sendings() > c.earlierSendings }

// beginRound makes the call new work. Whoever rejected the old work remembers that, and would reject it again.
func (c *Call) beginRound() {
	c.Round, c.earlierSendings = max(c.Round, 1)+1, c.sendings()
}
