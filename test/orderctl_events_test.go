package test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/orderd/orderd/test/internal/harness"
)

func TestOrderctlEventsGoOnFromTheCursorFile(t *testing.T) {
	t.Parallel()
	server := harness.Start(t, newMoodyBackend(t).flag)
	ctl := operator{t, server.Addr}
	path := filepath.Join(t.TempDir(), "cursor")
	events := []string{"events", "--cursor-file", path, "--cursor=now"}
	ctl.run(0, "order", "before", "--account=a", "--wait")
	ctl.run(0, events...).prints(`\A\z`)
	ctl.run(3, "order", "#1", "--account=broke", "--wait")

	follower := ctl.start(append(events, "--follow")...)
	follower.AwaitLog(`\A.*order #1 rejected: card declined`)
	ctl.run(2, events...).warns("another orderctl is using")
	server.Restart()
	ctl.run(0, "pool", "pause")
	ctl.run(0, "ticket", "retry", ctl.ticketOf("#1"), "--force")
	follower.AwaitLog(`order #1 reopened`)
	follower.Terminate()
	if code := follower.Wait(); code != 130 || strings.Count(follower.Log(), "order #1") != 2 {
		t.Errorf("exit %d after:\n%s\nwant 130 after two events", code, follower.Log())
	}

	ctl.run(0, "cancel", "#1", "--force", "--reason=refunded")
	ctl.await(`\A.*order #1 cancelled: refunded\n\z`, events...)
	ctl.run(0, events...).prints(`\A\z`)
	// Each event keeps the reason of its own moment.
	ctl.run(0, "events").prints(`\A.*before confirmed\n.*#1 rejected: card declined.*\n.*#1 reopened\n.*#1 cancelled: refunded\n\z`)
	cursors := strings.Fields(ctl.run(0, "events", "--json").column("cursor"))
	ctl.run(0, "events", "--json", "--cursor", cursors[1]).lists("status", "STATUS_ACCEPTED STATUS_CANCELLED")
	ctl.run(0, "events", "--cursor=now").warns("--cursor " + cursors[3])

	operator{t, harness.Start(t).Addr}.run(8, events...).warns("events may be missing")
	wantFile(t, path, cursors[3]+"\n")
}

func TestOrderctlEventsLeaveOtherFilesAlone(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t).Addr}
	for _, content := range []string{numberedOrders(1, 1), numberedOrders(1, 100)} {
		path := importFile(t, content)
		ctl.run(2, "events", "--cursor-file", path).warns("--cursor-file")
		wantFile(t, path, content)
	}
	ctl.run(2, "events", "--cursor-file", t.TempDir()).warns("not a file")
	ctl.run(2, "events", "--cursor-file", filepath.Join(t.TempDir(), "missing", "cursor")).warns("missing")
}

func wantFile(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %.200q, %v; want %.200q", path, got, err, want)
	}
}

func TestOrderctlEventsRepeatAtMostOneAfterAKill(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t).Addr}
	// These fill a pipe many times over, so every kill comes in the middle of the feed.
	const orders, kills = 100, 3
	var file strings.Builder
	for id := 1; id <= orders; id++ {
		fmt.Fprintf(&file, `{"orderId":%d,"account":"a","payload":{"a":"%03000d"}}`+"\n", id, 0)
	}
	ctl.run(0, "import", importFile(t, file.String()))
	all := ctl.await(fmt.Sprintf(`\A(.*\n){%d}\z`, orders), "events", "--json").column("cursor")

	events := []string{"events", "--json", "--cursor-file", filepath.Join(t.TempDir(), "cursor")}
	var printed strings.Builder
	for range kills {
		cmd := ctl.command(t.Context(), events...)
		pipe, err := cmd.StdoutPipe()
		noError(t, err)
		noError(t, cmd.Start())
		lines := bufio.NewReader(pipe)
		for range 5 {
			line, err := lines.ReadString('\n')
			noError(t, err)
			printed.WriteString(line)
		}
		noError(t, cmd.Process.Kill())
		rest, _ := io.ReadAll(lines)
		printed.WriteString(string(rest)[:strings.LastIndex(string(rest), "\n")+1])
		if cmd.Wait() == nil {
			t.Fatal("the reader had finished before it was killed")
		}
	}
	printed.WriteString(ctl.run(0, events...).stdout)
	got := strings.Fields(ctlOutput{t: t, stdout: printed.String()}.column("cursor"))
	if count := len(got); count > orders+kills || strings.Join(slices.Compact(got), " ") != all {
		t.Errorf("%d lines are not the %d events in order, with at most one repeat for each kill", count, orders)
	}
}
