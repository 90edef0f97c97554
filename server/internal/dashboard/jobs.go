package dashboard

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// jobGrace is how long a background job may fail before the overview says so. One failed pass is no news.
const jobGrace = 5 * time.Second

// jobEffects says what a shop misses while a background job fails.
var jobEffects = map[string]string{
	"alarms":    "Scheduled orders and retries do not start, and orders do not expire",
	"clock":     "Orders may start late if the clock is set back",
	"erase":     "Old orders are not erased",
	"maintain":  "The store is not kept in shape, and may grow or slow down",
	"progress":  "The progress that the backend reports is not stored",
	"publish":   "Outcomes of orders do not reach the event feed or notifications",
	"reconcile": "Orders that a crash interrupted are not sent again",
	"relay":     "No new notifications are sent",
	"settings":  "Pauses and limits from other replicas may be missed",
	"sweep":     "Old lookups, notifications and events are not deleted",
	"watches":   "Clients that wait for an order may not hear of its outcome",
}

// failingJobs has how long every pass of each background job has failed, by the job's name.
type failingJobs map[string]time.Duration

func (jobs failingJobs) findings() (found findings) {
	for _, name := range slices.Sorted(maps.Keys(jobs)) {
		if jobs[name] >= jobGrace {
			effect := cmp.Or(jobEffects[name], "Some background work is not done")
			found = append(found, finding{Text: fmt.Sprintf("%s: the %s job has failed for %s, and the log says why", effect, name, duration(jobs[name]))})
		}
	}
	return found
}
