package dashboard

import (
	"cmp"
	"time"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// jobGrace is how long a background job may fail before the overview says so. One failed pass is no news.
const jobGrace = 5 * time.Second

// jobEffects says what a shop misses while a background job fails.
var jobEffects = map[string]string{
	"alarms":    "Scheduled orders and retries do not start, and orders do not expire",
	"clock":     "Orders may start late if the clock is set back",
	"erase":     "Old orders are not erased",
	"maintain":  "The store is not kept in shape, and may grow or slow down",
	"pacing":    "Retries may wait out their pauses after a backend has recovered",
	"progress":  "The progress that the backend reports is not stored",
	"publish":   "Outcomes of orders do not reach the event feed or notifications",
	"reconcile": "Orders that a crash interrupted are not sent again",
	"relay":     "No new notifications are sent",
	"reroute":   "Orders that have not started do not follow the new backends file",
	"settings":  "Pauses and limits from other replicas may be missed",
	"survey":    "Late and stalling orders go unnoticed",
	"sweep":     "Old lookups, notifications and events are not deleted",
	"watches":   "Clients that wait for an order may not hear of its outcome",
}

func (f *findings) failingJobs(jobs []*activev1.FailingJob) {
	for _, job := range jobs {
		if long := job.GetDuration().AsDuration(); long >= jobGrace {
			effect := cmp.Or(jobEffects[job.GetName()], "Some background work is not done")
			f.add("", "%s: the %s job has failed for %s, and the log says why", effect, job.GetName(), duration(long))
		}
	}
}
