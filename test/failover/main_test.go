//go:build integration

// Package failover tries the real binary on a store that fails over, hangs, is
// slow or has the wrong time. The faults need Linux.
package failover

import (
	"flag"
	"log"
	"testing"

	"github.com/orderd/orderd/test/internal/harness"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for timeouts, so more of them can run at once than
	// there are cores. The command line is parsed later, and overrides this.
	if err := flag.Set("test.parallel", "6"); err != nil {
		log.Fatal(err)
	}
	harness.Main(m)
}
