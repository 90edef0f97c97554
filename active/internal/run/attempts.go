package run

import (
	"maps"
	"sync"
	"time"
)

// probation is how long a call suspected of killing processes runs before the
// next suspect may start. If it does kill this one in that time, no other suspect loses an attempt.
const probation = time.Second

// attempts holds the attempts that the store should show as running in this process.
// An attempt stays until its end is stored, which is some time after its handler returns.
type attempts struct {
	needLease bool

	mu         sync.Mutex
	bySeq      map[int64]*Attempt
	suspect    *Attempt
	leaseUntil time.Time
	released   bool
}

func (s *attempts) mayStart() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open()
}

func (s *attempts) open() bool {
	return !s.released && (!s.needLease || time.Now().Before(s.leaseUntil))
}

// add records an attempt, and starts it unless the lease or the drain ran out while it
// was being claimed. Both happen under the lock, so that an interrupt cannot miss the attempt.
func (s *attempts) add(a *Attempt, start func()) (started bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if earlier := s.bySeq[a.Call.Seq]; earlier != nil {
		earlier.interrupt(errSuperseded)
	}
	s.bySeq[a.Call.Seq] = a
	if a.Call.Suspect {
		s.suspect = a
	}
	if started = s.open(); started {
		start()
	}
	return started
}

// remove forgets an attempt, and stops its handler if that still runs.
func (s *attempts) remove(a *Attempt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bySeq[a.Call.Seq] == a {
		delete(s.bySeq, a.Call.Seq)
		a.interrupt(errSuperseded)
	}
}

func (s *attempts) of(seq int64) *Attempt {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.bySeq[seq]
}

func (s *attempts) bySequence() map[int64]*Attempt {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.bySeq)
}

func (s *attempts) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.bySeq)
}

func (s *attempts) onProbation() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.suspect != nil && s.bySeq[s.suspect.Call.Seq] == s.suspect && time.Since(s.suspect.started) < probation
}

func (s *attempts) extendLease(until time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leaseUntil = until
}

// release stops every handler, and lets none start.
func (s *attempts) release() {
	s.mu.Lock()
	s.released = true
	s.mu.Unlock()
	s.interrupt(errReleased)
}

func (s *attempts) interrupt(cause error) {
	for _, a := range s.bySequence() {
		a.interrupt(cause)
	}
}
