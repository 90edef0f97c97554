package logqueue

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"go.opentelemetry.io/otel/trace"
)

// A valve is a log's reader that takes nothing until it is opened.
type valve struct {
	open chan struct{}
	read strings.Builder
}

func newValve() *valve { return &valve{open: make(chan struct{})} }

func (v *valve) Write(p []byte) (int, error) {
	<-v.open
	return v.read.Write(p)
}

func TestAStalledLogKeepsItsLatestLinesAndCountsTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const excess = 100
		reader := newValve()
		queue := Wrap(slog.NewTextHandler(reader, nil))
		log := slog.New(queue).With("node", "east")
		log.Info("stuck in the write")
		synctest.Wait()
		for n := range excess + capacity {
			log.Info("waiting", "n", n)
		}
		began := time.Now()
		queue.Flush(time.Second)
		if waited, dropped := time.Since(began), Wrap(log.Handler()).Dropped(); waited != time.Second || dropped != excess {
			t.Errorf("the flush took %v and %d lines were dropped, want 1s and %d", waited, dropped, excess)
		}

		close(reader.open)
		queue.Flush(time.Second)
		want := []string{`"stuck in the write" node=east`, fmt.Sprint(`not being read" lines=`, excess)}
		for n := range capacity {
			want = append(want, fmt.Sprint("node=east n=", excess+n))
		}
		got := strings.Split(strings.TrimSpace(reader.read.String()), "\n")
		if len(got) != len(want) {
			t.Fatalf("%d lines, want %d", len(got), len(want))
		}
		for i, line := range got {
			if !strings.HasSuffix(line, want[i]) {
				t.Fatalf("line %d is %s, want it to end in %s", i, line, want[i])
			}
		}
	})
}

func TestLinesThatCannotBeWrittenAreCounted(t *testing.T) {
	reader, writer := io.Pipe()
	reader.Close()
	queue := Wrap(slog.NewTextHandler(writer, nil))
	for range 3 {
		slog.New(queue).Info("lost")
		queue.Flush(time.Minute)
	}
	if queue.Dropped() != 3 {
		t.Errorf("%d lines were dropped, want 3", queue.Dropped())
	}
}

// A contextSpy is a handler that passes on the context of each line.
type contextSpy struct {
	slog.Handler
	seen chan context.Context
}

func (s contextSpy) Handle(ctx context.Context, _ slog.Record) error {
	s.seen <- ctx
	return nil
}

func TestAWaitingLineKeepsItsTraceAndNotItsCall(t *testing.T) {
	type callKey struct{}
	call := new([1 << 10]byte)
	kept := weak.Make(call)
	span := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}})
	spy := contextSpy{slog.NewTextHandler(io.Discard, nil), make(chan context.Context)}
	slog.New(Wrap(spy)).InfoContext(trace.ContextWithSpanContext(context.WithValue(t.Context(), callKey{}, call), span), "refused")

	runtime.GC()
	if kept.Value() != nil {
		t.Error("the call is still in memory")
	}
	if got := trace.SpanContextFromContext(<-spy.seen); !got.Equal(span) {
		t.Errorf("the line has the span %v, want %v", got, span)
	}
}

type stock map[string]int

func (s stock) LogValue() slog.Value { return slog.IntValue(s["tea"]) }

func TestALineIsWrittenAsItWouldHaveBeenWhenItWasLogged(t *testing.T) {
	untimed := &slog.HandlerOptions{AddSource: true, ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
		if attr.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return attr
	}}
	for name, format := range map[string]func(io.Writer) slog.Handler{
		"text": func(w io.Writer) slog.Handler { return slog.NewTextHandler(w, untimed) },
		"JSON": func(w io.Writer) slog.Handler { return slog.NewJSONHandler(w, untimed) },
	} {
		t.Run(name, func(t *testing.T) {
			var direct strings.Builder
			reader := newValve()
			queue := Wrap(format(reader))
			for _, handler := range []slog.Handler{format(&direct), queue} {
				log := slog.New(handler).With("node", "east").WithGroup("order")
				items, note, parcel := map[string]int{"tea": 1}, []byte("a"), &struct{ Weight int }{1}
				log.Debug("not enabled")
				log.Info("first", "error", errors.New("sold out"), "none", nil, "took", time.Second)
				log.Info("second", "items", items, "stock", stock(items), "note", note, slog.Group("shipment", "parcel", parcel))
				items["tea"], note[0], parcel.Weight = 2, 'b', 2
			}
			close(reader.open)
			queue.Flush(time.Minute)
			if got, want := reader.read.String(), direct.String(); got != want {
				t.Errorf("got\n%swant\n%s", got, want)
			}
		})
	}
}
