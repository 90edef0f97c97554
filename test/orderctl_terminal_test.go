//go:build integration

package test

import (
	"os"
	"runtime"
	"testing"

	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

func TestOrderctlImportDrawsABarOnATerminal(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("needs the script command of Linux")
	}
	script := testenv.Program(t, "script")
	cmd := operator{t, harness.Start(t).Addr}.command(t.Context())
	cmd.Env = append(cmd.Env, "SHELL=/bin/sh", "PROGRAM="+cmd.Path, "FILE="+importFile(t, numberedOrders(1, 50)))
	cmd.Path, cmd.Args = script, []string{script, "-qec", `"$PROGRAM" import "$FILE"`, os.DevNull}
	harness.Spawn(t, cmd).AwaitLog(`(?s)importing +\d+% \|.*\r50 accepted, 0 bad`)
}
