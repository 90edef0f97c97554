package postgres

import (
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store/storetest"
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

func TestAReplicaThatLostItsSlotWhileFrozenTakesAnother(t *testing.T) {
	url := testenv.Postgres(t)
	frozen, s := drive(t, url, "frozen")
	frozen.Check(s.Renew(t.Context(), frozen.Owner, 0))
	startOthers(t, s, call.Slots-1)
	late, _ := drive(t, url, "late")
	taken := late.Add(storetest.Call(storetest.Put, "late"))[0].Seq % call.Slots
	if taken != s.slot {
		t.Fatalf("the late replica has slot %d, want the frozen one's, %d", taken, s.slot)
	}

	if _, err := s.Commit(t.Context(), frozen.Batch(0, storetest.Call(storetest.Put, "k"))); !errors.Is(err, errNoSlot) {
		t.Errorf("a commit before the renewal: %v", err)
	}
	frozen.Check(s.Renew(t.Context(), frozen.Owner, time.Hour))
	if frozen.Add(storetest.Call(storetest.Put, "k"))[0].Seq%call.Slots == taken {
		t.Errorf("both number their calls with slot %d", taken)
	}
}
