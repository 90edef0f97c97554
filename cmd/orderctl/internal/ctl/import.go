package ctl

import (
	"context"
	"encoding/json"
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
		job.rehearsal = newRehearsal()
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
	return c.conclude(a.console, job.importCounts, stopped)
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

func (m *importer) printCounts(complete bool) {
	totals := m.rehearsal.totals()
	if m.json {
		m.printJSON(json.Marshal(struct {
			importCounts
			Complete bool            `json:"complete"`
			DryRun   bool            `json:"dryRun,omitempty"`
			Totals   []currencyTotal `json:"totals,omitempty"`
		}{m.importCounts, complete, m.rehearsal != nil, totals}))
		return
	}
	verb, others := "accepted", ""
	if m.rehearsal != nil {
		verb = "would be submitted"
	}
	if m.Erased > 0 {
		others = fmt.Sprintf(", %d skipped as erased", m.Erased)
	}
	if m.Expired > 0 {
		others += fmt.Sprintf(", %d expired", m.Expired)
	}
	m.printf("%d %s, %d bad%s.", m.Accepted, verb, m.Bad, others)
	m.printTable(totalsTable(totals))
}

// conclude gives the warnings that the counts call for, and the command's error.
func (c *importCommand) conclude(terminal *console, counts importCounts, stopped error) error {
	if counts.finished > 0 {
		terminal.note("Warning: a final status is ignored, on %d of the lines. A store that lacks such an order fulfils it afresh, "+
			"even a cancelled or rejected one. To move a store with its history, use orderd copy.", counts.finished)
	}
	if counts.foreign > 0 && counts.parsed == 0 {
		terminal.note("The input was read as JSON. If it is CSV, add --csv. If it is compressed, unpack it first.")
	}
	switch {
	case stopped != nil:
		terminal.note("The import stopped early. Running it again is safe: no order is stored twice.")
		return stopped
	case counts.Bad > 0 && c.DryRun:
		return &failure{exit: exitUsage, message: "the orders named above would not be imported"}
	case counts.Bad > 0:
		return &failure{exitUsage, "the orders named above were not imported", "Correct them and import the file again: no order is stored twice."}
	case counts.Expired > 0:
		return &failure{exit: exitFailed, message: "the orders named above have expired"}
	case counts.parsed == 0:
		terminal.note("The input holds no orders.")
	}
	return nil
}
