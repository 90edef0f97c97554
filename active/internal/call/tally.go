package call

// Tally counts unfinished calls by method.
type Tally map[string]Counts

// Counts are the unfinished calls of one method.
type Counts struct{ Queued, Running, Retrying, Scheduled, Awaiting int64 }

// Total is the sum over the states.
func (c Counts) Total() int64 { return c.Queued + c.Running + c.Retrying + c.Scheduled + c.Awaiting }

// Add counts n calls of a method in a state. A final state counts nothing, but
// still gives the method an entry.
func (t Tally) Add(method string, state State, n int64) {
	counts := t[method]
	switch state {
	case Queued:
		counts.Queued += n
	case Running:
		counts.Running += n
	case Retrying:
		counts.Retrying += n
	case Scheduled:
		counts.Scheduled += n
	case Awaiting:
		counts.Awaiting += n
	}
	t[method] = counts
}

// Merge adds the counts of other.
func (t Tally) Merge(other Tally) {
	for method, more := range other {
		counts := t[method]
		t[method] = Counts{
			counts.Queued + more.Queued, counts.Running + more.Running, counts.Retrying + more.Retrying,
			counts.Scheduled + more.Scheduled, counts.Awaiting + more.Awaiting,
		}
	}
}
