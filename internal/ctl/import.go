package ctl

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/naming"
)

type importCommand struct {
	File        string `arg:"" help:"One order a line, or - for standard input. Exported orders are submitted whatever their status."`
	Concurrency int    `default:"64" help:"How many orders to have in flight."`
	DryRun      bool   `help:"Check the form of each line, and send nothing."`
}

func (c *importCommand) Validate() error {
	if c.Concurrency < 1 || c.Concurrency > 1000 {
		return errors.New("--concurrency must be from 1 to 1000")
	}
	return nil
}

func (c *importCommand) Run(ctx context.Context, a app) error {
	source, size := a.stdin, int64(-1)
	if c.File != "-" {
		file, err := os.Open(c.File)
		if err != nil {
			return &failure{exit: exitUsage, message: err.Error()}
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			size = info.Size()
		}
		source = file
	}

	job := importer{app: a, dryRun: c.DryRun}
	stopProgress := a.showProgress("importing", size)
	err := job.run(ctx, progressReader{source, a.console}, c.Concurrency)
	stopProgress()
	if format, ok := errors.AsType[*otherFormat](err); ok {
		return &failure{exitUsage, format.Error(), format.advice}
	}

	counts := struct {
		Accepted int64 `json:"accepted"`
		Bad      int64 `json:"bad"`
		Complete bool  `json:"complete"`
		DryRun   bool  `json:"dryRun,omitempty"`
	}{job.accepted.Load(), job.bad.Load(), err == nil, c.DryRun}
	switch {
	case a.json:
		a.printJSON(json.Marshal(counts))
	case c.DryRun:
		a.printf("%d would be submitted, %d bad.", counts.Accepted, counts.Bad)
	default:
		a.printf("%d accepted, %d bad.", counts.Accepted, counts.Bad)
	}
	if finished := job.finished.Load(); finished > 0 {
		a.note("Warning: a final status is ignored, on %d of the lines. A store that lacks such an order fulfils it afresh, "+
			"even a cancelled or rejected one. To move a store with its history, use orderd copy.", finished)
	}
	switch {
	case err != nil:
		a.note("The import stopped early. Running it again is safe: no order is stored twice.")
		return err
	case counts.Bad > 0 && c.DryRun:
		return &failure{exit: exitUsage, message: "the lines named above would not be imported"}
	case counts.Bad > 0:
		return &failure{exitUsage, "the lines named above were not imported", "Correct them and import the file again: no order is stored twice."}
	case counts.Accepted == 0:
		a.note("The input holds no orders.")
	}
	return nil
}

type importer struct {
	app
	dryRun        bool
	accepted, bad atomic.Int64
	finished      atomic.Int64 // Accepted lines that carry a final status.
}

// run submits every line. Each order keeps to one lane, so of two lines that
// name the same one the first wins, on every run.
func (m *importer) run(ctx context.Context, source io.Reader, concurrency int) error {
	group, ctx := errgroup.WithContext(ctx)
	lanes := make([]chan orderLine, concurrency)
	for i := range lanes {
		lanes[i] = make(chan orderLine, 4)
		group.Go(func() error { return m.drain(ctx, lanes[i]) })
	}
	// Not in the group: nothing can interrupt a read from a pipe or a terminal.
	readErr := make(chan error, 1)
	go func() {
		readErr <- deal(ctx, source, lanes)
		for _, lane := range lanes {
			close(lane)
		}
	}()
	if err := group.Wait(); err != nil {
		return err
	}
	return <-readErr
}

func deal(ctx context.Context, source io.Reader, lanes []chan orderLine) error {
	// Hashed, since ids that rise in steps of 100 would crowd into a few lanes.
	seed := maphash.MakeSeed()
	for line, err := range orderLines(source) {
		if format, ok := errors.AsType[*otherFormat](err); ok {
			return format
		} else if err != nil {
			return &failure{exit: exitUsage, message: fmt.Sprintf("line %d: %v", line.number, err)}
		}
		select {
		case lanes[maphash.Comparable(seed, naming.Key(string(numberOf(line.order))))%uint64(len(lanes))] <- line:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (m *importer) drain(ctx context.Context, lane <-chan orderLine) error {
	for {
		select {
		case line, open := <-lane:
			if !open {
				return nil
			}
			if err := m.submit(ctx, line); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// submit counts a line as accepted or bad. An error is one that every other
// line would meet as well.
func (m *importer) submit(ctx context.Context, line orderLine) error {
	if line.problem != nil {
		m.refuse(line, line.problem.Error())
		return nil
	}
	for {
		err := m.send(ctx, line.order)
		switch code := status.Code(err); {
		case err == nil:
			m.accepted.Add(1)
			if line.finished {
				m.finished.Add(1)
			}
			return nil
		case noRoomNow(err):
			// A file may be far longer than the queue, so this wait outlasts the client's patience.
			pause, _ := fault.Pause(err)
			select {
			case <-time.After(cmp.Or(pause, time.Second)):
			case <-ctx.Done():
				return ctx.Err()
			}
		case code == codes.InvalidArgument, code == codes.AlreadyExists, code == codes.ResourceExhausted, needsUpgrade(err):
			m.refuse(line, status.Convert(err).Message())
			return nil
		default:
			return err
		}
	}
}

func (m *importer) send(ctx context.Context, order *ordersv1.OrderRequest) error {
	switch id, key := order.GetOrderId(), naming.Key(string(numberOf(order))); {
	case !m.dryRun:
		return place(order, func(order *ordersv1.OrderRequest) error {
			_, err := m.Orders.Order(ctx, order)
			return err
		})
	case id < 0 || key == "0" || order.GetAccount() == "":
		return status.Error(codes.InvalidArgument, "an order needs a positive orderId or an orderNumber, and an account")
	case id > 0 && key != number(id):
		return status.Error(codes.InvalidArgument, "orderId and orderNumber name different orders")
	default:
		return nil
	}
}

func (m *importer) refuse(line orderLine, why string) {
	m.bad.Add(1)
	m.note("line %d: %s", line.number, why)
}

// A progressReader advances the console's bar by the bytes read.
type progressReader struct {
	source  io.Reader
	console *console
}

func (r progressReader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	r.console.advance(n)
	return n, err
}
