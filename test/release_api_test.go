package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/orderd/orderd/test/internal/harness"
)

const modulePath = "github.com/orderd/orderd"

func TestTheReleasedGoAPIStillHolds(t *testing.T) {
	for _, change := range apiBreaks(t, harness.ReleasedSource(t), harness.Root()) {
		t.Errorf("this breaks programs written against the release: %s", change)
	}
}

func TestOnlyGeneratedClientsMayGainMethods(t *testing.T) {
	module := func(generated, handwritten string) string {
		dir := t.TempDir()
		noError(t, os.CopyFS(dir, fstest.MapFS{
			"go.mod":          {Data: []byte("module " + modulePath)},
			"gen/v1/v1.go":    {Data: []byte("package v1; " + generated)},
			"shop/shop.go":    {Data: []byte("package shop; " + handwritten)},
			"internal/own.go": {Data: []byte("package internal; " + handwritten)},
		}))
		return dir
	}
	before := module("type ShopClient interface{ Kept(); Dropped() }", "type ShopClient interface{ Kept() }; func Dropped() {}")
	after := module("type ShopClient interface{ Kept(); Gained() }", "type ShopClient interface{ Kept(); Gained() }; func Gained() {}")
	want := []string{"./gen/v1.ShopClient.Dropped: removed", "./shop.Dropped: removed", "./shop.ShopClient.Gained: added"}
	if got := apiBreaks(t, before, after); !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

// Every new RPC adds a method to its client's interface. It adds one to the
// server's too, which apidiff accepts because implementers must embed a default.
var newRPC = regexp.MustCompile(`^\S*/gen/\S+\.\w+Client\.\w+: added$`)

// apiBreaks lists the incompatible changes between two directories that hold the module.
func apiBreaks(t *testing.T, before, after string) (breaks []string) {
	program := harness.Tool(t, "apidiff")
	apidiff := func(dir string, args ...string) string {
		var complaints strings.Builder
		cmd := exec.CommandContext(t.Context(), program, append([]string{"-m"}, args...)...)
		cmd.Dir, cmd.Stderr = dir, &complaints
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0") // shares compiled packages with orderd's build
		report, err := cmd.Output()
		if err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, &complaints)
		}
		return string(report)
	}
	oldAPI, newAPI := filepath.Join(t.TempDir(), "api"), filepath.Join(t.TempDir(), "api")
	apidiff(before, "-w", oldAPI, modulePath)
	apidiff(after, "-w", newAPI, modulePath)
	for line := range strings.Lines(apidiff(after, "-incompatible", oldAPI, newAPI)) {
		if change := strings.Trim(line, "- \r\n"); !newRPC.MatchString(change) {
			breaks = append(breaks, change)
		}
	}
	slices.Sort(breaks)
	return breaks
}
