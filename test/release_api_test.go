//go:build integration

package test

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path"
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
	release := harness.ReleasedSource(t)
	shown := namesShown(t, os.DirFS(release))
	for _, change := range apiBreaks(t, release, harness.Root()) {
		if promised(change, shown) {
			t.Errorf("this breaks programs that follow the release's docs: %s", change)
		}
	}
}

func TestOnlyDocumentedAndGeneratedNamesArePromised(t *testing.T) {
	shown := namesShown(t, fstest.MapFS{
		"README.md":             {Data: []byte("Prose is no promise, but `shop.Inline` is.\n```go\nruntime.Fenced()\n```\n")},
		"docs/architecture.md":  {Data: []byte("`Inner`")},
		"examples/shop/main.go": {Data: []byte("shop.Example()")},
	})
	for change, want := range map[string]bool{
		"./shop.Inline: removed":                             true,
		"./shop.(*Runtime).Fenced: changed from func() to X": true,
		"./shop.Example: removed":                            true,
		"./shop.Inline.Gained: added":                        true,
		"./gen/v1.Order.Field: removed":                      true,
		"package " + modulePath + "/shop: removed":           true,
		"./shop.Prose: removed":                              false,
		"./shop.(*Inline).Inner: removed":                    false,
	} {
		if promised(change, shown) != want {
			t.Errorf("%s: promised is %t", change, !want)
		}
	}
}

var (
	codeInMarkdown = regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	identifier     = regexp.MustCompile(`\w+`)
)

// namesShown returns the words in the examples of a source tree, and in the code of its pages for users.
func namesShown(t *testing.T, source fs.FS) map[string]bool {
	forDevelopers := []string{"bench/README.md", "docs/architecture.md", "docs/performance.md", "docs/testing.md", "test/README.md"}
	shown := map[string]bool{}
	noError(t, fs.WalkDir(source, ".", func(name string, _ fs.DirEntry, err error) error {
		page := path.Ext(name) == ".md" && !slices.Contains(forDevelopers, name)
		example := path.Ext(name) == ".go" && (strings.HasPrefix(name, "examples/") || strings.HasPrefix(path.Base(name), "example"))
		if err != nil || !page && !example {
			return err
		}
		code, err := fs.ReadFile(source, name)
		if page {
			code = bytes.Join(codeInMarkdown.FindAll(code, -1), []byte(" "))
		}
		for _, word := range identifier.FindAll(code, -1) {
			shown[string(word)] = true
		}
		return err
	}))
	return shown
}

// promised reports whether a line of apidiff is about generated code, or a name that was shown.
func promised(change string, shown map[string]bool) bool {
	subject, what, _ := strings.Cut(change, ": ")
	names := identifier.FindAllString(subject, -1)
	if what == "added" { // A new method breaks those who implement its interface.
		names = names[:len(names)-1]
	}
	return strings.Contains(subject, "/gen/") || shown[names[len(names)-1]]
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
