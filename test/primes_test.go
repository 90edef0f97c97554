package test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/orderd/orderd/test/internal/harness"
)

func TestPrimesServesNothingAfterHelpOrASlip(t *testing.T) {
	for arg, want := range map[string]int{"--help": 0, "-h": 0, "--lisen": 2, "help": 1} {
		cmd := exec.Command(harness.Binary(t, "./examples/primes"), "--listen=127.0.0.1:0", arg)
		cmd.Dir = t.TempDir()
		primes := harness.Spawn(t, cmd)
		if said := primes.AwaitLog(`Usage|unexpected argument|listening`)[0]; said == "listening" {
			t.Fatalf("primes %s started a server", arg)
		}
		code := primes.Wait()
		if files, err := os.ReadDir(cmd.Dir); code != want || len(files) > 0 || err != nil {
			t.Errorf("primes %s exited %d and left %v, %v; want %d and no store", arg, code, files, err, want)
		}
	}
}

func TestTheActivePageQuotesTheExample(t *testing.T) {
	source := projectFile(t, "examples/primes/main.go") + projectFile(t, "examples/primes/proto/primes/v1/primes.proto")
	blocks := captures("(?s)```(?:go|proto)\n(.*?)```", projectFile(t, "docs/active.md"))
	if len(blocks) == 0 {
		t.Error("the page has no code")
	}
	for _, block := range blocks {
		if !strings.Contains(source, block) {
			t.Errorf("examples/primes does not have:\n%s", block)
		}
	}
}
