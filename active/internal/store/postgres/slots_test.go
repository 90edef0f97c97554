package postgres

import (
	"crypto/rand"
	"testing"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/internal/testenv"
)

// startOthers takes slots as that many starting replicas would.
func startOthers(t *testing.T, s *Store, replicas int) {
	var starts script
	for range replicas {
		starts.holdSlot(rand.Text(), 0)
	}
	if err := starts.send(t.Context(), s.writer); err != nil {
		t.Fatal(err)
	}
}

func TestNoLaterStartTakesTheSlotOfALiveReplica(t *testing.T) {
	url := testenv.Postgres(t)
	_, live := drive(t, url, "live")
	startOthers(t, live, call.Slots-1)
	if _, late := drive(t, url, "late"); late.slot == live.slot {
		t.Errorf("both have slot %d", live.slot)
	}
}
