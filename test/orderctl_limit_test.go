package test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/orderd/orderd/test/internal/harness"
)

var columnGap = regexp.MustCompile(`  +`)

// showsLimits checks that the output is the table of limits with just these rows, whose cells are joined by "|".
func (o ctlOutput) showsLimits(rows ...string) ctlOutput {
	o.t.Helper()
	want := "LIMIT ON|RATE|RUNNING|UNFINISHED|PAUSE\n" + strings.Join(rows, "\n") + "\n"
	if got := columnGap.ReplaceAllString(o.stdout, "|"); got != want {
		o.t.Errorf("got:\n%swant:\n%s", got, want)
	}
	return o
}

func TestOrderctlChangesOnlyTheSettingsThatItNames(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t).Addr}
	ctl.run(0, "limit").prints(`\ANo limits.\n\z`)

	const all, each, lookups = "all orders|20/s|-|-|-", "orders of each account|-|8|-|-", "all lookups|90/m|3|-|-"
	ctl.run(0, "limit", "--rate", "20/s").showsLimits(all)
	ctl.run(0, "limit", "--each-account", "--running", "8").showsLimits(all, each)
	ctl.run(0, "limit", "--lookups", "--rate=90/m", "--running=3").showsLimits(lookups)
	ctl.run(0, "pool", "pause", "--account", "bigco").warns(`"bigco" has no orders`)
	ctl.run(0, "limit", "--account", "bigco", "--running", "2", "--unfinished", "5000")
	ctl.run(0, "limit").showsLimits(lookups, all, each, `orders of account "bigco"|-|2|5000|paused`)
	ctl.run(0, "limit", "--account=other").showsLimits(all, each)
	ctl.run(0, "limit", "--json").prints(`^{"method":"/orders.v1.OrderService/Order","group":"bigco","paused":true,"maxRunning":2,"maxPerSecond":0,"maxUnfinished":"5000","backend":""}$`)

	ctl.run(0, "limit", "--account=bigco", "--running=none").showsLimits(all, each, `orders of account "bigco"|-|8 (as each)|5000|paused`)
	ctl.run(0, "limit", "--each-account", "--lift").showsLimits(all)
	ctl.run(0, "limit", "--account=bigco", "--lift").showsLimits(all, `orders of account "bigco"|-|-|-|paused`)
	ctl.run(0, "limit", "--account=bigco", "--running=1")
	ctl.run(0, "pool", "resume", "--account=bigco")
	ctl.run(0, "limit", "--rate=none")
	ctl.run(2, "limit", "--rate=1000000/s").warns("must be from")
	ctl.run(0, "limit").showsLimits(lookups, `orders of account "bigco"|-|1|-|-`)
}

func TestOrderctlLosesNoneOfSeveralEditsOfALimit(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t).Addr}
	for round := range 5 {
		account := fmt.Sprint("--account=", round)
		for _, edit := range []*harness.Process{
			ctl.start("pool", "pause", account), ctl.start("limit", account, "--running=2"), ctl.start("limit", account, "--unfinished=3"),
		} {
			if code := edit.Wait(); code != 0 {
				t.Fatalf("exit %d after:\n%s", code, edit.Log())
			}
		}
		ctl.run(0, "limit", account).showsLimits(fmt.Sprintf(`orders of account "%d"|-|2|3|paused`, round))
	}
}

func TestOrderctlHoldsAnAccountBack(t *testing.T) {
	t.Parallel()
	backend := newMoodyBackend(t)
	ctl := operator{t, harness.Start(t, backend.flag).Addr}
	ctl.run(0, "pool", "pause", "--account=slow")
	ctl.run(0, "limit", "--account=slow", "--running=1", "--unfinished=2")
	ctl.run(0, "order", "1", "--account=slow")
	ctl.run(0, "order", "2", "--account=slow")
	ctl.run(6, "order", "3", "--account=slow", "--patience=0").warns(`this account is at its limit of 2`)
	ctl.run(0, "order", "4", "--account=other", "--wait")

	ctl.run(0, "pool", "resume").prints(`Pool +running, except`, `^orders of account "slow" +- +1 +2 +paused$`).
		warns(`^Still paused: orders of account "slow".* orderctl pool resume --account=slow$`)
	ctl.run(0, "get", "1").prints(`Waiting for +the end of a pause`, `Attempts +0`)
	ctl.run(0, "pool", "pause")
	ctl.run(0, "pool", "resume", "--account=slow").warns(`\AStill paused: the whole pool.*\n\z`)
	ctl.run(0, "pool", "resume").prints(`Pool +running$`).warns(`\A\z`)

	ctl.await(`Status +processing`, "get", "1")
	ctl.run(0, "get", "2").prints(`Waiting for +room under a limit`)
	close(backend.release)
	ctl.run(0, "order", "2", "--account=slow", "--wait").prints(`Attempts +1`)
}

func TestOrderctlShowsAPausedAccountsNameAsText(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t).Addr}
	ctl.run(0, "pool", "pause", "--account=it's $(x)")
	ctl.run(0, "pool", "pause", "--account="+controlCodes)
	ctl.run(0, "pool", "pause", "--lookups")
	resumed := ctl.run(0, "pool", "resume").warns(regexp.QuoteMeta(`resume --account='it'\''s $(x)'`), `resume --lookups$`)
	for _, text := range []string{resumed.stdout, resumed.stderr, ctl.run(0, "limit").stdout, ctl.run(0, "limit", "--json").stdout} {
		if !strings.Contains(text, "gone") || strings.ContainsAny(text, "\x1b\a\u009b\u202e\x7f\r") {
			t.Errorf("the name is missing, or a terminal would obey it: %q", text)
		}
	}
}
