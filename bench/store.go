package main

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/orderd/orderd/internal/testenv"
)

type engine string

const (
	sqlite   engine = "sqlite"
	postgres engine = "postgres"
)

func (e engine) String() string {
	if e == sqlite {
		return "SQLite"
	}
	return "PostgreSQL"
}

// store is a throwaway SQLite file or PostgreSQL database.
type store struct {
	name     string // of the file or database
	location string // as --store takes it
	drop     func()
}

// newStore makes a copy of the template file or database, or without one an empty store.
func (l *lab) newStore(ctx context.Context, on engine, template string) (store, error) {
	name := "orderd_bench_run_" + strings.ToLower(rand.Text())
	if on == postgres {
		return l.newDatabase(ctx, name, template)
	}
	dir := filepath.Join(l.scratch, name)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return store{}, err
	}
	file := filepath.Join(dir, "orders.db")
	s := store{name: file, location: file, drop: func() { os.RemoveAll(dir) }}
	if template == "" {
		return s, nil
	}
	return s, copyFile(template, file)
}

func (l *lab) newDatabase(ctx context.Context, name, template string) (store, error) {
	location, err := url.Parse(l.Postgres)
	if err != nil {
		return store{}, errors.New("--postgres is not a URL")
	}
	location.Path = "/" + name
	create := "CREATE DATABASE " + name
	if template != "" {
		// The default strategy would leave a checkpoint of the whole copy to the measurement.
		create += " TEMPLATE " + template + " STRATEGY FILE_COPY"
	}
	drop := func() {
		if err := execute(context.WithoutCancel(ctx), l.Postgres, "DROP DATABASE IF EXISTS "+name+" WITH (FORCE)"); err != nil {
			log.Printf("the database %s is left behind: %v", name, err)
		}
	}
	return store{name: name, location: location.String(), drop: drop}, execute(ctx, l.Postgres, create)
}

// atDistance returns the same database behind a relay, with the round trip to another zone of a cloud.
func (s store) atDistance() (_ store, stop func(), _ error) {
	const roundTrip = 2 * time.Millisecond
	relay, stop, err := testenv.StartRelay(s.location)
	if err != nil {
		return store{}, nil, err
	}
	relay.Delay(roundTrip / 2)
	s.location = relay.URL
	return s, stop, nil
}

// copyFile syncs the copy, so that writing it out disturbs no measurement.
func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Sync(), target.Close())
}

func execute(ctx context.Context, database, sql string) error {
	_, err := query(ctx, database, sql)
	return err
}

// query returns the one text column of a statement's rows.
func query(ctx context.Context, database, sql string) ([]string, error) {
	conn, err := pgx.Connect(ctx, database)
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	rows, _ := conn.Query(ctx, sql) // CollectRows returns the error
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// postgresVersion refuses a server whose commits are not durable.
func (l *lab) postgresVersion(ctx context.Context) (string, error) {
	version, err := query(ctx, l.Postgres, `
		SELECT split_part(current_setting('server_version'), ' ', 1)
		WHERE current_setting('fsync') = 'on' AND current_setting('synchronous_commit') <> 'off'`)
	if err != nil {
		return "", err
	}
	if len(version) == 0 {
		return "", errors.New("PostgreSQL runs with fsync or synchronous_commit off, so its figures would mean nothing")
	}
	return version[0], nil
}
