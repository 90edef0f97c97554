package active

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
)

func TestMetricsCountWhatHappened(t *testing.T) {
	t.Parallel()
	registry := prometheus.NewPedanticRegistry()
	r := start(t, Config{Store: sqliteFile(t), Workers: 3, MaxAttempts: 1, Metrics: registry})
	for _, err := range []error{nil, errFinal, errFinal, errPassing} {
		r.nextIs(r.run("a caller's text")).fail(err)
	}
	r.nextIs(r.run("a caller's text"))
	r.run("a caller's text")
	r.await(submit(r, r.jobs.RunWatched, &jobsv1.Job{}), retrying)
	r.pause()
	r.run("after the last commit's bookkeeping")

	scraped := r.scrape(registry)
	wantMention(t, strings.ReplaceAll(scraped, "/jobs.v1.JobService/", ""),
		`orderd_calls{method="Run",state="queued"} 2`+"\n",
		`orderd_calls{method="Run",state="running"} 1`+"\n",
		`orderd_calls{method="RunWatched",state="retrying"} 1`+"\n",
		`orderd_calls{method="RunOnce",state="queued"} 0`+"\n",
		`orderd_attempts_total{method="Run",outcome="succeeded"} 1`+"\n",
		`orderd_attempts_total{method="Run",outcome="error"} 3`+"\n",
		`orderd_attempts_total{method="RunWatched",outcome="stalled"} 1`+"\n",
		`orderd_calls_failed_total{cause="rejected",method="Run"} 2`+"\n",
		`orderd_calls_failed_total{cause="exhausted",method="Run"} 1`+"\n",
		`orderd_call_wait_seconds_count{method="Run"} 5`+"\n",
		`orderd_attempt_run_seconds_count{method="Run"} 4`+"\n",
		"orderd_workers 3\n", "orderd_workers_busy 1\n", "orderd_workers_replaced_total 1\n", "orderd_paused 1\n", "orderd_store_up 1\n")
	wantEqual(t, "a label holds a key", strings.Contains(scraped, "caller's"), false)
}

func (r *rig) scrape(registry *prometheus.Registry) string {
	r.t.Helper()
	families, err := registry.Gather()
	r.check(err)
	var scraped strings.Builder
	for _, family := range families {
		_, err := expfmt.MetricFamilyToText(&scraped, family)
		r.check(err)
	}
	return scraped.String()
}

func TestLogLinesNameTheirAttempt(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	r := start(t, Config{Store: sqliteFile(t), Logger: slog.New(slog.NewTextHandler(&log, nil))})
	h := r.nextIs(r.run("k"))
	Logger(h.ctx).Info("hello")
	h.fail(errPassing)
	r.await(h.TicketID, retrying)
	r.stop()

	attempt := " method=/jobs.v1.JobService/Run ticket=" + h.TicketID + " object=k attempt=1 worker=1"
	wantMention(t, log.String(), "msg=hello"+attempt, `msg="attempt failed"`+attempt+` outcome=error reason="try again"`)
}
