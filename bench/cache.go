package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log"
	"os"
	"path/filepath"
)

// cachePrefix starts the name of every cached file and template database.
const cachePrefix = "orderd_bench_"

// fill makes the big stores of --shapes and --rows that the cache lacks.
func (l *lab) fill(ctx context.Context) error {
	for _, on := range l.engines {
		if _, err := l.prepareTrials(ctx, on); err != nil {
			return err
		}
	}
	return l.fillShapes(ctx)
}

func (l *lab) fillShapes(ctx context.Context) error {
	for _, on := range l.engines {
		for _, sh := range l.shapes() {
			for _, sh := range []shape{sh.tenth(), sh} {
				if _, err := l.template(ctx, on, sh); err != nil {
					return fmt.Errorf("%s on %s: %w", sh, on, err)
				}
			}
		}
	}
	return nil
}

// template returns the file or database that holds a shape, and makes it if need be.
// It gets its name last, so an interrupted fill leaves nothing half made.
func (l *lab) template(ctx context.Context, on engine, sh shape) (string, error) {
	schema, err := l.schemaHash(on)
	if err != nil {
		return "", err
	}
	if sh.old {
		schema = l.olderHash
	}
	name := fmt.Sprintf("%s%s_%d_%s", cachePrefix, sh.name, sh.n, schema)
	if on == postgres {
		return name, l.cacheDatabase(ctx, name, sh)
	}
	file := filepath.Join(l.Cache, name+".db")
	return file, l.cacheFile(ctx, file, sh)
}

func (l *lab) cacheFile(ctx context.Context, file string, sh shape) error {
	if _, err := os.Stat(file); err == nil {
		return nil
	}
	log.Printf("filling SQLite: %s", sh)
	st, err := l.makeShape(ctx, sh)
	if err != nil {
		return err
	}
	defer st.drop()
	if wal, err := os.Stat(st.name + "-wal"); err == nil && wal.Size() > 0 {
		return fmt.Errorf("orderd left %d bytes in its WAL", wal.Size())
	}
	return os.Rename(st.name, file)
}

func (l *lab) cacheDatabase(ctx context.Context, name string, sh shape) error {
	if found, err := l.databases(ctx, name+"$"); err != nil || len(found) > 0 {
		return err
	}
	file, err := l.template(ctx, sqlite, sh)
	if err != nil {
		return err
	}
	log.Printf("filling PostgreSQL: %s", sh)
	st, err := l.newStore(ctx, postgres, "")
	if err != nil {
		return err
	}
	defer st.drop() // nothing, once it is renamed
	if _, err := output(ctx, "", l.binary(sh.old), "copy", "--from", file, "--to", st.location); err != nil {
		return err
	}
	// What autovacuum would have done while the store grew.
	if err := execute(ctx, st.location, "VACUUM ANALYZE"); err != nil {
		return err
	}
	return execute(ctx, l.Postgres, "ALTER DATABASE "+st.name+" RENAME TO "+name)
}

// schemaHash keeps a store that was filled under other migrations from being measured.
func (l *lab) schemaHash(on engine) (string, error) {
	dir := filepath.Join(l.checkout, "active/internal/store", string(on), "migrations")
	migrations, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	for _, migration := range migrations {
		sql, err := os.ReadFile(filepath.Join(dir, migration.Name()))
		if err != nil {
			return "", err
		}
		hash.Write(sql)
	}
	return fmt.Sprintf("%.4x", hash.Sum(nil)), nil
}

// databases lists those whose names start with a regular expression of ours.
func (l *lab) databases(ctx context.Context, pattern string) ([]string, error) {
	return query(ctx, l.Postgres, "SELECT quote_ident(datname) FROM pg_database WHERE datname ~ '^"+pattern+"'")
}

// clean deletes the big stores of every size and schema, and the baselines.
func (l *lab) clean(ctx context.Context) error {
	files, err := filepath.Glob(filepath.Join(l.Cache, cachePrefix+"*"))
	if err != nil {
		return err
	}
	for _, file := range files {
		if err := os.RemoveAll(file); err != nil {
			return err
		}
	}
	if !l.onPostgres() {
		return nil
	}
	databases, err := l.databases(ctx, cachePrefix)
	if err != nil {
		return err
	}
	for _, database := range databases {
		if err := execute(ctx, l.Postgres, "DROP DATABASE "+database); err != nil {
			return err
		}
	}
	return nil
}
