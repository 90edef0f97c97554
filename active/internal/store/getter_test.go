package store

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/orderd/orderd/active/internal/call"
)

// shelf has a call for each positive number, with that many bytes. A query lasts until the test ends it.
type shelf struct {
	Getter
	queries [][]int64
	end     chan error
	standby map[int64]func(context.Context) error
}

func newShelf() *shelf {
	turns := NewTurns(1)
	s := &shelf{end: make(chan error)}
	s.Turns, s.Read = &turns, func(_ context.Context, seqs []int64, _ []string, size int) (calls []Found, _ error) {
		s.queries = append(s.queries, seqs)
		for _, seq := range seqs {
			if seq > 0 && seq <= int64(size) {
				calls = append(calls, Found{&call.Call{Seq: seq}, s.standby[seq]})
			}
		}
		return calls, <-s.end
	}
	return s
}

// ask returns once the caller waits. Its error comes on the channel.
func (s *shelf) ask(ctx context.Context, seq int64) <-chan error {
	answer := make(chan error, 1)
	go func() {
		c, err := s.Get(ctx, call.Name{Seq: seq})
		if err == nil && c.Seq != seq {
			err = errors.New("it got another call")
		}
		answer <- err
	}()
	synctest.Wait()
	return answer
}

func (s *shelf) finish(errs ...error) {
	for _, err := range errs {
		s.end <- err
		synctest.Wait()
	}
}

func wantAnswers(t *testing.T, want error, answers ...<-chan error) {
	t.Helper()
	for i, answer := range answers {
		if err := <-answer; !errors.Is(err, want) {
			t.Errorf("caller %d got %v, want %v", i, err, want)
		}
	}
}

func TestWaitingCallersShareTheNextQuery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := newShelf(), t.Context()
		leaving, leave := context.WithCancel(ctx)
		first, gone := s.ask(ctx, MaxBytes), s.ask(leaving, 1)
		again, small := s.ask(ctx, MaxBytes), s.ask(ctx, 2)
		leave()
		wantAnswers(t, context.Canceled, gone)
		s.finish(nil, nil, nil)
		wantAnswers(t, nil, first, again, small)
		if want := [][]int64{{MaxBytes}, {1, MaxBytes, 2}, {MaxBytes}}; !slices.EqualFunc(s.queries, want, slices.Equal) {
			t.Errorf("the queries were %v, want %v", s.queries, want)
		}
	})
}

func TestOneCallsTroubleFailsNobodyElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx, damaged, cutOff := newShelf(), t.Context(), errors.New("damaged"), errors.New("the standby is cut off")
		s.standby = map[int64]func(context.Context) error{2: func(context.Context) error { return cutOff }}
		missing, old, recent := s.ask(ctx, -1), s.ask(ctx, 1), s.ask(ctx, 2)
		s.finish(nil)
		one, other := s.ask(ctx, 1), s.ask(ctx, 3)
		s.finish(nil, damaged, nil, damaged)
		wantAnswers(t, call.ErrNotFound, missing)
		wantAnswers(t, nil, old)
		wantAnswers(t, cutOff, recent)
		// Either may have been the first to read alone.
		if errs := []error{<-one, <-other}; !slices.Contains(errs, nil) || !slices.Contains(errs, damaged) {
			t.Errorf("of two who then read alone, one with success: %v", errs)
		}
	})
}

func TestThoseWhoShareAQueryShareItsWaitForTheStandby(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := newShelf(), t.Context()
		await := func(ctx context.Context) error {
			select {
			case err := <-s.end:
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		s.standby = map[int64]func(context.Context) error{2: await, 3: await}
		impatient, leave := context.WithCancel(ctx)
		first, gone, one, other := s.ask(ctx, 1), s.ask(impatient, 2), s.ask(ctx, 2), s.ask(ctx, 3)
		s.finish(nil, nil)
		leave()
		wantAnswers(t, context.Canceled, gone)
		s.finish(nil)
		wantAnswers(t, nil, first, one, other)
	})
}

func TestAQueryThatTimesOutIsNotRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := newShelf(), t.Context()
		first, one, other := s.ask(ctx, 1), s.ask(ctx, 1), s.ask(ctx, 2)
		s.finish(context.DeadlineExceeded, context.DeadlineExceeded)
		wantAnswers(t, context.DeadlineExceeded, first, one, other)
	})
}

func TestASharedQueryIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := newShelf(), t.Context()
		first := s.ask(ctx, 1)
		wantAnswers(t, ErrCrowded, s.ask(ctx, 1), s.ask(ctx, 2))
		answers := []<-chan error{first}
		for range MaxCalls + 1 {
			answers = append(answers, s.ask(ctx, 1))
		}
		s.finish(nil, nil, nil)
		wantAnswers(t, nil, answers...)
		if got := len(s.queries[1]); got != MaxCalls {
			t.Errorf("a query had %d calls, want %d", got, MaxCalls)
		}
	})
}
