package main

import (
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestQuantile(t *testing.T) {
	for _, test := range []struct {
		values  sample
		q, want float64
	}{
		{sample{7}, 0.99, 7},
		{sample{9, 1, 2}, 0.5, 2},
		{sample{4, 1, 100, 2}, 0.5, 3},
		{sample{30, 10, 20}, 0, 10},
		{sample{30, 10, 20}, 1, 30},
		{sample{0, 100}, 0.99, 99},
	} {
		if got := test.values.quantile(test.q); got != test.want {
			t.Errorf("quantile %v of %v = %v, want %v", test.q, []float64(test.values), got, test.want)
		}
	}
}

func TestRatiosPairUpByRound(t *testing.T) {
	// The ratio of the medians would be 1.
	ours, limit := sample{40, 10, 50}, sample{80, 20, 40}
	ours.median() // must leave the rounds in their order
	if got, want := ours.over(limit).String(), "0.500 (0.500–1.25)"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestInterleaveRotatesTheOrder(t *testing.T) {
	var turns []string
	results, err := interleave(3, []string{"a", "b", "c"}, func(subject string) (int, error) {
		turns = append(turns, subject)
		return len(turns), nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if want := strings.Fields("a b c  b c a  c a b"); !slices.Equal(turns, want) {
		t.Errorf("turns = %v, want %v", turns, want)
	}
	if want := [][]int{{1, 6, 8}, {2, 4, 9}, {3, 5, 7}}; !reflect.DeepEqual(results, want) {
		t.Errorf("results = %v, want %v", results, want)
	}
}

func TestInterleaveNamesWhoFailed(t *testing.T) {
	refused := errors.New("refused")
	_, err := interleave(1, []string{"river"}, func(string) (int, error) { return 0, refused })
	if !errors.Is(err, refused) || !strings.Contains(err.Error(), "river") {
		t.Errorf("got %v", err)
	}
}

func TestVerdictGoesByTheMedian(t *testing.T) {
	for _, test := range []struct {
		want   target
		result sample
		met    bool
	}{
		{atLeast(0.4), sample{0.1, 0.4, 0.5}, true},
		{atLeast(0.4), sample{0.9, 0.399, 0.3}, false},
		{atMost(2), sample{9, 2, 1}, true},
		{atMost(2), sample{1, 2.01, 3}, false},
		{atLeast(1), sample{math.NaN()}, false},
		{atMost(1), sample{math.NaN()}, false},
	} {
		if got := test.want.verdict(test.result); (got == "met") != test.met {
			t.Errorf("%v against %v: %s", []float64(test.result), test.want, got)
		}
	}
}

func TestNumber(t *testing.T) {
	for x, want := range map[float64]string{0.0271: "0.027", 1.3: "1.30", 12.34: "12.3", 999.6: "1,000", 23456.7: "23,457"} {
		if got := number(x); got != want {
			t.Errorf("number(%v) = %s, want %s", x, got, want)
		}
	}
}
