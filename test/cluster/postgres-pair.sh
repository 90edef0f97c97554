#!/bin/sh
# Starts one of the fault test's two PostgreSQL servers. If the other one, $PEER,
# is a running primary, this one drops its data and becomes its standby.
set -eu

peer="host=$PEER user=$POSTGRES_USER password=$POSTGRES_PASSWORD"
if [ "$(psql "$peer" -Atc 'SELECT pg_is_in_recovery()')" = f ]; then
	mkdir -p "$PGDATA"
	find "$PGDATA" -mindepth 1 -delete
	pg_basebackup --dbname "$peer" --pgdata "$PGDATA" --write-recovery-conf --checkpoint fast --no-sync --no-manifest
	chown -R postgres:postgres "$PGDATA"
fi

# The images' own rules admit no standby from another container. Passwords go
# unchecked, since hashing them for every reconnection can swamp a slow machine.
cat >/tmp/pg_hba.conf <<END
local all all trust
host all,replication all all trust
END
# A standby that fell behind finds the log that it needs, and soon asks for it again.
exec docker-entrypoint.sh postgres -c hba_file=/tmp/pg_hba.conf -c wal_keep_size=1GB -c wal_retrieve_retry_interval=200ms
