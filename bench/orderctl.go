package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
)

// orderctl runs the one that was built with the trial's orderd, and returns what it printed.
func (t *trial) orderctl(ctx context.Context, s *server, args ...string) (string, error) {
	program := filepath.Join(filepath.Dir(t.lab.binary(t.old)), "orderctl")
	return output(ctx, "", program, append(args, "--server", s.address)...)
}

func exportJSON(ctx context.Context, t *trial) (float64, error) { return t.export(ctx, 0, "export") }

func exportCSV(ctx context.Context, t *trial) (float64, error) {
	return t.export(ctx, 1, "export", "--csv")
}

// export times exports of the whole store, in which each order must have its line.
func (t *trial) export(ctx context.Context, headers int64, args ...string) (float64, error) {
	s, err := t.start(ctx, noBackend...)
	if err != nil {
		return 0, err
	}
	stored := s.inherited + 1 // with order 0
	return t.rate(func(d time.Duration) (int64, error) {
		exports, err := drive(ctx, 1, during(d), func(ctx context.Context) error {
			text, err := t.orderctl(ctx, s, args...)
			if lines := int64(strings.Count(text, "\n") + 1); err == nil && lines != headers+stored {
				return fmt.Errorf("the export of %d orders has %d lines", stored, lines)
			}
			return err
		})
		return int64(len(exports)) * stored, err
	})
}

// importFile times one import of a kind's orders, as JSON Lines, until they are all confirmed.
func importFile(of *kind) func(context.Context, *trial) (float64, error) {
	return func(ctx context.Context, t *trial) (float64, error) {
		s, err := t.start(ctx, noBackend...)
		if err != nil {
			return 0, err
		}
		var lines []byte
		for range t.lab.shapeOf(of).n {
			if lines, err = (protojson.MarshalOptions{}).MarshalAppend(lines, s.next(of.form)); err != nil {
				return 0, err
			}
			lines = append(lines, '\n')
		}
		file := filepath.Join(t.lab.scratch, "orders.jsonl")
		if err := os.WriteFile(file, lines, 0o600); err != nil {
			return 0, err
		}

		start := time.Now()
		if _, err := t.orderctl(ctx, s, "import", file); err != nil {
			return 0, err
		}
		err = s.await(ctx, succeeded, s.taken())
		return float64(s.taken()) / time.Since(start).Seconds(), err
	}
}
