package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"slices"
	"sync"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// maxEvent leaves room for the largest order, with every character escaped.
const maxEvent = 4 << 20

type event struct {
	Type string `json:"type"`
	Data order  `json:"data"`
}

type order struct {
	ID      int64  `json:"orderId,string"`
	Items   []item `json:"items"`
	Receipt string `json:"receipt"`
}

type item struct {
	SKU string `json:"sku"`
}

type answer struct {
	status int
	text   string
}

type shop struct {
	verifier *standardwebhooks.Webhook

	// A real shop keeps answers in its database, under a unique key, and writes
	// each in the transaction that ships the order. These last until a restart.
	mu      sync.Mutex
	answers map[string]answer // by webhook-id
	parcels int
}

func newShop(verifier *standardwebhooks.Webhook) http.Handler {
	s := &shop{verifier: verifier, answers: map[string]answer{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("POST /", func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxEvent)
		answer := s.receive(r)
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.WriteHeader(answer.status)
		fmt.Fprint(w, answer.text)
	})
	return mux
}

// receive answers 400 or 401 to a request that it cannot use. orderd retries
// those, so a wrong secret delays orders and rejects none.
func (s *shop) receive(r *http.Request) answer {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return answer{http.StatusBadRequest, err.Error()}
	}
	// The signature covers the bytes as they were sent: verify, then parse.
	if err := s.verifier.Verify(body, r.Header); err != nil {
		return answer{http.StatusUnauthorized, err.Error()}
	}
	var e event
	if err := json.Unmarshal(body, &e); err != nil {
		return answer{http.StatusBadRequest, err.Error()}
	}
	switch e.Type {
	case "order.fulfill":
		return s.fulfillOnce(r.Header.Get(standardwebhooks.HeaderWebhookID), e.Data)
	case "order.details":
		return answer{http.StatusOK, e.Data.Receipt + " is on its way"}
	default:
		return answer{http.StatusBadRequest, fmt.Sprintf("unknown event type %q", e.Type)}
	}
}

// fulfillOnce gives a repeated delivery the answer that the first one got.
func (s *shop) fulfillOnce(id string, o order) answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, seen := s.answers[id]; !seen {
		s.answers[id] = s.fulfill(o)
		log.Printf("order %d: %s", o.ID, s.answers[id].text)
	}
	return s.answers[id]
}

func (s *shop) fulfill(o order) answer {
	if slices.Contains(o.Items, item{SKU: "unicorn"}) {
		// 402 and 422 reject an order for good.
		return answer{http.StatusUnprocessableEntity, "unicorns are out of stock"}
	}
	s.parcels++
	return answer{http.StatusOK, fmt.Sprintf("parcel %d", s.parcels)}
}
