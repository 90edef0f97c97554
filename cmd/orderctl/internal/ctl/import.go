package ctl

import (
	"context"
	"fmt"
	"iter"
	"os"
	"runtime/debug"

	"github.com/orderd/orderd/cmd/orderctl/internal/orderfile"
	"github.com/orderd/orderd/internal/orderspec"
)

type importCommand struct {
	File string `arg:"" help:"A JSON or CSV file, or - for standard input."`
	orderfile.Options
	Concurrency int  `default:"1000" help:"How many orders to have in flight, as one batch."`
	DryRun      bool `help:"Check each order as the server would, print the totals, and send nothing."`
}

func (importCommand) Help() string {
	return "The CSV fields are order_number (or order_id), account, customer, currency, priority, start_time, expire_time, metadata.KEY and payload.KEY; " +
		"sku, fallback_sku, quantity and price (as 19.99) or line_total; and shipping, tax, discount, total and outstanding."
}

func (c *importCommand) Validate() error {
	if c.Concurrency < 1 || c.Concurrency > orderspec.MaxBatch {
		return fmt.Errorf("--concurrency must be from 1 to %d", orderspec.MaxBatch)
	}
	return nil
}

// importMemory is a soft limit. A CSV file is held whole, and garbage would otherwise grow to its size again.
const importMemory = 350 << 20

func (c *importCommand) Run(ctx context.Context, a app) error {
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), importMemory))
	source := orderfile.File{Reader: a.stdin, Name: c.File, Size: -1}
	if c.File != "-" {
		file, err := os.Open(c.File)
		if err != nil {
			return &failure{exit: exitUsage, message: err.Error()}
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			source.Size = info.Size()
		}
		source.Reader = file
	}

	job := importer{app: a, skippedFor: map[string]int{}}
	if c.DryRun {
		job.dryRun = newDryRun()
	}
	stopProgress := a.showProgress("importing", source.Size)
	stopped, unreadable := inBatches(ctx, orderfile.Read(source, c.Options, a.note), c.Concurrency, job.submit)
	stopProgress()
	if unreadable != nil {
		if job.importCounts == (importCounts{}) {
			return &failure{exitUsage, unreadable.Error(), "Nothing was imported."}
		}
		stopped = &failure{exit: exitUsage, message: unreadable.Error()}
	}
	job.printCounts(stopped == nil)
	return job.conclude(stopped)
}

// inBatches hands on the entries that have been read so far, so a slow pipe never waits
// for a batch to fill. It returns what stopped the handling, or else the reading.
func inBatches(ctx context.Context, entries iter.Seq2[orderfile.Entry, error], size int, handle func(context.Context, []orderfile.Entry) error) (stopped, unreadable error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	read := make(chan orderfile.Entry, size)
	var readErr error
	go func() { // Nobody waits for it, because nothing can interrupt a read from a pipe or a terminal.
		defer close(read)
		for entry, err := range entries {
			if readErr = err; err != nil {
				return
			}
			select {
			case read <- entry:
			case <-ctx.Done():
				return
			}
		}
	}()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err(), nil
		case first, open := <-read:
			if !open {
				return ctx.Err(), readErr
			}
			batch := []orderfile.Entry{first}
			for len(batch) < size && len(read) > 0 {
				batch = append(batch, <-read)
			}
			if err := handle(ctx, batch); err != nil {
				return err, nil
			}
		}
	}
}
