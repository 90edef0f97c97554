package call

// Tally counts unfinished calls by backend.
type Tally map[Backend]Counts

// Counts are the unfinished calls at one backend. Work that a fetcher holds counts as running.
type Counts struct{ Queued, Running, Retrying, Scheduled, Awaiting int64 }

// Total is the sum over the states.
func (c Counts) Total() int64 { return c.Queued + c.Running + c.Retrying + c.Scheduled + c.Awaiting }

// Claimable counts the calls that may be in a lane: the queued and the retrying.
func (c Counts) Claimable() int64 { return c.Queued + c.Retrying }

// Plus returns the sums of two counts.
func (c Counts) Plus(d Counts) Counts {
	return Counts{c.Queued + d.Queued, c.Running + d.Running, c.Retrying + d.Retrying, c.Scheduled + d.Scheduled, c.Awaiting + d.Awaiting}
}

// Add counts n calls in a state. A final state counts nothing, but still makes an entry.
func (t Tally) Add(at Backend, state State, n int64) {
	counts := t[at]
	switch state {
	case Queued:
		counts.Queued += n
	case Running, Held:
		counts.Running += n
	case Retrying:
		counts.Retrying += n
	case Scheduled:
		counts.Scheduled += n
	case Awaiting:
		counts.Awaiting += n
	}
	t[at] = counts
}

// Merge adds the counts of other. It drops the backends that are left without calls, so that idle
// ones cost nothing. Only each method's default backend stays, to show that the method has been used.
func (t Tally) Merge(other Tally) {
	for at, more := range other {
		if t[at] = t[at].Plus(more); t[at] == (Counts{}) {
			delete(t, at)
		}
		t.Add(Backend{at.Method, DefaultBackend}, Queued, 0)
	}
}

// ByMethod adds up the backends of each method.
func (t Tally) ByMethod() map[string]Counts {
	sums := map[string]Counts{}
	for at, counts := range t {
		sums[at.Method] = sums[at.Method].Plus(counts)
	}
	return sums
}
