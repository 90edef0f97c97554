//go:build integration

package cluster

import (
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

const lease = 2 * time.Second

// A fault harms the stack and repairs it. Those that last call hold in between.
type fault struct {
	name   string
	inject func(s *stack, replica string, hold func())
}

var faults = []fault{
	{"kill REPLICA", func(s *stack, replica string, hold func()) {
		s.crash(hold, s.container(replica))
		s.awaitHealthy(replica)
	}},
	{"kill both replicas", func(s *stack, _ string, hold func()) {
		s.crash(hold, s.container(replicas[0]), s.container(replicas[1]))
		s.awaitHealthy(replicas...)
	}},
	{"crash PostgreSQL", func(s *stack, _ string, hold func()) { s.crash(hold, s.container(s.primary)) }},
	{"pause REPLICA", func(s *stack, replica string, hold func()) {
		id := s.container(replica)
		s.run("docker", "pause", id)
		hold()
		s.run("docker", "unpause", id)
	}},
	// Clients and the backend still reach it, and its connections die in silence.
	{"cut REPLICA off from PostgreSQL", func(s *stack, replica string, hold func()) {
		id, network := s.container(replica), s.project+"_database"
		s.run("docker", "network", "disconnect", network, id)
		hold()
		s.run("docker", "network", "connect", network, id)
	}},
	{"restart REPLICA", func(s *stack, replica string, _ func()) {
		id := s.container(replica)
		s.run("docker", "stop", id)
		if code := s.inspect(id, "{{.State.ExitCode}}"); code != "0" {
			s.t.Errorf("%s exited %s after SIGTERM", replica, code)
		}
		s.run("docker", "start", id)
		s.awaitHealthy(replica)
	}},
	{"roll both replicas", func(s *stack, _ string, _ func()) {
		for _, replica := range replicas {
			s.compose("up", "--detach", "--no-deps", "--force-recreate", replica)
			s.awaitHealthy(replica)
		}
	}},
	{"cut replication", func(s *stack, _ string, hold func()) {
		mend := s.cutReplication()
		hold()
		mend()
	}},
	{"kill the primary and fail over", func(s *stack, _ string, hold func()) {
		s.run("docker", "kill", s.container(s.primary))
		hold()
		s.failOver()
	}},
	// Its connections stay open, and new ones are accepted and never answered.
	{"freeze the primary and fail over", func(s *stack, _ string, hold func()) {
		s.run("docker", "pause", s.container(s.primary))
		hold()
		s.failOver()
	}},
	// A planned switchover. The old primary goes on answering reads.
	{"make the primary read-only and fail over", func(s *stack, _ string, hold func()) {
		s.stepDown()
		hold()
		s.failOver()
	}},
	{"cut replication, cancel the waiting commits and fail over", func(s *stack, _ string, hold func()) {
		s.cutReplication()
		s.cancelWaitingCommits()
		hold()
		s.run("docker", "kill", s.container(s.primary))
		s.failOver()
	}},
}

// faultsNamed returns the faults whose names contain part.
func faultsNamed(part string) []fault {
	return slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return !strings.Contains(f.name, part) })
}

func (s *stack) crash(hold func(), containers ...string) {
	s.run(append([]string{"docker", "kill"}, containers...)...)
	hold()
	s.run(append([]string{"docker", "start"}, containers...)...)
}

// A blow is a fault with its victim and duration.
type blow struct {
	fault
	replica string
	hold    time.Duration
}

func (b blow) String() string { return strings.Replace(b.name, "REPLICA", b.replica, 1) }

// schedule deals the faults from shuffled decks, so that a short run has each.
// Those of the first deck outlast the lease; later ones may end on either side of it.
func schedule(deck []fault, seed uint64, count int) []blow {
	dice := rand.New(rand.NewPCG(seed, 0))
	var blows []blow
	for shortest := 3 * lease / 2; len(blows) < count; shortest = 0 {
		for _, i := range dice.Perm(len(deck)) {
			hold := shortest + time.Duration(dice.Int64N(int64(2*lease-shortest)))
			blows = append(blows, blow{deck[i], replicas[dice.IntN(len(replicas))], hold})
		}
	}
	return blows[:count]
}
