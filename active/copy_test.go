package active

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/testenv"
)

func TestCopyThereAndBack(t *testing.T) {
	onBothStores(t, func(t *testing.T, there string) {
		source, back := sqliteFile(t), sqliteFile(t)
		r := start(t, Config{Store: source})
		once := r.nextIs(submit(r, r.jobs.RunOnce, &jobsv1.Job{Key: "once", Owner: "ann"}))
		once.succeed("receipt")
		lost, behind := r.nextIs(r.run("line")).TicketID, r.run("line")
		r.nextIs(r.run("retrying")).fail(errPassing)
		r.eventually("only one call runs", func() bool { return r.describe().GetRunning() == 1 })
		r.pause()
		var before []*activev1.Ticket
		for _, id := range r.list(&listRequest{}) {
			if id != lost {
				before = append(before, r.get(id))
			}
		}
		r.crash()

		var reported [2]int
		r.check(Copy(r.ctx, source, there, func(done, total int) { reported = [2]int{done, total} }))
		wantEqual(t, "progress", reported, [2]int{4, 4})
		r.check(Copy(r.ctx, there, back, nil))

		for _, store := range []string{there, back} {
			r := start(t, Config{Store: store})
			for _, ticket := range before {
				wantEqual(t, "unchanged: "+ticket.String(), proto.Equal(r.get(ticket.GetId()), ticket), true)
			}
			wantEqual(t, "ticket of a repeat", submit(r, r.jobs.RunOnce, &jobsv1.Job{Key: "once", Owner: "ann"}), once.TicketID)
			wantOutcomes(t, r.await(lost, retrying), "lost")
			wantEqual(t, "paused", r.describe().GetPaused(), true)
			r.resume()
			r.retry(lost)
			r.nextIs(lost).succeed("")
			r.nextIs(behind)
		}
	})
}

func TestInterruptedCopyLeavesTheTargetEmpty(t *testing.T) {
	onBothStores(t, func(t *testing.T, target string) {
		const calls = maxPageSize + 1
		r := start(t, Config{Store: sqliteFile(t)})
		r.pause()
		r.flood(calls, distinctKeys)
		r.stop()

		ctx, interrupt := context.WithCancel(r.ctx)
		defer interrupt()
		wantRefusal(t, Copy(ctx, r.config.Store, target, func(int, int) { interrupt() }), "canceled")
		r.check(Copy(r.ctx, r.config.Store, target, nil))
		wantEqual(t, "calls copied", start(t, Config{Store: target}).describe().GetQueued(), calls)
	})
}

func TestCopyRefusals(t *testing.T) {
	onBothStores(t, func(t *testing.T, store string) {
		other := start(t, Config{Store: sqliteFile(t)})
		other.run("other")
		other.stop()
		r := start(t, Config{Store: store})
		id := r.nextIs(r.run("k")).TicketID

		wantRefusal(t, Copy(r.ctx, store, sqliteFile(t), nil), "source: ", "orderd")
		wantRefusal(t, Copy(r.ctx, other.config.Store, store, nil), "target: ", "orderd")
		r.stop()
		wantRefusal(t, Copy(r.ctx, store, store, nil), "the same store")
		wantRefusal(t, Copy(r.ctx, other.config.Store, store, nil), "target: ", "not empty")
		typo := sqliteFile(t)
		wantRefusal(t, Copy(r.ctx, typo, store, nil), "source: ", typo)
		wantNoFile(t, typo)
		wantSlice(t, "stored", r.restart().list(&listRequest{}), id)
	})
}

func TestBackupOfALiveStoreServes(t *testing.T) {
	t.Parallel()
	r, snapshot := start(t, Config{Store: sqliteFile(t)}), sqliteFile(t)
	id := r.nextIs(r.run("k")).TicketID
	r.check(Backup(r.ctx, r.config.Store, snapshot))
	r.await(r.run("after the backup"), running)

	restored := start(t, Config{Store: snapshot})
	wantSlice(t, "restored", restored.list(&listRequest{}), id)
	wantOutcomes(t, restored.await(id, retrying), "lost")
}

func TestBackupRefusals(t *testing.T) {
	t.Parallel()
	r, dir := start(t, Config{Store: sqliteFile(t)}), t.TempDir()
	r.stop()
	precious, target := filepath.Join(dir, "notes.txt"), filepath.Join(dir, "backup.db")
	r.check(os.WriteFile(precious, []byte("precious"), 0o600))

	wantRefusal(t, Backup(r.ctx, r.config.Store, precious), "already exists")
	wantRefusal(t, Backup(r.ctx, precious, target), "not an orderd store")
	wantRefusal(t, Backup(r.ctx, filepath.Join(dir, "typo.db"), target), "typo.db")
	err := Backup(r.ctx, "postgres://ann:hunter2@127.0.0.1/db", target)
	wantRefusal(t, err, "pg_dump")
	wantEqual(t, "the password shows", strings.Contains(err.Error(), "hunter2"), false)

	left, err := filepath.Glob(filepath.Join(dir, "*"))
	r.check(err)
	wantSlice(t, "files", left, precious)
	content, err := os.ReadFile(precious)
	r.check(err)
	wantEqual(t, "content", string(content), "precious")
}

func wantNoFile(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Stat(path); !os.IsNotExist(err) {
		t.Fatalf("%s should not exist: %v", path, err)
	}
}

func TestCopyRefusesADatabaseThatHoldsNoStore(t *testing.T) {
	t.Parallel()
	database, target := testenv.Postgres(t), sqliteFile(t)
	for range 2 { // the first try must not create one
		wantRefusal(t, Copy(t.Context(), database, target, nil), "source: ", "no orderd store")
	}
	wantNoFile(t, target)
}

func TestCopyRefusesToLeaveACallOut(t *testing.T) {
	t.Parallel()
	r, target := start(t, Config{Store: testenv.Postgres(t)}), sqliteFile(t)
	r.pause()
	r.flood(3, distinctKeys)
	r.stop()
	testenv.Exec(t, r.config.Store, `DELETE FROM orderd_live WHERE seq = (SELECT min(seq) FROM orderd_live)`)

	wantRefusal(t, Copy(r.ctx, r.config.Store, target, nil), "source: 2 of its 3 calls")
	wantEqual(t, "calls copied", start(t, Config{Store: target}).describe().GetQueued(), 0)
}
