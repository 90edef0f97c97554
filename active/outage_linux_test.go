package active

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// A limit on file size fails writes as a full disk does. It holds for a whole
// process, so the test runs in one of its own.
func TestSQLiteDiskFills(t *testing.T) {
	t.Parallel()
	const inChild = "TEST_IN_OWN_PROCESS"
	if os.Getenv(inChild) == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), inChild+"=1")
		output, err := child.CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		wantMention(t, string(output), "--- PASS: "+t.Name())
		return
	}

	var usual syscall.Rlimit
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	check(syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	survivesOutage(t, sqliteFile(t), func() func() {
		check(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: usual.Max}))
		return func() { check(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual)) }
	})
}
