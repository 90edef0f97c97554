#!/bin/sh
# The part of the official postgres image's entrypoint that docker-compose.yml uses.
set -eu

if [ "$(id -u)" = 0 ]; then
	install -d -m 700 -o postgres -g postgres "$PGDATA"
	exec setpriv --reuid postgres --regid postgres --init-groups "$0" "$@"
fi
if [ ! -s "$PGDATA/PG_VERSION" ]; then
	password=$(mktemp)
	printf '%s\n' "$POSTGRES_PASSWORD" >"$password"
	initdb --username "$POSTGRES_USER" --pwfile "$password" --locale C.UTF-8 --auth-local trust --auth-host scram-sha-256
	rm "$password"
	echo 'host all all all scram-sha-256' >>"$PGDATA/pg_hba.conf"
	# The image leaves out LLVM, for its size.
	printf "listen_addresses = '*'\njit = off\n" >>"$PGDATA/postgresql.conf"
	echo "CREATE DATABASE \"$POSTGRES_USER\"" | postgres --single postgres
fi
exec "$@"
