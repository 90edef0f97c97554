package dashboard

import (
	"net/http"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/orderd/orderd/active"
)

func TestAJobThatKeepsFailingNeedsAttention(t *testing.T) {
	failing := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "orderd_job_failing_seconds"}, []string{"name"})
	s := newSite(t, func(_ *active.Config, c *Config) {
		jobs := prometheus.NewRegistry()
		jobs.MustRegister(failing)
		c.Metrics = prometheus.Gatherers{jobs, c.Metrics} // Of two gauges with one name, the first counts.
	})
	failing.WithLabelValues("publish").Set(1)
	s.get("/").is(http.StatusOK, "<h1>Healthy</h1>")

	failing.WithLabelValues("publish").Set(90)
	failing.WithLabelValues("polish").Set(30)
	s.get("/").is(http.StatusOK, "<h1>Needs attention</h1>", "do not reach the event feed", "the publish job has failed for 1m", "the polish job has failed for 30s")
	s.post("/pool/pause", "").is(http.StatusOK, "<h1>Paused</h1>", "do not reach the event feed")
	s.post("/pool/resume", "").is(http.StatusOK, "<h1>Needs attention</h1>")

	failing.Reset()
	s.get("/").is(http.StatusOK, "<h1>Healthy</h1>")
}
