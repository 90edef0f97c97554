//go:build integration

package cluster

// startReplication makes the primary's commits wait for the standby, once that
// has copied the primary. The copy lacks this setting, so the standby commits
// alone when it is promoted.
func (s *stack) startReplication() {
	s.awaitSQL(s.primary, "the standby to follow", `SELECT true FROM pg_stat_replication WHERE state = 'streaming' AND application_name = 'walreceiver'`)
	s.configurePrimary("synchronous_standby_names = 'walreceiver'")
	s.awaitSQL(s.primary, "the standby to be synchronous", `SELECT true FROM pg_stat_replication WHERE sync_state = 'sync'`)
}

// failOver promotes the standby. The replicas must then get back to work while
// the old primary is still as the fault left it. Only after that is it killed
// and made the new standby.
func (s *stack) failOver() {
	s.awaitSQL(s.standby, "the standby's promotion", `SELECT pg_promote()`)
	s.primary, s.standby = s.standby, s.primary
	s.awaitWork()

	old := s.container(s.standby)
	if s.inspect(old, "{{.State.Running}}") == "true" {
		s.run("docker", "kill", old)
	}
	s.run("docker", "start", old)
	s.startReplication()
}

// stepDown makes the primary read-only, and waits for the standby to catch up.
func (s *stack) stepDown() {
	s.configurePrimary("default_transaction_read_only = on")
	s.awaitSQL(s.primary, "the standby to catch up", `SELECT flush_lsn = pg_current_wal_flush_lsn() FROM pg_stat_replication`)
}

// cutReplication stops the process that sends the primary's log. Neither server
// is told, and commits wait.
func (s *stack) cutReplication() (mend func()) {
	primary, sender := s.container(s.primary), s.sql(s.primary, `SELECT pid FROM pg_stat_replication WHERE sync_state = 'sync'`)
	signal := func(name string) { s.run("docker", "exec", primary, "sh", "-c", "kill -"+name+" "+sender) }
	signal("STOP")
	return func() { signal("CONT") }
}

// cancelWaitingCommits ends each wait for the standby for two seconds, as an
// operator or a timeout might. PostgreSQL reports those commits as done, and
// shows them to everybody, though the standby lacks them.
func (s *stack) cancelWaitingCommits() {
	s.sql(s.primary, `DO $$ BEGIN FOR i IN 1..40 LOOP
		PERFORM pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep';
		PERFORM pg_stat_clear_snapshot(), pg_sleep(0.05);
	END LOOP; END $$`)
}

func (s *stack) configurePrimary(setting string) {
	s.sql(s.primary, "ALTER SYSTEM SET "+setting, "SELECT pg_reload_conf()")
}

func (s *stack) awaitSQL(server, what, condition string) {
	s.t.Helper()
	s.await(what, func() bool { return s.sql(server, condition) == "t" })
}

// sql runs statements on a server, each in its own transaction, and returns their rows.
func (s *stack) sql(server string, statements ...string) string {
	s.t.Helper()
	command := []string{"docker", "exec", s.container(server), "psql", "--username=orderd", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1"}
	for _, statement := range statements {
		command = append(command, "--command", statement)
	}
	return s.run(command...)
}
