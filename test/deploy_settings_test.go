package test

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/orderd/orderd/test/internal/harness"
)

// secrets are the contents of the files that docs/deploy.md has the user make.
var secrets = map[string]string{
	"client.token":   "token-of-a-client",
	"admin.token":    "token-of-an-admin",
	"webhook.secret": "whsec_b25seSBmb3IgdGhlIHRlc3RzIG9mIGRlcGxveS8=",
}

func writeSecrets(t *testing.T, names []string) (dir string) {
	dir = t.TempDir()
	for _, name := range names {
		noError(t, os.WriteFile(filepath.Join(dir, name), []byte(secrets[name]+"\n"), 0o600))
	}
	return dir
}

// deployedSettings are the variables that a file in deploy/ gives to orderd.
type deployedSettings map[string]string

// settingsIn finds the lines NAME=value, which may be items of a YAML list.
func settingsIn(file string) deployedSettings {
	settings := deployedSettings{}
	for _, line := range regexp.MustCompile(`(?m)^(?: +- )?([A-Z_]+)=(.*)$`).FindAllStringSubmatch(file, -1) {
		settings[line[1]] = line[2]
	}
	return settings
}

// replace changes a setting that the file must have.
func (s deployedSettings) replace(t *testing.T, name, value string) {
	t.Helper()
	if s[name] == "" {
		t.Fatalf("%s is not set", name)
	}
	s[name] = value
}

// wantExitWithin checks that a supervisor's grace period outlasts the slowest shutdown.
func (s deployedSettings) wantExitWithin(t *testing.T, grace time.Duration) {
	t.Helper()
	delay, err := time.ParseDuration(cmp.Or(s["ORDERD_SHUTDOWN_DELAY"], "0s"))
	noError(t, err)
	drain, err := time.ParseDuration(s["ORDERD_DRAIN"])
	noError(t, err)
	if slowest := delay + drain + 4*time.Second; grace <= slowest {
		t.Errorf("orderd is killed after %v, and its shutdown can take %v", grace, slowest)
	}
}

// start runs orderd with the settings, but on loopback and with its paths moved.
func (s deployedSettings) start(t *testing.T, paths *strings.Replacer, args ...string) *harness.Server {
	t.Helper()
	help := mustRun(t, "--help")
	var env []string
	for name, value := range s {
		// orderd would ignore a misspelt variable.
		if !strings.Contains(help, "($"+name+")") {
			t.Errorf("orderd has no variable %s", name)
		}
		env = append(env, name+"="+paths.Replace(value))
	}
	// Without this flag the harness would choose a store of its own.
	return harness.StartEnv(t, env, append(args, "--store="+paths.Replace(s["ORDERD_STORE"]))...)
}
