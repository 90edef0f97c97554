package postgres

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// hintEvery coalesces hints. A transaction that notifies holds a lock of the
	// whole cluster through its commit, so hints are kept out of commits, and few.
	hintEvery = 20 * time.Millisecond
	// quietLimit is how long the listener trusts a silent connection.
	quietLimit = 5 * time.Second
)

var errPooled = errors.New("a pooler is in between")

// announce owes the other processes a hint.
func (s *Store) announce() {
	if !s.alone.Load() {
		s.news.Raise()
	}
}

// Hints implements store.Shared. It also sends this process's hints.
func (s *Store) Hints(ctx context.Context, hint func()) {
	ctx, stop := context.WithCancel(ctx)
	name := strconv.FormatInt(s.slot, 10)
	var sender sync.WaitGroup
	defer sender.Wait()
	defer stop()
	sender.Go(func() { s.sendHints(ctx, name) })
	for !errors.Is(s.listen(ctx, name, hint), errPooled) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
	}
}

func (s *Store) sendHints(ctx context.Context, name string) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.news:
			_ = s.briefly(ctx, s.background, func(q *script) { q.Queue(`SELECT pg_notify('orderd', $1::text)`, name) })
			time.Sleep(hintEvery)
		}
	}
}

// listen passes on the hints of others until its connection fails or is to be replaced.
func (s *Store) listen(ctx context.Context, name string, hint func()) error {
	conn, err := pgx.ConnectConfig(ctx, s.background.Config().ConnConfig)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	go func() {
		select {
		case <-s.moved:
			hangUp()
		case <-ctx.Done():
		}
	}()
	briefly := func(do func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, quietLimit)
		defer cancel()
		return do(ctx)
	}

	err = briefly(func(ctx context.Context) error {
		// A pooler would leave the LISTEN on a connection that it gives to others.
		var backend uint32
		if err := conn.QueryRow(ctx, `SELECT pg_backend_pid()`).Scan(&backend); err != nil {
			return err
		} else if backend != conn.PgConn().PID() {
			return errPooled
		}
		_, err := conn.Exec(ctx, `LISTEN orderd`)
		return err
	})
	for err == nil {
		err = briefly(func(ctx context.Context) error {
			notification, err := conn.WaitForNotification(ctx)
			if err == nil && notification.Payload != name {
				hint()
			}
			return err
		})
		if errors.Is(err, context.DeadlineExceeded) {
			err = briefly(conn.Ping)
		}
	}
	return err
}
