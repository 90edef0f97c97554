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
	server := os.Getenv("TEST_POSTGRES_URL")
	if server == "" {
		Missing(t, "needs PostgreSQL: set TEST_POSTGRES_URL to a superuser's URL")
	}
	database, name := createDatabase(t, server)
	t.Cleanup(func() { Exec(t, server, "DROP DATABASE "+name+" WITH (FORCE)") })
	return database.String()
}

func createDatabase(t testing.TB, server string) (database *url.URL, name string) {
	t.Helper()
	database, err := url.Parse(server)
	if err != nil {
		t.Fatal(err)
	}
	name = "test_" + strings.ToLower(rand.Text())
	Exec(t, server, "CREATE DATABASE "+name)
	database.Path = "/" + name
	return database, name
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
