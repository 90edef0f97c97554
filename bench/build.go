package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/orderd/orderd/internal/testenv/released"
)

// binary returns the orderd under test, or the baseline's. Its orderctl is beside it.
func (l *lab) binary(old bool) string {
	if old {
		return l.older
	}
	return l.Orderd
}

func compile(ctx context.Context, source, dir string, flags ...string) error {
	args := append([]string{"build", "-o", dir + "/"}, flags...)
	_, err := output(ctx, source, "go", append(args, "./cmd/orderd", "./cmd/orderctl")...)
	return err
}

// build compiles the checkout, with the files of bench/_hook added to orderd.
func (l *lab) build(ctx context.Context) error {
	log.Print("building orderd")
	overlay, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{
		"cmd/orderd/bench_backends.go": "bench/_hook/backends.go",
		"cmd/orderd/bench_profile.go":  "bench/_hook/profile.go",
	}})
	if err != nil {
		return err
	}
	path := filepath.Join(l.scratch, "overlay.json")
	if err := os.WriteFile(path, overlay, 0o600); err != nil {
		return err
	}
	l.Orderd = filepath.Join(l.scratch, "orderd")
	return compile(ctx, l.checkout, l.scratch, "-overlay", path)
}

// buildBaseline takes --baseline for a binary if there is such a file, and otherwise for a revision.
func (l *lab) buildBaseline(ctx context.Context) (err error) {
	if l.older != "" {
		return nil
	}
	var binary string
	if file, statErr := os.Stat(l.Baseline); statErr == nil && file.Mode().IsRegular() {
		binary, err = filepath.Abs(l.Baseline)
	} else {
		binary, err = l.cacheRevision(ctx, l.Baseline)
	}
	if err != nil {
		return err
	}
	program, err := os.ReadFile(binary)
	if err != nil {
		return err
	}
	l.older, l.olderHash = binary, fmt.Sprintf("%.4x", sha256.Sum256(program))
	return nil
}

// cacheRevision returns the orderd of a revision, and builds it if the cache lacks it.
func (l *lab) cacheRevision(ctx context.Context, revision string) (string, error) {
	commit, err := output(ctx, l.checkout, "git", "rev-parse", "--verify", "--end-of-options", revision+"^{commit}")
	if err != nil {
		return "", fmt.Errorf("--baseline is neither a file nor a revision of this clone: %w", err)
	}
	dir := filepath.Join(l.Cache, cachePrefix+commit)
	binary := filepath.Join(dir, "orderd")
	if _, err := os.Stat(binary); err == nil {
		return binary, nil
	}
	log.Print("building the baseline")
	source, built := filepath.Join(l.scratch, "baseline-source"), filepath.Join(l.scratch, "baseline")
	if err := released.Unpack(ctx, l.checkout, commit, source); err != nil {
		return "", err
	}
	if err := compile(ctx, source, built); err != nil {
		return "", err
	}
	return binary, os.Rename(built, dir)
}
