package testenv

import "testing"

// Replication says whether a primary's commits wait for its standby.
type Replication int

// The kinds of replication.
const (
	Asynchronous Replication = iota
	Synchronous
)

// Pair is a PostgreSQL primary and its streaming standby.
type Pair struct {
	Primary, Standby *PostgresServer

	t      testing.TB
	stream *Relay // carries the primary's log to the standby
}

// NewPair starts both servers, and waits until the standby follows the primary.
func NewPair(t testing.TB, replication Replication) *Pair {
	t.Helper()
	primary := newPrimary(t)
	primary.start()
	p := &Pair{Primary: primary, Standby: newPostgresServer(t, primary.password), t: t, stream: NewRelay(t, primary.URL())}
	p.Standby.run("pg_basebackup", "--pgdata=data", "--dbname="+p.stream.URL, "--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest")
	p.Standby.start()
	state := "async"
	if replication == Synchronous {
		// The standby was copied without this, so it commits alone once it is promoted.
		primary.set("synchronous_standby_names", "*")
		state = "sync"
	}
	primary.await("EXISTS (SELECT FROM pg_stat_replication WHERE state = 'streaming' AND sync_state = $1)", state)
	return p
}

// Database creates an empty database, and returns a URL that names both servers.
func (p *Pair) Database() string {
	p.t.Helper()
	database, _ := createDatabase(p.t, p.Primary.URL())
	database.Host += "," + p.Standby.address
	return database.String()
}

// CatchUp waits until the standby shows all that the primary has committed so far.
func (p *Pair) CatchUp() {
	p.t.Helper()
	p.Standby.await("pg_last_wal_replay_lsn() >= $1::text::pg_lsn", Query[string](p.t, p.Primary.URL(), "SELECT pg_current_wal_flush_lsn()::text"))
}

// Cut lets the standby catch up, and then lets nothing more reach it. Neither
// server is told.
func (p *Pair) Cut() {
	p.t.Helper()
	p.CatchUp()
	p.stream.Silence(func([]byte) bool { return true })
}

// Promote makes the standby take writes, and leaves the primary as it is.
func (p *Pair) Promote() {
	p.t.Helper()
	Exec(p.t, p.Standby.URL(), "SELECT pg_promote(wait => false)")
	p.Standby.await("NOT pg_is_in_recovery()")
}

// FailOver kills the primary and promotes the standby.
func (p *Pair) FailOver() {
	p.t.Helper()
	p.Primary.Kill()
	p.Promote()
}
