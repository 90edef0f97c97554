package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
)

// feature is a row of the table of features.
type feature struct {
	name, times string
	run         func(context.Context, *trial) (rate float64, _ error)
	holds       *kind // what the store holds at the start; nil for an empty one
	far         bool  // The store is PostgreSQL, a network away.
	added       bool  // The release lacks the feature.

	// Targets, as times the baseline's rate and times that of the row named by of.
	lead, share float64
	of          string
}

// plain is the row that every other is a share of.
const plain = "plain"

var features = []feature{
	{name: plain, times: "Order", run: orders(byGRPC(plainOrder), toNoBackend), lead: 0.9},
	{name: "far", times: "Order, PostgreSQL 2 ms away", run: orders(byGRPC(plainOrder), toNoBackend), far: true, lead: 0.9},
	{name: "batch", times: "OrderBatch of 100", run: orders(inBatches(plainOrder), toNoBackend), lead: 0.9},
	{name: "http", times: "Order over HTTP", run: orders(byHTTP(plainOrder), toNoBackend)},
	{name: "steps", times: "Order with three empty steps", run: orders(byGRPC(plainOrder), toThreeSteps), added: true, share: 0.4, of: plain},
	{name: "idle", times: "Order beside 1,000 idle backends", run: orders(byGRPC(plainOrder), besideIdleBackends), added: true, share: 0.8, of: plain},

	{name: "real-empty", times: "a real order", run: orders(byGRPC(realOrder), toNoBackend)},
	{name: "real", times: "a real order", run: orders(byGRPC(realOrder), toNoBackend), holds: history},
	{name: "real-batch", times: "real orders in batches of 100", run: orders(inBatches(realOrder), toNoBackend)},
	{name: "real-http", times: "a real order over HTTP", run: orders(byHTTP(realOrder), toNoBackend)},
	{name: "webhook", times: "a real order through a webhook", run: orders(byGRPC(realOrder), toWebhook)},
	{name: "notified", times: "a real order through a webhook to its notification", run: orders(byGRPC(realOrder), toNotification), holds: history, lead: 1.25},
	{name: "callback", times: "a real order, a 202 and its callback", run: orders(byGRPC(realOrder), toCallback)},
	{name: "fetch", times: "a real order, by 8 fetchers of 100", run: orders(byGRPC(realOrder), toFetchers), added: true, share: 1, of: "webhook"},
	{name: "grpc", times: "a real order through a gRPC backend", run: orders(byGRPC(realOrder), toGRPCBackend), added: true},
	{name: "command", times: "a real order through a command, from one caller", run: orders(byGRPC(realOrder).from(1), toCommand)},
	{name: "cancel", times: "a real order scheduled, amended and cancelled", run: calls(amendAndCancel)},

	{name: "large", times: "a large order", run: orders(byGRPC(largeOrder), toNoBackend)},
	{name: "large-http", times: "a large order over HTTP", run: orders(byHTTP(largeOrder), toNoBackend)},
	{name: "large-webhook", times: "a large order through a webhook", run: orders(byGRPC(largeOrder), toWebhook)},

	{name: "lookup", times: "a lookup, watched to its end", run: calls(watchLookup), holds: recent, lead: 1.25},
	{name: "get", times: "GetOrder", run: calls(getOrder), holds: recent},
	{name: "get-http", times: "GetOrder over HTTP", run: calls(getOrderByHTTP), holds: recent},
	{name: "get-large", times: "GetOrder", run: calls(getOrder), holds: bulky},
	{name: "list", times: "ListOrders of an account", run: calls(listAccount), holds: recent},
	{name: "feed", times: "ListOrderEvents, 100 at a time", run: calls(listEvents), holds: recent},

	{name: "import", times: "orderctl import of real orders", run: importFile(recent)},
	{name: "import-large", times: "orderctl import of large orders", run: importFile(bulky)},
	{name: "export-json", times: "orderctl export", run: exportJSON, holds: recent, lead: 1.5},
	{name: "export-csv", times: "orderctl export --csv", run: exportCSV, holds: recent},
	{name: "export-large", times: "orderctl export", run: exportJSON, holds: bulky},
}

func featureNames() (names []string) {
	for _, f := range features {
		names = append(names, f.name)
	}
	return names
}

// trialsOn lists the chosen rows with each binary, and the rows that they are compared with.
func (l *lab) trialsOn(on engine) (trials []*trial) {
	needed := []string{plain}
	for _, f := range features {
		if slices.Contains(l.Rows, f.name) {
			needed = append(needed, f.name, f.of)
		}
	}
	for _, f := range features {
		if !slices.Contains(needed, f.name) || (f.far && on != postgres) {
			continue
		}
		trials = append(trials, &trial{lab: l, feature: f, on: on})
		if slices.Contains(l.Rows, f.name) && !f.added && slices.Contains(l.Contenders, baseline) {
			trials = append(trials, &trial{lab: l, feature: f, on: on, old: true})
		}
	}
	return trials
}

// prepareTrials builds and fills what the chosen rows need.
func (l *lab) prepareTrials(ctx context.Context, on engine) ([]*trial, error) {
	trials := l.trialsOn(on)
	for _, t := range trials {
		if err := t.prepare(ctx); err != nil {
			return nil, fmt.Errorf("%s: %w", t, err)
		}
	}
	return trials, nil
}

// features times each feature through each interface. A row that fails leaves the others standing.
func (l *lab) features(ctx context.Context) error {
	t := newTable("Features", "store", "row", "what is timed", "the store holds", "orders/s", "share of plain", "times the baseline")
	defer t.print()
	var failures []error
	for _, on := range l.engines {
		trials, err := l.prepareTrials(ctx, on)
		if err != nil {
			return err
		}
		if err := l.runTrials(ctx, trials); err != nil {
			return err
		}
		for _, trial := range trials {
			failures = append(failures, trial.failure)
		}
		l.tabulate(t, trials)
	}
	return errors.Join(failures...)
}

func (l *lab) runTrials(ctx context.Context, trials []*trial) error {
	for _, t := range trials {
		defer t.dropStore()
	}
	rates, err := interleave(l.Rounds, trials, func(t *trial) (float64, error) {
		if t.failure != nil {
			return 0, nil
		}
		rate, err := t.round(ctx)
		if err != nil {
			t.failure = fmt.Errorf("%s: %w", t, err)
			log.Print(t.failure)
		} else {
			log.Printf("%s: %s orders/s", t, number(rate))
		}
		return rate, ctx.Err()
	})
	for i := range rates {
		trials[i].rates = rates[i]
	}
	return err
}

func (l *lab) tabulate(t *table, trials []*trial) {
	for _, ours := range trials {
		if ours.old || ours.failure != nil {
			continue
		}
		// times returns nothing for a row that was not measured.
		times := func(name string, old bool) sample {
			i := slices.IndexFunc(trials, func(t *trial) bool { return t.name == name && t.old == old && t.failure == nil })
			if i < 0 {
				return nil
			}
			return ours.rates.over(trials[i].rates)
		}
		holds := ""
		if ours.holds != nil {
			holds = ours.shape().String()
		}
		lead := times(ours.name, true)
		t.add(ours.on.String(), ours.name, ours.times, holds, number(ours.rates.median()), times(plain, false).String(), lead.String())
		if ours.lead > 0 {
			l.judge(ours.on, ours.times+", times the baseline", lead, atLeast(ours.lead))
		}
		if ours.share > 0 {
			l.judge(ours.on, ours.times+", times the row "+ours.of, times(ours.of, false), atLeast(ours.share))
		}
	}
}
