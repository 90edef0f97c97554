// Witness is the backend of the fault test. It is slow and unreliable by a
// seeded plan, and remembers every request.
//
// Each replica posts to /NODE. GET /deliveries returns the record.
// Steps are posted to /steps or fetched, and GET /books returns what they have done.
package main

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/orderd/orderd/client"
	"github.com/orderd/orderd/internal/testenv/ledger"
	"github.com/orderd/orderd/test/cluster/history"
)

func main() {
	seed := flag.Uint64("seed", 1, "decides which requests are slow, refused or never answered")
	token := flag.String("token", "", "lets it fetch work")
	flag.Parse()
	orderd, err := client.New(client.Config{Servers: []string{"orderd-1:50051", "orderd-2:50051"}, Token: *token})
	if err != nil {
		log.Fatal(err)
	}
	w := &witness{seed: *seed, requests: map[uint64]uint64{}, verdicts: map[string]int{}}
	http.HandleFunc("POST /{node}", w.receive)
	http.HandleFunc("GET /deliveries", w.testify)
	b := &bookkeeper{
		orderd: orderd, dice: rand.New(rand.NewPCG(*seed, 0)),
		books: map[int64]ledger.Ledger{}, holders: map[string]int32{}, mishaps: map[history.Mishap]int{},
	}
	http.HandleFunc("POST /steps", b.receive)
	http.HandleFunc("GET /books", b.testify)
	http.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	log.Fatal(http.ListenAndServe(":8090", nil))
}

type witness struct {
	seed uint64

	mu         sync.Mutex
	deliveries []history.Delivery
	requests   map[uint64]uint64 // how many so far, by order id
	verdicts   map[string]int    // 200 or 422, by work id
}

type event struct {
	Type string `json:"type"`
	Data struct {
		OrderID uint64 `json:"orderId,string"`
		Account string `json:"account"`
		Attempt int32  `json:"attemptCount"`
		Items   [1]struct {
			Quantity int64 `json:"quantity,string"`
		} `json:"items"`
	} `json:"data"`
}

// receive keeps one verdict for each work id, as a real backend does. But it words
// every answer differently, so that the store shows which one it kept.
func (w *witness) receive(out http.ResponseWriter, r *http.Request) {
	var e event
	// Only a body read to its end lets the context notice a hang-up.
	body, err := io.ReadAll(r.Body)
	if err != nil || json.Unmarshal(body, &e) != nil {
		http.Error(out, "not an event", http.StatusBadRequest)
		return
	}

	w.mu.Lock()
	d := history.Delivery{
		Number:   len(w.deliveries),
		Ticket:   r.Header.Get(standardwebhooks.HeaderWebhookID),
		Node:     r.PathValue("node"),
		Arrived:  time.Now(),
		Attempt:  e.Data.Attempt,
		Quantity: e.Data.Items[0].Quantity,
	}
	w.deliveries = append(w.deliveries, d)
	w.requests[e.Data.OrderID]++
	try := w.requests[e.Data.OrderID]
	delay, status := plan(e, try, rand.New(rand.NewPCG(w.seed, e.Data.OrderID<<16+try)))
	status = w.deduplicate(r.Header.Get("Idempotency-Key"), status)
	w.mu.Unlock()

	select {
	case <-time.After(delay):
	case <-r.Context().Done():
		return
	}

	d.Answered, d.Status = time.Now(), status
	w.mu.Lock()
	w.deliveries[d.Number] = d
	w.mu.Unlock()
	if status == http.StatusUnprocessableEntity {
		out.Header().Set("Orderd-Verdict", "rejected")
	}
	out.WriteHeader(status)
	fmt.Fprint(out, d.Reply())
}

// deduplicate replaces a planned verdict with the first one for the same work. It needs w.mu to be held.
func (w *witness) deduplicate(work string, planned int) (status int) {
	if planned != http.StatusOK && planned != http.StatusUnprocessableEntity {
		return planned
	}
	w.verdicts[work] = cmp.Or(w.verdicts[work], planned)
	return w.verdicts[work]
}

// plan keeps enough requests waiting that every fault catches some in flight.
func plan(e event, try uint64, dice *rand.Rand) (delay time.Duration, status int) {
	switch n := dice.IntN(1000); {
	case n < 5:
		delay = time.Hour // For the watchdog.
	case n < 100:
		delay = time.Duration(dice.IntN(2000)) * time.Millisecond
	default:
		delay = time.Duration(dice.IntN(50)) * time.Millisecond
	}
	switch n := dice.IntN(100); {
	case n < 5, strings.HasPrefix(e.Data.Account, history.TurnedAway) && try <= 5:
		return delay, http.StatusServiceUnavailable
	case n < 7 && e.Type == "order.fulfill":
		return delay, http.StatusUnprocessableEntity
	case strings.HasPrefix(e.Data.Account, history.CallsBack) && try <= 2:
		return delay, http.StatusAccepted
	default:
		return delay, http.StatusOK
	}
}

func (w *witness) testify(out http.ResponseWriter, _ *http.Request) {
	w.mu.Lock()
	deliveries := slices.Clone(w.deliveries)
	w.mu.Unlock()
	if err := json.NewEncoder(out).Encode(deliveries); err != nil {
		log.Print(err)
	}
}
