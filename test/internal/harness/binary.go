// Package harness builds the project's programs and runs them as a user would.
package harness

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

// Patience bounds every wait. It is far longer than anything should take, so
// that a busy machine fails no test.
const Patience = 2 * time.Minute

var (
	root, binDir string
	builds       sync.Map // program → func() (string, error)
)

// Main is the TestMain of a package that uses the harness.
func Main(m *testing.M) {
	// A developer's own settings must not reach the programs under test.
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		switch prefix, _, _ := strings.Cut(name, "_"); prefix {
		case "ORDERD", "ORDERCTL", "OTEL":
			_ = os.Unsetenv(name)
		}
	}
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		log.Fatal("finding the module: ", err)
	}
	root = filepath.Dir(strings.TrimSpace(string(goMod)))
	if binDir, err = os.MkdirTemp("", "orderd-test-"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

// Root returns the directory of the module.
func Root() string { return root }

// Binary returns the path of a main package such as "./cmd/orderd", which it
// builds the first time. The programs that ship are built from [Source], and
// those that only serve tests always from this checkout.
func Binary(t testing.TB, pkg string) string {
	t.Helper()
	if strings.HasPrefix(pkg, "./cmd/") {
		return program{Source(t), pkg}.binary(t)
	}
	return program{root, pkg}.binary(t)
}

// program is a main package of the module in the directory source.
type program struct{ source, pkg string }

func (p program) binary(t testing.TB) string {
	t.Helper()
	once, _ := builds.LoadOrStore(p, sync.OnceValues(p.build))
	binary, err := once.(func() (string, error))()
	if err != nil {
		t.Fatal(err)
	}
	return binary
}

func (p program) build() (string, error) {
	if binDir == "" {
		return "", errors.New("TestMain must call harness.Main")
	}
	// go test reuses a result until something that the test itself read has
	// changed. Listing the sources makes them count.
	err := filepath.WalkDir(root, func(dir string, entry fs.DirEntry, err error) error {
		if err == nil && dir != root && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(binDir, "")
	if err != nil {
		return "", err
	}
	binary := filepath.Join(dir, path.Base(p.pkg))
	if runtime.GOOS == "windows" {
		binary += ".exe"
	}
	cmd := exec.Command("go", "build", "-o", binary, p.pkg)
	cmd.Dir = p.source
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0") // as it ships
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", p.pkg, err, output)
	}
	return binary, nil
}

// Grpcurl returns the path of the grpcurl that the tools module pins.
func Grpcurl(t testing.TB) string {
	t.Helper()
	return Tool(t, "grpcurl")
}

// Tool returns the path of a program that the tools module pins.
func Tool(t testing.TB, name string) string {
	t.Helper()
	var complaints strings.Builder
	cmd := exec.Command("go", "-C", filepath.Join(root, "tools"), "tool", "-n", name)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0") // shares compiled packages with orderd's build
	cmd.Stderr = &complaints
	binary, err := cmd.Output()
	if err != nil {
		t.Fatalf("building %s: %v\n%s", name, err, &complaints)
	}
	return strings.TrimSpace(string(binary))
}

// Run runs orderd to its end, and returns all that it printed and its exit code.
func Run(t testing.TB, args ...string) (output string, code int) {
	t.Helper()
	binary := Binary(t, "./cmd/orderd")
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Dir = t.TempDir()
	printed, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil || ctx.Err() != nil {
		t.Fatalf("orderd %q: %v\n%s", args, err, printed)
	}
	return string(printed), cmd.ProcessState.ExitCode()
}
