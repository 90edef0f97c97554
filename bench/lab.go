package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/orderd/orderd/internal/testenv/released"
)

// lab is what the parts of one run share.
type lab struct {
	options
	engines  []engine
	checkout string // of orderd
	older    string // the baseline's orderd, once it is built
	nats     string // the NATS server, once it is built
	scratch  string // deleted at the end
	part     string // the one that runs
	launched int    // processes so far
	targets  *table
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

func (l *lab) build(ctx context.Context) error {
	log.Print("building orderd")
	l.Orderd = filepath.Join(l.scratch, "orderd")
	args := []string{"build", "-o", l.Orderd}
	if l.Profile != "" {
		overlay, err := l.profileOverlay()
		if err != nil {
			return err
		}
		args = append(args, "-tags=profile", "-overlay", overlay)
	}
	_, err := output(ctx, l.checkout, "go", append(args, "./cmd/orderd")...)
	return err
}

// buildBaseline takes --baseline for a binary if there is such a file, and otherwise for a revision.
func (l *lab) buildBaseline(ctx context.Context) (err error) {
	if l.older != "" {
		return nil
	}
	if file, statErr := os.Stat(l.Baseline); statErr == nil && file.Mode().IsRegular() {
		l.older, err = filepath.Abs(l.Baseline)
		return err
	}
	log.Print("building the baseline")
	source, err := os.MkdirTemp(l.scratch, "baseline-")
	if err != nil {
		return err
	}
	if err := released.Unpack(ctx, l.checkout, l.Baseline, source); err != nil {
		return fmt.Errorf("--baseline is no file, so it %w", err)
	}
	binary := filepath.Join(source, "orderd")
	if _, err := output(ctx, source, "go", "build", "-o", binary, "./cmd/orderd"); err != nil {
		return err
	}
	l.older = binary
	return nil
}

// firstRelease is what the targets for a lead over the baseline were set against.
const firstRelease = "b1c7809"

// judgeLead is judge for such a target. Against another baseline it gives no verdict.
func (l *lab) judgeLead(on engine, measure string, lead sample, want target) {
	if strings.HasPrefix(l.Baseline, firstRelease) {
		l.judge(on, measure, lead, want)
	}
}

// profileOverlay writes the file that makes the compiler add the hook to orderd.
func (l *lab) profileOverlay() (string, error) {
	if err := os.MkdirAll(l.Profile, 0o755); err != nil {
		return "", err
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{
		map[string]string{"cmd/orderd/bench_profile.go": "bench/hook/profile.go"},
	})
	if err != nil {
		return "", err
	}
	path := filepath.Join(l.scratch, "overlay.json")
	return path, os.WriteFile(path, overlay, 0o600)
}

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
