package main

import (
	"encoding/json"
	"log"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/orderd/orderd/client"
	"github.com/orderd/orderd/internal/testenv/ledger"
	"github.com/orderd/orderd/test/cluster/history"
)

// pastWatchdog is a silence that the watchdog does not put up with.
const pastWatchdog = 4 * time.Second

// bookkeeper is the backend of every step. It acts on a request after a delay, even if
// the replica has hung up by then, so that some attempts land after their own undoing.
type bookkeeper struct {
	orderd   *client.Client
	fetching sync.Once
	// landing is held for reading by each request that has yet to take effect.
	landing sync.RWMutex

	mu      sync.Mutex
	dice    *rand.Rand
	books   map[int64]ledger.Ledger
	holders map[string]int32 // the attempt that was fetched last, by work id
	mishaps map[history.Mishap]int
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
	b.fetching.Do(func() { go b.fetch() })
	status := b.perform(e.Data, b.delay(e.Data))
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
		return pastWatchdog
	case slow:
		return time.Duration(b.dice.IntN(600)) * time.Millisecond
	default:
		return time.Duration(b.dice.IntN(20)) * time.Millisecond
	}
}

func (b *bookkeeper) perform(w work, delay time.Duration) (status int) {
	b.landing.RLock()
	defer b.landing.RUnlock()
	time.Sleep(delay)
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
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := json.NewEncoder(out).Encode(history.Steps{Books: b.books, Mishaps: b.mishaps}); err != nil {
		log.Print(err)
	}
}
