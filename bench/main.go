// Bench measures orderd against its targets and its peers, and prints Markdown
// tables. It runs on Linux. The method is described in README.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/orderd/orderd/bench/internal/peer"
	"github.com/orderd/orderd/internal/testenv/released"
)

type options struct {
	Parts      []string      `default:"${parts}" enum:"${parts},fill,clean" help:"What to measure. Also: fill only makes the big stores, and clean deletes them."`
	Stores     []string      `default:"sqlite,postgres" enum:"sqlite,postgres" help:"The stores to measure on."`
	Contenders []string      `default:"${contenders}" enum:"${contenders}" help:"Who runs beside the no-op server in the throughput part. Without baseline, the features part leaves that out too."`
	Rows       []string      `default:"${rows}" enum:"${rows}" help:"The rows of the features part."`
	Shapes     []string      `default:"waiting,many,paused" enum:"${shapes}" help:"The big stores of the size part."`
	Rounds     int           `default:"3" help:"How often each measurement is taken."`
	Duration   time.Duration `default:"1s" help:"How long a round sends orders."`
	Size       int           `default:"1000000" help:"Orders in the biggest stores. The others scale with it."`

	SnapshotAge time.Duration `default:"20s" help:"How old the snapshot is when the rounds of the snapshot part begin."`

	Postgres string `env:"TEST_POSTGRES_URL" placeholder:"URL" help:"A PostgreSQL superuser. Without one, only SQLite is measured."`
	Cache    string `default:"${cache}" type:"path" help:"Keeps the big stores between runs, and holds every SQLite file under test."`
	Orderd   string `type:"existingfile" xor:"build" placeholder:"FILE" help:"Measure this binary instead of building the checkout."`
	Baseline string `default:"${release}" placeholder:"FILE|REVISION" help:"The older orderd to compare with and upgrade from: a binary, or a git revision. By default the last release."`
	Profile  string `type:"path" xor:"build" placeholder:"DIR" help:"Write a CPU and an allocation profile of every orderd process here."`

	RiverWorkers  int           `default:"2000" help:"River's MaxWorkers."`
	RiverBatchers int           `default:"1" help:"How many batches River inserts side by side on PostgreSQL."`
	RiverCooldown time.Duration `default:"1ms" help:"River's FetchCooldown."`

	DBOSConnections []int `name:"dbos-connections" default:"8,20,72" help:"Sizes of DBOS's pool of connections. Each is a contender, and the best counts."`
}

var parts = map[string]func(*lab, context.Context) error{
	"features":   (*lab).features,
	"throughput": (*lab).throughput,
	"latency":    (*lab).latency,
	"webhook":    (*lab).webhook,
	"size":       (*lab).size,
	"retention":  (*lab).retention,
	"erasure":    (*lab).erasure,
	"upgrade":    (*lab).upgrade,
	"snapshot":   (*lab).snapshot,
	"replicas":   (*lab).replicas,
	"crowds":     (*lab).crowds,
	"fill":       (*lab).fill,
	"clean":      (*lab).clean,
}

func main() {
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cache, _ := os.UserCacheDir() // without one, the default is relative

	var cli struct {
		Run       options        `cmd:"" default:"withargs" help:"Run the benchmark (the default)."`
		Noop      peer.Noop      `cmd:"" hidden:""`
		River     peer.River     `cmd:"" hidden:""`
		DBOS      peer.DBOS      `cmd:"" hidden:"" name:"dbos"`
		JetStream peer.JetStream `cmd:"" hidden:"" name:"jetstream"`
	}
	command := kong.Parse(&cli, kong.BindFor(ctx), kong.Vars{
		"parts":      "features,throughput,latency,webhook,size,retention,erasure,upgrade,snapshot,replicas,crowds",
		"contenders": "orderd,baseline,river-batched,river,jetstream,jetstream-synced,steps,dbos",
		"rows":       strings.Join(featureNames(), ","),
		"shapes":     strings.Join(kindNames(), ","),
		"release":    released.Commit,
		"cache":      filepath.Join(cache, "orderd-bench"),
	})
	command.FatalIfErrorf(command.Run())
}

// Validate is called by kong.
func (o options) Validate() error {
	switch {
	case o.Rounds < 1 || o.Duration <= 0:
		return errors.New("--rounds and --duration must be positive")
	case o.Size < minSize:
		return fmt.Errorf("--size must be at least %d", minSize)
	case o.Postgres == "" && !slices.Contains(o.Stores, "sqlite"):
		return errors.New("--stores postgres needs --postgres")
	}
	return nil
}

// Run goes on after a part that fails, so that a long run is not lost to it.
func (o options) Run(ctx context.Context) error {
	l, err := newLab(ctx, o)
	if err != nil {
		return err
	}
	defer l.close()
	if err := l.describe(ctx); err != nil {
		return err
	}

	var failures []error
	for _, name := range o.Parts {
		start := time.Now()
		l.label = name
		if err := parts[name](l, ctx); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", name, err))
			log.Printf("%s failed: %v", name, err)
		}
		if ctx.Err() != nil {
			break
		}
		log.Printf("%s took %s", name, time.Since(start).Round(time.Second))
	}
	l.targets.print()
	return errors.Join(failures...)
}
