//go:build integration

package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

func TestSystemdVerifiesTheUnit(t *testing.T) {
	analyze := testenv.Program(t, "systemd-analyze")
	// The check fails unless the unit's program exists.
	unit := strings.ReplaceAll(projectFile(t, "deploy/systemd/orderd.service"), "/usr/local/bin/orderd", harness.Binary(t, "./cmd/orderd"))
	path := filepath.Join(t.TempDir(), "orderd.service")
	noError(t, os.WriteFile(path, []byte(unit), 0o644))
	// A misspelt key or a bad value is only a warning, unless errors are asked for. "no" leaves out other units.
	if output, err := exec.Command(analyze, "verify", "--recursive-errors=no", path).CombinedOutput(); err != nil || len(output) > 0 {
		t.Errorf("systemd-analyze verify: %v\n%s", err, output)
	}
}

// The test does what systemd would do with the unit, but for its sandbox.
func TestOrderdReloadsAndDrainsAsTheUnitSays(t *testing.T) {
	unit := projectFile(t, "deploy/systemd/orderd.service")
	directive := func(name string) string { return strings.Join(captures(`(?m)^`+name+`=(.*)`, unit), " ") }
	settings := settingsIn(projectFile(t, "deploy/systemd/"+filepath.Base(directive("EnvironmentFile"))))
	grace, err := time.ParseDuration(directive("TimeoutStopSec"))
	noError(t, err)
	settings.wantExitWithin(t, grace)
	if mode := directive("KillMode"); mode != "mixed" {
		t.Errorf("KillMode is %q; only mixed both spares commands during the drain and kills what is left after it", mode)
	}

	backend := newHeldWebhook(t)
	settings.replace(t, "ORDERD_FULFILL_URL", backend.url)
	secretDir := writeSecrets(t, captures(`> /etc/orderd/(\S+)`, projectFile(t, "docs/deploy.md")))
	paths := strings.NewReplacer("/etc/orderd", secretDir, "/var/lib/"+directive("StateDirectory"), t.TempDir())
	server := settings.start(t, paths, strings.Fields(directive("ExecStart"))[1:]...)

	noError(t, os.WriteFile(filepath.Join(secretDir, "client.token"), []byte("a-later-token"), 0o600))
	reload := strings.Fields(strings.ReplaceAll(directive("ExecReload"), "$MAINPID", fmt.Sprint(server.PID())))
	noError(t, exec.Command(testenv.Program(t, reload[0]), reload[1:]...).Run())
	server.AwaitLog("token files reloaded")
	api := stubsOf(t, server.Conn()).withHeader("authorization", "Bearer a-later-token")
	ticket := api.order(1)

	request := backend.next(t)
	server.Terminate()
	server.AwaitLog("shutting down")
	request.confirm()
	if code := server.Wait(); code != 0 {
		t.Errorf("exit code %d after SIGTERM", code)
	}
	server.Restart()
	if got, err := api.GetTicket(api.ctx, &activev1.GetTicketRequest{Id: ticket}); got.GetState() != activev1.State_STATE_SUCCEEDED {
		t.Errorf("the order did not finish during the drain: %v, %v", got, err)
	}
}
