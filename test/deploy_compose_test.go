package test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/orderd/orderd/test/internal/harness"
)

// composeVariables returns what docker-compose.yml gives a service. A nil value is passed on if it is set.
func composeVariables(t *testing.T, service string) map[string]*string {
	var file struct {
		Services map[string]struct{ Environment map[string]*string }
	}
	content, err := os.ReadFile(filepath.Join(harness.Source(t), "docker-compose.yml"))
	noError(t, err)
	noError(t, yaml.Unmarshal(content, &file))
	return file.Services[service].Environment
}

func TestComposePassesOnEveryVariable(t *testing.T) {
	variables := captures(`\(\$(ORDERD_\w+)\)`, mustRun(t, "serve", "--help"))
	if len(variables) == 0 {
		t.Fatal("--help names no variable")
	}
	for _, replica := range []string{"orderd-1", "orderd-2"} {
		given := composeVariables(t, replica)
		for _, name := range variables {
			if value, listed := given[name]; !listed || value != nil && !regexp.MustCompile(`\$\{`+name+`\W`).MatchString(*value) {
				t.Errorf("docker-compose.yml does not pass %s on to %s", name, replica)
			}
		}
	}
}

func TestComposeDropsItsPublicTokensForATokenFile(t *testing.T) {
	var env []string
	withDefault := regexp.MustCompile(`\$\{\w+:?-(.*)\}`)
	for name, value := range composeVariables(t, "orderd-1") {
		if value != nil && strings.Contains(name, "TOKEN") {
			env = append(env, name+"="+withDefault.ReplaceAllString(*value, "$1"))
		}
	}
	server := harness.StartEnv(t, env, "--viewer-token=given", "--no-backend")
	wantTokens(t, server, map[string]bool{"dev-admin-token": true, "dev-client-token": true, "given": true})
	server.Restart("--admin-token-file", tokenFile(t, "filed"))
	wantTokens(t, server, map[string]bool{"dev-admin-token": false, "dev-client-token": false, "given": true, "filed": true})
}
