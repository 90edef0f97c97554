package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize"
)

// interleave measures every subject once a round, so that a machine that speeds
// up or slows down does so for all alike. Each round starts one subject later.
// The results are by subject, then by round.
func interleave[Subject, Result any](rounds int, subjects []Subject, measure func(Subject) (Result, error)) ([][]Result, error) {
	results := make([][]Result, len(subjects))
	for round := range rounds {
		for turn := range subjects {
			i := (round + turn) % len(subjects)
			result, err := measure(subjects[i])
			if err != nil {
				return nil, fmt.Errorf("%v: %w", subjects[i], err)
			}
			results[i] = append(results[i], result)
		}
	}
	return results, nil
}

// sample holds repeated measurements of one thing. It is empty if that was not measured.
type sample []float64

func sampleOf[T any](results []T, figure func(T) float64) sample {
	s := make(sample, len(results))
	for i, result := range results {
		s[i] = figure(result)
	}
	return s
}

// quantile interpolates between the two nearest values.
func (s sample) quantile(q float64) float64 {
	sorted := slices.Sorted(slices.Values(s))
	rank := q * float64(len(s)-1)
	below, above := sorted[int(rank)], sorted[int(math.Ceil(rank))]
	return below + (above-below)*(rank-math.Floor(rank))
}

func (s sample) median() float64 { return s.quantile(0.5) }

// over divides round by round, which cancels what the two runs of a round share.
func (s sample) over(base sample) sample {
	if len(s) == 0 || len(base) == 0 {
		return nil
	}
	ratios := make(sample, len(s))
	for i := range s {
		ratios[i] = s[i] / base[i]
	}
	return ratios
}

// String gives the median and the spread.
func (s sample) String() string {
	switch len(s) {
	case 0:
		return ""
	case 1:
		return number(s[0])
	}
	return fmt.Sprintf("%s (%s–%s)", number(s.median()), number(slices.Min(s)), number(slices.Max(s)))
}

// number keeps about three digits.
func number(x float64) string {
	switch {
	case x >= 100:
		return humanize.Comma(int64(math.Round(x)))
	case x >= 10:
		return fmt.Sprintf("%.1f", x)
	case x >= 1:
		return fmt.Sprintf("%.2f", x)
	default:
		return fmt.Sprintf("%.3f", x)
	}
}

func count(n int64) string { return humanize.Comma(n) }
