package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"strings"

	"github.com/orderd/orderd/cmd/orderctl/internal/orderfile"
	"github.com/orderd/orderd/internal/orderspec"
)

type importCommand struct {
	File        string            `arg:"" help:"A JSON or CSV file, or - for standard input. Exported orders are submitted whatever their status."`
	CSV         bool              `help:"Read CSV, one row per item. A name that ends in .csv or .tsv implies it."`
	Column      orderfile.Columns `placeholder:"FIELD=HEADER" help:"Read a field from the CSV column with this header, as in sku='Lineitem sku'. Repeatable."`
	Account     string            `help:"The account of the orders that name none."`
	Currency    string            `placeholder:"CODE" help:"The currency of the orders that name none."`
	Concurrency int               `default:"1000" help:"How many orders to have in flight, as one batch."`
	DryRun      bool              `help:"Check each order as the server would, print the totals, and send nothing."`
}

func (importCommand) Help() string {
	return "The CSV columns are order_number (or order_id), account, currency, sku, quantity, price (as 19.99), start_time, expire_time and metadata.KEY."
}

func (c *importCommand) Validate() error {
	switch {
	case c.Concurrency < 1 || c.Concurrency > orderspec.MaxBatch:
		return fmt.Errorf("--concurrency must be from 1 to %d", orderspec.MaxBatch)
	case len(c.Column) > 0 && !c.readsCSV():
		return errors.New("--column is for CSV; add --csv")
	}
	return nil
}

func (c *importCommand) readsCSV() bool {
	extension := strings.ToLower(filepath.Ext(c.File))
	return c.CSV || extension == ".csv" || extension == ".tsv"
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

	job := importer{app: a}
	if c.DryRun {
		job.dryRun = newDryRun()
	}
	stopProgress := a.showProgress("importing", size)
	stopped, unreadable := inBatches(ctx, c.entries(source, a.console), c.Concurrency, job.submit)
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

func (c *importCommand) entries(source io.Reader, terminal *console) iter.Seq2[orderfile.Entry, error] {
	defaults := orderfile.Defaults{Account: c.Account, Currency: c.Currency}
	if !c.readsCSV() {
		return orderfile.JSON(source, defaults)
	}
	return orderfile.CSV(source, defaults, c.Column, terminal.note)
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
