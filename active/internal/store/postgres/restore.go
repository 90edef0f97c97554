package postgres

// noticeRestore sets orderd_settings.restored, once for each time that a dump is restored.
//
// A dump holds rows, but not the ids of the transactions that wrote them (xmin). A standby,
// VACUUM FULL and pg_upgrade keep those. So the store bears a mark made of them: one transaction
// wrote the rows of migrations 1 and 2, and another that of 0. A restore writes all three in one
// transaction, or with --inserts each in its own. Writing rows 1 and 2 again renews the mark.
func (s *script) noticeRestore() {
	s.Queue(`
		WITH marked AS (
			UPDATE orderd_migrations SET tstamp = tstamp WHERE version_id IN (1, 2) AND (
				SELECT writers[1] = writers[2] OR writers[2] <> writers[3]
				FROM (SELECT array_agg(xmin::text ORDER BY version_id) AS writers FROM orderd_migrations) mark)
			RETURNING true)
		UPDATE orderd_settings SET restored = true WHERE EXISTS (SELECT FROM marked)`)
}
