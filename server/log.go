package server

import (
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/orderd/orderd/internal/logqueue"
)

// logFlushTimeout bounds the wait for the last lines, which a stalled log never takes.
const logFlushTimeout = time.Second

// queueLog keeps a log whose reader has stalled or gone from stopping the
// server. It must run before anything else takes hold of s.log.
func (s *server) queueLog() (flush func()) {
	queue := logqueue.Wrap(s.log.Handler())
	s.log = slog.New(queue)
	s.metrics.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: "orderd_log_lines_dropped_total",
		Help: "Log lines that were dropped because the log was not being read.",
	}, func() float64 { return float64(queue.Dropped()) }))

	// Unless SIGPIPE is caught, a write to a closed standard error ends the
	// process. signal.Ignore would do too, but commands would inherit that.
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	return func() {
		queue.Flush(logFlushTimeout)
		signal.Stop(brokenPipes)
	}
}
