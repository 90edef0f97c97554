package active

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	"github.com/orderd/orderd/internal/testenv"
)

func TestAnUpgradeDoesNotWaitForADump(t *testing.T) {
	t.Parallel()
	url := testenv.Postgres(t)
	r := start(t, Config{Store: url})
	dump, err := pgx.Connect(r.ctx, url)
	r.check(err)
	_, err = dump.Exec(r.ctx, `BEGIN; LOCK orderd_live, orderd_feed, orderd_unpublished, orderd_settings IN ACCESS SHARE MODE`)
	r.check(err)
	r.check(r.runtime.Upgrade(r.ctx))
	r.started("during the dump").succeed("")

	r.check(dump.Close(r.ctx))
	r.eventually("the index of schema 1 is dropped", func() bool {
		return testenv.Query[bool](t, url, `SELECT to_regclass('orderd_live_ready') IS NULL`)
	})
}

func TestAnUpgradeThatAFailoverLosesIsMadeAgain(t *testing.T) {
	t.Parallel()
	url := testenv.Postgres(t)
	r := start(t, Config{Store: url, CallbackTimeout: time.Hour})
	r.deferAnswer(r.started("before"))
	testenv.Exec(t, url, `UPDATE orderd_settings SET oldest_schema = 1`)
	r.eventually("the store is upgraded", func() bool {
		return testenv.Query[bool](t, url, `SELECT oldest_schema = 2 FROM orderd_settings`)
	})
	r.deferAnswer(r.started("after"))
}

func TestAMistypedCursorDoesNotUpgradeTheStore(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Store: sqliteFile(t)})
	_, _, refusal := r.runtime.Events(r.ctx, onceMethod, eventPage{cursor: "garbage"})
	settings, err := r.runtime.store.Settings(r.ctx)
	if r.check(err); refusal == nil || settings.Upgraded {
		t.Errorf("the answer is %v, and the settings are %+v", refusal, settings)
	}
}

func TestARefusedAmendmentDoesNotUpgradeTheStore(t *testing.T) {
	t.Parallel()
	r := start(t, Config{Store: sqliteFile(t)})
	_, refusal := r.amendByForce(&jobsv1.Job{Key: "unknown", StartTime: in(time.Hour)})
	settings, err := r.runtime.store.Settings(r.ctx)
	if r.check(err); refusal == nil || settings.Upgraded {
		t.Errorf("the answer is %v, and the settings are %+v", refusal, settings)
	}
}
