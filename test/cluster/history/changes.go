package history

import activev1 "github.com/orderd/orderd/gen/active/v1"

// checkWithdrawal holds a call to the OK that CancelOrder gave for it.
func (c *checker) checkWithdrawal(stored *activev1.Ticket) {
	if stored.State != activev1.State_STATE_CANCELLED || stored.AttemptCount > 0 {
		c.broke(CancelHolds, stored.Id, "was cancelled before its first attempt, but is %v after %d", stored.State, stored.AttemptCount)
	}
}

// checkCancelAnswers wants CancelTicket to return a call that has ended or is being stopped.
func (c *checker) checkCancelAnswers(answers []*activev1.Ticket) {
	for _, answer := range answers {
		if !final(answer) && !answer.CancelRequested {
			c.broke(CancelHolds, answer.Id, "came back from CancelTicket unchanged: %v", answer)
		}
	}
}

// checkRetry holds a call to the OK that RetryTicket gave for it, if it gave one.
func (c *checker) checkRetry(retry Retry) {
	stored := c.stored[retry.Ended.Id]
	switch {
	case retry.Answer == nil || stored == nil: // A lost call is reported as such.
	case stored.Revision < retry.Answer.Revision:
		c.broke(RetryHolds, stored.Id, "was reopened at revision %d, but the store has %v", retry.Answer.Revision, stored)
	case stored.AttemptCount <= retry.Ended.AttemptCount || stored.State == activev1.State_STATE_CANCELLED:
		c.broke(RetryHolds, stored.Id, "was reopened after %d attempts, and is %v after %d", retry.Ended.AttemptCount, stored.State, stored.AttemptCount)
	}
}

// endAfter returns the final state that a sighting led to. That is the stored
// one, unless the call was reopened in between.
func (c *checker) endAfter(seen *activev1.Ticket) *activev1.Ticket {
	stored := c.stored[seen.Id]
	if retry, ok := c.retries[seen.Id]; ok && seen.Revision <= retry.Ended.Revision && retry.Ended.Revision < stored.GetRevision() {
		return retry.Ended
	}
	return stored
}
