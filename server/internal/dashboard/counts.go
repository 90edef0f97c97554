package dashboard

import (
	"time"

	"github.com/orderd/orderd/internal/naming"
)

// counts are the unfinished calls over all replicas, and the attempts that have
// succeeded on this one. They come from the metrics, because GetPool counts a
// scheduled order as queued, and one that awaits its callback as running.
type counts struct {
	Queued, Running, Retrying, Scheduled, Awaiting int64

	succeeded     int64
	notifications notificationCounts // These are in the counts above as well.
}

type notificationCounts struct {
	undelivered, retrying int64
	oldest                time.Duration
}

// readCounts calls no service and needs no token: it learns only what /metrics
// tells everybody. It returns nil if the store did not answer.
func (d *Dashboard) readCounts() *counts {
	var c counts
	byState := map[string]*int64{
		"queued": &c.Queued, "running": &c.Running, "retrying": &c.Retrying, "scheduled": &c.Scheduled, "awaiting": &c.Awaiting,
	}
	storeAnswered := false
	families, _ := d.config.Metrics.Gather() // It returns whatever it could gather.
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			labels := map[string]string{}
			for _, pair := range metric.GetLabel() {
				labels[pair.GetName()] = pair.GetValue()
			}
			value := int64(metric.GetGauge().GetValue() + metric.GetCounter().GetValue())
			notification := labels["method"] == naming.NotificationMethod
			switch name, count := family.GetName(), byState[labels["state"]]; {
			case name == "orderd_calls" && count != nil:
				storeAnswered = true
				*count += value
				if notification {
					c.notifications.undelivered += value
				}
				if notification && labels["state"] == "retrying" {
					c.notifications.retrying = value
				}
			case name == "orderd_oldest_call_age_seconds" && notification:
				c.notifications.oldest = time.Duration(value) * time.Second
			case name == "orderd_attempts_total" && labels["outcome"] == "succeeded":
				c.succeeded += value
			}
		}
	}
	if !storeAnswered {
		return nil
	}
	return &c
}
