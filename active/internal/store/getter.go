package store

import (
	"cmp"
	"context"
	"errors"
	"math"
	"runtime"
	"sync"

	"golang.org/x/sync/singleflight"

	"github.com/orderd/orderd/active/internal/call"
)

// A Getter implements Store.Get. Callers who wait for a turn at the same time share one query, as commits
// share a sync. That query begins after each of them has asked, so none gets an older call than it would alone.
type Getter struct {
	Turns *Turns
	// Read returns the calls that have one of the sequence numbers, and the once calls that have
	// one of the keys. It leaves out those whose RowBytes are over a size. It runs in a turn.
	Read func(ctx context.Context, seqs []int64, keys []string, size int) ([]Found, error)

	mu   sync.Mutex
	open [Caller + 1]*sharedRead // For each class, the read that can still be joined.
}

// Found is a call that a Getter's Read has found.
type Found struct {
	*call.Call
	// AwaitStandby is nil unless a failover could still undo the call's last change. It
	// returns once that can no longer happen to any call of the same Read. Only those who asked for this call wait for it.
	AwaitStandby func(context.Context) error
}

type sharedRead struct {
	names []call.Name
	done  chan struct{} // It is closed once found and err are set.
	found map[call.Name]Found
	err   error
}

// Get implements Store.
func (g *Getter) Get(ctx context.Context, name call.Name) (*call.Call, error) {
	read := g.join(ClassOf(ctx), name)
	select {
	case <-read.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	found, err := read.found, read.err
	// The call may be too large to share a query, or another one may be damaged. A store that is slow gets no second try.
	slow := errors.Is(err, ErrCrowded) || errors.Is(err, context.DeadlineExceeded)
	if found[name].Call == nil && len(read.names) > 1 && !slow {
		err = g.Turns.Take(ctx, func() (err error) {
			found, err = g.find(ctx, []call.Name{name})
			return err
		})
	}
	c := found[name]
	if err == nil && c.AwaitStandby != nil {
		err = c.AwaitStandby(ctx)
	}
	if err != nil || c.Call == nil {
		return nil, cmp.Or(err, call.ErrNotFound)
	}
	return c.Call, nil
}

func (g *Getter) join(class Class, name call.Name) *sharedRead {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open[class] == nil || len(g.open[class].names) == MaxCalls {
		g.open[class] = &sharedRead{done: make(chan struct{})}
		go g.run(class, g.open[class])
	}
	g.open[class].names = append(g.open[class].names, name)
	return g.open[class]
}

// run has no caller's context, since that caller may leave while others wait.
func (g *Getter) run(class Class, read *sharedRead) {
	defer close(read.done)
	defer g.seal(class, read) // It may get no turn.
	runtime.Gosched()         // The goroutines that are ready to run may want to join.
	ctx := WithClass(context.Background(), class)
	read.err = g.Turns.Take(ctx, func() (err error) {
		g.seal(class, read)
		read.found, err = g.find(ctx, read.names)
		return err
	})
}

// seal lets nobody else join a read.
func (g *Getter) seal(class Class, read *sharedRead) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open[class] == read {
		g.open[class] = nil
	}
}

// find runs in a turn. It reads a lone call whatever its size, and of several only those that keep the transfer within MaxBytes.
func (g *Getter) find(ctx context.Context, names []call.Name) (map[call.Name]Found, error) {
	seqs, keys, size := []int64{}, []string{}, math.MaxInt
	for _, name := range names {
		if name.Method == "" {
			seqs = append(seqs, name.Seq)
		} else {
			keys = append(keys, name.Key)
		}
	}
	if len(names) > 1 {
		size = MaxBytes / MaxCalls
	}
	calls, err := g.Read(ctx, seqs, keys, size)
	if err != nil {
		return nil, err
	}
	found := make(map[call.Name]Found, 2*len(calls))
	var standby singleflight.Group
	for _, c := range calls {
		if c.AwaitStandby != nil {
			c.AwaitStandby = sharing(&standby, c.AwaitStandby)
		}
		found[c.Name()] = c
		if c.Once {
			found[call.Name{Method: c.Method, Key: c.Key}] = c
		}
	}
	return found, nil
}

// sharing makes those who wait at the same time share one wait, which goes on if its first caller leaves.
func sharing(group *singleflight.Group, wait func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		select {
		case result := <-group.DoChan("", func() (any, error) { return struct{}{}, wait(context.WithoutCancel(ctx)) }):
			return result.Err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
