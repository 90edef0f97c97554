package main

import (
	"encoding/json"
	"log"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/orderd/orderd/internal/testenv/ledger"
	"github.com/orderd/orderd/test/cluster/history"
)

// bookkeeper is the backend of every step. It acts on a request after a delay, even if
// the replica has hung up by then, so that some attempts land after their own undoing.
type bookkeeper struct {
	// landing is held for reading by each request that has yet to take effect.
	landing sync.RWMutex

	mu    sync.Mutex
	dice  *rand.Rand
	books map[int64]ledger.Ledger
}

type work struct {
	OrderID                             int64 `json:"orderId,string"`
	Account, Step, WorkID, UndoesWorkID string
}

func (b *bookkeeper) receive(out http.ResponseWriter, r *http.Request) {
	var e struct{ Data work }
	if err := json.NewDecoder(r.Body).Decode(&e); err != nil {
		http.Error(out, "not an event", http.StatusBadRequest)
		return
	}
	b.landing.RLock()
	defer b.landing.RUnlock()
	time.Sleep(b.delay(e.Data))
	status := b.land(e.Data)
	if status == http.StatusUnprocessableEntity {
		out.Header().Set("Orderd-Verdict", "rejected")
	}
	out.WriteHeader(status)
}

func (b *bookkeeper) delay(w work) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch slow := strings.HasPrefix(w.Account, history.Slow); {
	case slow && b.dice.IntN(20) == 0:
		return 4 * time.Second // The watchdog ends the attempt first.
	case slow:
		return time.Duration(b.dice.IntN(600)) * time.Millisecond
	default:
		return time.Duration(b.dice.IntN(20)) * time.Millisecond
	}
}

func (b *bookkeeper) land(w work) (status int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.books[w.OrderID] == nil {
		b.books[w.OrderID] = ledger.Ledger{}
	}
	var done bool
	if books, packed := b.books[w.OrderID], strings.HasPrefix(w.Account, history.Packed); w.UndoesWorkID == "" {
		done = books.Do(w.Step, w.WorkID, packed || b.dice.IntN(20) > 0)
	} else {
		done = books.Undo(w.Step, w.UndoesWorkID, !packed || w.Step != history.Reserve)
	}
	switch n := b.dice.IntN(100); {
	case n < 5: // The work is done, and its answer is lost.
		return http.StatusServiceUnavailable
	case n < 8: // No callback follows, so it is sent again.
		return http.StatusAccepted
	case done:
		return http.StatusOK
	default:
		return http.StatusUnprocessableEntity
	}
}

// testify waits for the requests that have yet to land.
func (b *bookkeeper) testify(out http.ResponseWriter, _ *http.Request) {
	b.landing.Lock()
	defer b.landing.Unlock()
	if err := json.NewEncoder(out).Encode(b.books); err != nil {
		log.Print(err)
	}
}
