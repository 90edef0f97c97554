//go:build integration

// Package install tests each way of getting orderd, away from this checkout.
package install

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

const (
	module  = "github.com/orderd/orderd"
	release = "v1.99.0"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestArchive(t *testing.T) {
	source, downloads := clone(t), t.TempDir()
	run(t, source, testenv.Program(t, "make"), "dist", "DIST="+downloads, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
	if err := os.RemoveAll(source); err != nil {
		t.Fatal(err)
	}

	name := fmt.Sprintf("orderd_%s_%s_%s", release, runtime.GOOS, runtime.GOARCH)
	want(t, run(t, downloads, "shasum", "-a", "256", "--check", "SHA256SUMS"), name+".tar.gz: OK")
	run(t, downloads, "tar", "-xzf", name+".tar.gz")
	for _, file := range []string{"README.md", "docs/compose.md", "proto/orders/v1/orders.proto"} {
		if _, err := os.Stat(filepath.Join(downloads, name, file)); err != nil {
			t.Error(err)
		}
	}
	takeAnOrder(t, filepath.Join(downloads, name))
}

func TestGoInstall(t *testing.T) {
	source, bin := clone(t), t.TempDir()
	t.Setenv("GOBIN", bin)
	run(t, source, "go", "install", "-buildvcs=true", "./cmd/...")
	if err := os.RemoveAll(source); err != nil {
		t.Fatal(err)
	}
	takeAnOrder(t, bin)
}

func TestImportFromAnotherModule(t *testing.T) {
	source, shop := clone(t), t.TempDir()
	if err := os.CopyFS(shop, os.DirFS("testdata/shop")); err != nil {
		t.Fatal(err)
	}
	run(t, shop, "go", "mod", "init", "shop.example")
	run(t, shop, "go", "mod", "edit", "-require", module+"@"+release, "-replace", module+"="+source)
	run(t, shop, "cp", filepath.Join(source, "go.sum"), ".")
	want(t, run(t, shop, "go", "run", "-mod=mod", "."), "packed for hello")
}

// clone returns a clone of the last commit, tagged as a release.
func clone(t *testing.T) string {
	t.Setenv("CGO_ENABLED", "0") // No way of installing may need a C compiler.
	git, dir := testenv.Program(t, "git"), t.TempDir()
	if _, err := os.Stat(filepath.Join(harness.Root(), ".git")); err != nil {
		testenv.Missing(t, "needs a git checkout")
	}
	run(t, dir, git, "clone", "--no-tags", "file://"+harness.Root(), ".")
	run(t, dir, git, "tag", "--no-sign", release)
	return dir
}

// takeAnOrder does the main job with the programs in bin, from an empty directory.
func takeAnOrder(t *testing.T, bin string) {
	orderd, orderctl, home := filepath.Join(bin, "orderd"), filepath.Join(bin, "orderctl"), t.TempDir()
	want(t, run(t, home, orderd, "--version"), release)
	want(t, run(t, home, orderctl, "--version"), release)

	serve := exec.Command(orderd, "--listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0")
	serve.Dir = home
	server := harness.Spawn(t, serve)
	t.Setenv("ORDERCTL_SERVER", server.AwaitLog(`msg=serving listen=(\S+) `)[1])
	run(t, home, orderctl, "order", "1234", "--account", "hello")
	want(t, run(t, home, orderctl, "--json", "find", "1234"), "STATUS_CONFIRMED")
	server.Stop()
}

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}

func want(t *testing.T, output, text string) {
	t.Helper()
	if !strings.Contains(output, text) {
		t.Errorf("want %q in:\n%s", text, output)
	}
}
