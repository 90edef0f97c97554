//go:build integration

package failover

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// shop is a webhook that confirms each order at once, unless it is told otherwise.
type shop struct {
	flag string // makes orderd call it

	t        *testing.T
	mu       sync.Mutex
	scripts  map[int64]http.HandlerFunc // for an order's first request
	requests map[int64]int
}

// newShop must come before the replicas that call it, to be closed after them.
func newShop(t *testing.T) *shop {
	s := &shop{t: t, scripts: map[int64]http.HandlerFunc{}, requests: map[int64]int{}}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.flag = "--fulfill-url=" + server.URL
	return s
}

func (s *shop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var event struct {
		Data struct {
			OrderID int64 `json:"orderId,string"`
		}
	}
	// Until the whole body is read, a caller's leaving goes unnoticed.
	body, _ := io.ReadAll(r.Body)
	if err := json.Unmarshal(body, &event); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	id := event.Data.OrderID
	s.mu.Lock()
	script := s.scripts[id]
	delete(s.scripts, id)
	s.requests[id]++
	s.mu.Unlock()
	if script != nil {
		script(w, r)
	}
}

func (s *shop) script(orders []int64, first http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range orders {
		s.scripts[id] = first
	}
}

// failOnce answers the first request for each of these orders with 503.
func (s *shop) failOnce(orders ...int64) {
	s.script(orders, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
}

// hold keeps the first request for each of these orders waiting, until confirm gives them a receipt.
func (s *shop) hold(orders ...int64) (confirm func(receipt string)) {
	var answer string
	confirmed := make(chan struct{})
	s.script(orders, func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-confirmed:
			_, _ = io.WriteString(w, answer) // a failed write is a failed attempt
		case <-r.Context().Done():
		}
	})
	return func(receipt string) {
		answer = receipt
		close(confirmed)
	}
}

// await waits until each of these orders has reached the shop.
func (s *shop) await(orders ...int64) {
	s.t.Helper()
	eventually(s.t, fmt.Sprint("the shop has seen orders ", orders), func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return !slices.ContainsFunc(orders, func(id int64) bool { return s.requests[id] == 0 })
	})
}
