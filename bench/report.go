package main

import (
	"fmt"
	"slices"
	"strings"
)

type table struct {
	title   string
	columns []string
	rows    [][]string
}

func newTable(title string, columns ...string) *table {
	return &table{title: title, columns: columns}
}

func (t *table) add(cells ...string) { t.rows = append(t.rows, cells) }

// print writes the table as Markdown, unless it is empty.
func (t *table) print() {
	if len(t.rows) == 0 {
		return
	}
	fmt.Printf("\n### %s\n\n", t.title)
	rule := slices.Repeat([]string{"---"}, len(t.columns))
	for _, row := range append([][]string{t.columns, rule}, t.rows...) {
		fmt.Printf("| %s |\n", strings.Join(row, " | "))
	}
	fmt.Println()
}

// target is a bound that a median should keep.
type target struct {
	bound   float64
	ceiling bool
}

func atLeast(bound float64) target { return target{bound, false} }
func atMost(bound float64) target  { return target{bound, true} }

func (t target) String() string {
	if t.ceiling {
		return fmt.Sprintf("≤ %g", t.bound)
	}
	return fmt.Sprintf("≥ %g", t.bound)
}

func (t target) verdict(result sample) string {
	if median := result.median(); (t.ceiling && median <= t.bound) || (!t.ceiling && median >= t.bound) {
		return "met"
	}
	return "**missed**"
}

// judge adds a line to the closing table, if the result was measured.
func (l *lab) judge(on engine, measure string, result sample, want target) {
	if len(result) == 0 {
		return
	}
	l.targets.add(on.String()+": "+measure, want.String(), result.String(), want.verdict(result))
}
