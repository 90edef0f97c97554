package call

import "testing"

// The calls of one commit get sequence numbers whose times are a microsecond apart.
func TestAnAttemptThatStartsJustInTimeIsRecordedAsInTime(t *testing.T) {
	const now, expiry = Time(1000), Time(1002)
	var sequence Sequence
	for place := range 5 {
		c := (&Call{Detail: Detail{Expire: expiry}}).Accepted(&sequence, now).Started(Claimant{}, 1, now)
		if began := At(c.Attempt(1).GetStartTime().AsTime()); began < c.AcceptTime() || began > expiry {
			t.Errorf("call %d was accepted at %d and expires at %d, but its attempt began at %d", place, c.AcceptTime(), expiry, began)
		}
	}
}
