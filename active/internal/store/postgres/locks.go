package postgres

import (
	"hash/fnv"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
)

// Advisory locks with two keys, which never collide with the single keys of
// subjects. The first reads "ordd". Replicas of all releases must agree on these.
const (
	migrationLock = `1869767780, 1`
	pauseLock     = `1869767780, 2` // Commits share it, and a pause, a limit or an upgrade waits for them.
	foldLock      = `1869767780, 3`
	feedLock      = `1869767780, 4`
	meterLock     = `1869767781, hashtext(metered)` // A commit holds it to claim calls of a metered method or backend.
)

func lockKey(c *call.Call) int64 {
	hash := fnv.New64a()
	hash.Write([]byte(plan.Subject(c)))
	return int64(hash.Sum64())
}

// withSubjects drops the new calls without a key, which nobody else can know of.
func withSubjects(calls []*call.Call) []*call.Call {
	return slices.DeleteFunc(calls, func(c *call.Call) bool { return !c.Keyed && c.ID == "" })
}

// lockSubjects takes the locks of what a batch touches. It waits for none of them:
// their holder may be frozen, and the rest of the batch must not wait with it.
func (s *script) lockSubjects(snapshot *plan.Snapshot, calls []*call.Call) {
	calls = withSubjects(calls)
	s.Queue(`
		SELECT NOT pg_try_advisory_xact_lock_shared(`+pauseLock+`),
			ARRAY(SELECT i FROM unnest($1::bigint[]) WITH ORDINALITY wanted(key, i) WHERE NOT pg_try_advisory_xact_lock(key))`,
		column(calls, lockKey),
	).QueryRow(func(row pgx.Row) error {
		var missed []int
		err := row.Scan(&snapshot.Halted, &missed)
		for _, i := range missed {
			snapshot.Busy[plan.Subject(calls[i-1])] = true
		}
		return err
	})
}

// ofHeldSubjects matches those of the calls in subjectArgs whose subject this
// transaction holds. To lock the row of another would make its holder wait.
const ofHeldSubjects = `seq = ANY(ARRAY(
	SELECT edited FROM unnest($1::bigint[], $2::bigint[]) wanted(edited, key) WHERE pg_try_advisory_xact_lock(key)))`

func subjectArgs(calls []*call.Call) []any {
	return []any{column(calls, seqOf), column(calls, lockKey)}
}
