//go:build integration

package test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

func TestPromtoolPassesTheAlertsAndMetrics(t *testing.T) {
	promtool := testenv.Program(t, "promtool")
	_, metrics := fetchPage(t, harness.Start(t), "/metrics")
	for _, args := range [][]string{{"check", "rules", "alerts.yml"}, {"test", "rules", "alerts_test.yml"}, {"check", "metrics"}} {
		cmd := exec.Command(promtool, args...)
		cmd.Dir, cmd.Stdin = filepath.Join(harness.Root(), "deploy"), strings.NewReader(metrics)
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %q: %v\n%s", args, err, output)
		}
	}
}
