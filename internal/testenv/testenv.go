// Package testenv finds what tests need besides Go.
package testenv

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

// Missing skips a test that this machine cannot run. Under TEST_NO_SKIP, which
// CI sets, it fails instead.
func Missing(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("TEST_NO_SKIP") != "" {
		t.Fatal(why)
	}
	t.Skip(why)
}

// Program returns the path of an installed program that the test needs.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "needs "+name+" on the PATH")
	}
	return path
}

// Postgres returns the URL of an empty database that is dropped after the test.
func Postgres(t testing.TB) string {
	t.Helper()
	return PostgresWith(t)
}

// PostgresWith is Postgres with options of CREATE DATABASE.
func PostgresWith(t testing.TB, options ...string) string {
	t.Helper()
	server := os.Getenv("TEST_POSTGRES_URL")
	if server == "" {
		Missing(t, "needs PostgreSQL: set TEST_POSTGRES_URL to a superuser's URL")
	}
	database, name := createDatabase(t, server, options...)
	t.Cleanup(func() { Exec(t, server, "DROP DATABASE "+name+" WITH (FORCE)") })
	return database.String()
}

func createDatabase(t testing.TB, server string, options ...string) (database *url.URL, name string) {
	t.Helper()
	database, err := url.Parse(server)
	if err != nil {
		t.Fatal(err)
	}
	name = "test_" + strings.ToLower(rand.Text())
	Exec(t, server, "CREATE DATABASE "+name+" "+strings.Join(options, " "))
	database.Path = "/" + name
	return database, name
}

// Role creates a plain role that may create tables in a database, and returns its name and
// the URL that logs in as it. The role and all that it owns are dropped after the test.
func Role(t testing.TB, database string) (name, login string) {
	t.Helper()
	address, err := url.Parse(database)
	if err != nil {
		t.Fatal(err)
	}
	name, password := "test_"+strings.ToLower(rand.Text()), rand.Text()
	Exec(t, database, "CREATE ROLE "+name+" LOGIN PASSWORD '"+password+"'; GRANT ALL ON SCHEMA public TO "+name)
	t.Cleanup(func() { Exec(t, database, "DROP OWNED BY "+name+"; DROP ROLE "+name) })
	address.User = url.UserPassword(name, password)
	return name, address.String()
}

// Exec runs SQL on a PostgreSQL database, over a connection of its own.
func Exec(t testing.TB, database, sql string) {
	t.Helper()
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, database)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, sql); err != nil {
		t.Fatal(err)
	}
}

// Query returns the one value that SQL selects, over a connection of its own.
func Query[T any](t testing.TB, database, sql string, args ...any) (value T) {
	t.Helper()
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, database)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(ctx)
	if err := conn.QueryRow(ctx, sql, args...).Scan(&value); err != nil {
		t.Fatal(err)
	}
	return value
}
