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
	Number       string `json:"orderNumber"`
	WorkID       string `json:"workId"`
	UndoesWorkID string `json:"undoesWorkId"`
	Step         string `json:"step"` // empty if orderd has no steps
	AmendCount   int32  `json:"amendCount"`
	Items        []item `json:"items"`
	Receipt      string `json:"receipt"`
}

type item struct {
	SKU string `json:"sku"`
}

type answer struct {
	status int
	text   string
}

// A decision is the answer to an order, and the highest amendCount that has got it.
type decision struct {
	answer
	amendCount int32
}

type shop struct {
	verifier  *standardwebhooks.Webhook
	warehouse *warehouse // If it is nil, every order is answered at once.

	// A real shop keeps answers in its database, under a unique key, and writes
	// each in the transaction that ships the order. These last until a restart.
	mu        sync.Mutex
	decisions map[string]decision // by workId
	noted     map[string]bool     // by webhook-id
	parcels   int
}

func newShop(verifier *standardwebhooks.Webhook, warehouse *warehouse) http.Handler {
	s := &shop{verifier: verifier, warehouse: warehouse, decisions: map[string]decision{}, noted: map[string]bool{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("POST /", func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxEvent)
		answer := s.receive(r)
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		if answer.status == http.StatusUnprocessableEntity {
			// Without this, orderd takes a 422 for a framework's or a proxy's, and retries.
			w.Header().Set("Orderd-Verdict", "rejected")
		}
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
		return s.fulfillOnce(e.Data)
	case "order.undo":
		return s.undoOnce(e.Data)
	case "order.details":
		return answer{http.StatusOK, e.Data.Receipt + " is on its way"}
	case "order.confirmed", "order.rejected", "order.failed", "order.cancelled", "order.reopened":
		return s.noteOnce(r.Header.Get(standardwebhooks.HeaderWebhookID), e)
	default:
		return answer{http.StatusBadRequest, fmt.Sprintf("unknown event type %q", e.Type)}
	}
}

// fulfillOnce gives a repeated delivery the answer that the first one got, even a
// rejection. An order that is reopened after a rejection comes with a new work id.
func (s *shop) fulfillOnce(o order) answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	stored, seen := s.decisions[o.WorkID]
	switch {
	case !seen:
		stored = decision{s.fulfill(o), o.AmendCount}
		log.Printf("order %q: %s", o.Number, stored.text)
	case o.AmendCount > stored.amendCount && stored.status != http.StatusUnprocessableEntity:
		// The goods have gone out, or are being packed. To act again would ship twice.
		stored.amendCount = o.AmendCount
		log.Printf("ALERT: order %q was amended after the shop acted on it: someone must compare it with what was shipped", o.Number)
	}
	s.decisions[o.WorkID] = stored
	return stored.answer
}

func (s *shop) fulfill(o order) answer {
	switch {
	case o.Step == "charge":
		return answer{http.StatusOK, "charged"}
	case slices.Contains(o.Items, item{SKU: "unicorn"}):
		return answer{http.StatusUnprocessableEntity, "unicorns are out of stock"}
	case o.Step == "reserve":
		return answer{http.StatusOK, "reserved"}
	case slices.Contains(o.Items, item{SKU: "piano"}) && s.warehouse != nil:
		go s.shipLater(o)
		return answer{http.StatusAccepted, "handed to the warehouse"}
	default:
		return s.ship()
	}
}

// undoOnce takes back a step. The step may not have arrived yet, if its attempt timed out,
// and may come again after a restore. So its work id is rejected from now on, whatever it got before.
func (s *shop) undoOnce(o order) answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	if stored, seen := s.decisions[o.WorkID]; seen {
		return stored.answer
	}
	undone := answer{http.StatusOK, "nothing to undo"}
	switch status := s.decisions[o.UndoesWorkID].status; {
	case status == http.StatusAccepted:
		undone.text = "called off in the warehouse"
	case status != http.StatusOK:
	case o.Step == "charge":
		undone.text = "refunded"
	case o.Step == "reserve":
		undone.text = "released"
	default: // A refusal is not stored, since the same undoing may be possible later.
		return answer{http.StatusUnprocessableEntity, "the van has left"}
	}
	s.decisions[o.UndoesWorkID] = decision{answer: answer{http.StatusUnprocessableEntity, "this step was undone"}}
	s.decisions[o.WorkID] = decision{answer: undone}
	log.Printf("order %q: %s", o.Number, undone.text)
	return undone
}

// shipLater stores its answer before it calls back, so that a repeat gets that
// answer even if the callback never arrives.
func (s *shop) shipLater(o order) {
	s.warehouse.pack(o)
	s.mu.Lock()
	if s.decisions[o.WorkID].status != http.StatusAccepted { // It was undone meanwhile.
		s.mu.Unlock()
		return
	}
	shipped := s.ship()
	s.decisions[o.WorkID] = decision{shipped, s.decisions[o.WorkID].amendCount}
	s.mu.Unlock()
	s.warehouse.callBack(o, shipped.text)
}

// ship needs s.mu to be held.
func (s *shop) ship() answer {
	s.parcels++
	return answer{http.StatusOK, fmt.Sprintf("parcel %d", s.parcels)}
}

// noteOnce stands for what a storefront does with a notification, such as mailing
// the customer. Notifications can be repeated too, each under an id of its own.
func (s *shop) noteOnce(id string, e event) answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.noted[id] {
		s.noted[id] = true
		log.Printf("order %q: notified of %s", e.Data.Number, e.Type)
	}
	return answer{http.StatusOK, "noted"}
}
