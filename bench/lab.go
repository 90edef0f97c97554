package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

// lab is what the parts of one run share.
type lab struct {
	options
	engines   []engine
	checkout  string // of orderd
	older     string // the baseline's orderd, once it is built
	olderHash string // of that binary
	nats      string // the NATS server, once it is built
	scratch   string // deleted at the end
	label     string // names profiles: the part or row that runs
	launched  int    // processes so far
	targets   *table
}

func newLab(ctx context.Context, o options) (*lab, error) {
	checkout, err := output(ctx, "", "go", "list", "-m", "-f", "{{.Dir}}", "github.com/orderd/orderd")
	if err != nil {
		return nil, fmt.Errorf("run the benchmark in the bench folder of a checkout: %w", err)
	}
	// Not the temporary folder, which may be memory and so make fsync free.
	if err := os.MkdirAll(o.Cache, 0o755); err != nil {
		return nil, err
	}
	if o.Profile != "" {
		if err := os.MkdirAll(o.Profile, 0o755); err != nil {
			return nil, err
		}
	}
	scratch, err := os.MkdirTemp(o.Cache, "run-")
	if err != nil {
		return nil, err
	}
	l := &lab{options: o, checkout: checkout, scratch: scratch, targets: newTable("Targets", "measure", "target", "result", "verdict")}
	for _, on := range o.Stores {
		if engine(on) == postgres && o.Postgres == "" {
			log.Print("leaving PostgreSQL out: --postgres is not set")
			continue
		}
		l.engines = append(l.engines, engine(on))
	}
	if l.Orderd == "" {
		if err := l.build(ctx); err != nil {
			l.close()
			return nil, err
		}
	}
	return l, nil
}

func (l *lab) close() { os.RemoveAll(l.scratch) }

// describe prints what the figures depend on.
func (l *lab) describe(ctx context.Context) error {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return err
	}
	cpus, err := proc.CPUInfo()
	if err != nil {
		return err
	}
	load, err := proc.LoadAvg()
	if err != nil {
		return err
	}
	software := runtime.Version()
	if l.onPostgres() {
		version, err := l.postgresVersion(ctx)
		if err != nil {
			return err
		}
		software += ", PostgreSQL " + version
	}
	fmt.Printf("%d cores (%s), %s. Load average at the start: %.1f.\n", runtime.NumCPU(), cpus[0].ModelName, software, load.Load1)
	fmt.Printf("Medians of %d rounds of %s, with the lowest and highest in brackets. The baseline is %s.\n", l.Rounds, l.Duration, l.Baseline)
	return nil
}

func (l *lab) onPostgres() bool { return slices.Contains(l.engines, postgres) }

// output runs a program to its end and returns what it printed.
func output(ctx context.Context, dir, program string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w: %s", program, args[0], err, stderr.String())
	}
	return strings.TrimSpace(string(stdout)), nil
}
