//go:build integration

// Package cluster tests the Dockerfile and the Compose files that users run.
package cluster

import (
	"context"
	"fmt"
	"hash/crc32"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

// The images outlive each test, so that only the first has to build them.
func TestMain(m *testing.M) {
	harness.Main(m)
	if lastStack != nil {
		if _, err := lastStack.try(append(lastStack.command, "down", "--rmi", "local")...); err != nil {
			log.Print("removing the images: ", err)
		}
	}
}

var lastStack *stack

var replicas = []string{"orderd-1", "orderd-2"}

// A stack is a Compose project that lasts for one test.
type stack struct {
	t       *testing.T
	project string
	program []string          // Compose, with the project
	command []string          // that, with the project's files
	env     []string          // variables for those files
	grpc    map[string]string // each replica's address on loopback

	// These are for the fault test only.
	primary, standby string       // the PostgreSQL services, which change places at a failover
	loaded           <-chan error // holds the load's result once it has ended
}

func newStack(t *testing.T) *stack {
	docker := testenv.Program(t, "docker")
	if output, err := exec.Command(docker, "version").CombinedOutput(); err != nil {
		testenv.Missing(t, "needs a Docker engine:\n"+string(output))
	}
	s := &stack{
		t: t,
		// Checkouts do not disturb each other, and each clears up after an interrupted run.
		project: fmt.Sprintf("orderd-test-%08x", crc32.ChecksumIEEE([]byte(harness.Root()))),
		program: composeProgram(t, docker),
		grpc:    map[string]string{},
	}
	s.program = append(s.program, "--project-name", s.project)
	s.command = slices.Concat(s.program, []string{"--file", "docker-compose.yml"})
	for i, replica := range replicas {
		s.grpc[replica] = s.publish(fmt.Sprint("GRPC_PORT_", i+1))
		s.publish(fmt.Sprint("HTTP_PORT_", i+1))
	}
	s.compose("down", "--volumes", "--timeout", "0")
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.compose("logs", "--no-color", "--timestamps", "--tail", "40"))
		}
		s.compose("down", "--volumes", "--timeout", "0")
	})
	lastStack = s
	return s
}

// composeProgram returns the Compose that TEST_COMPOSE names, or else the one that is installed.
func composeProgram(t *testing.T, docker string) []string {
	if program := os.Getenv("TEST_COMPOSE"); program != "" {
		return []string{program}
	}
	if exec.Command(docker, "compose", "version").Run() == nil {
		return []string{docker, "compose"}
	}
	return []string{testenv.Program(t, "docker-compose")}
}

// publish sets a variable to a reserved port, and returns its address.
func (s *stack) publish(variable string) string {
	address := testenv.ReservePort(s.t)
	s.set(variable, fmt.Sprint(address.Port()))
	return address.String()
}

func (s *stack) set(variable, value string) { s.env = append(s.env, variable+"="+value) }

// overlay adds a Compose file to those in use.
func (s *stack) overlay(file string) { s.command = append(s.command, "--file", file) }

func (s *stack) up(flags ...string) {
	s.t.Helper()
	if _, err := s.try(slices.Concat(s.command, []string{"up", "--detach"}, flags)...); err != nil {
		s.t.Fatalf("%v\nIf this machine reaches no image registry, run `make standins` first.", err)
	}
	s.awaitHealthy("postgres", "backend")
	s.awaitHealthy(replicas...)
}

// awaitHealthy waits on the containers' own health checks.
func (s *stack) awaitHealthy(services ...string) {
	s.t.Helper()
	for _, service := range services {
		id := s.container(service)
		s.await(service+" to be healthy", func() bool {
			state := s.inspect(id, "{{.State.Status}} {{.State.Health.Status}}")
			if strings.HasPrefix(state, "exited") {
				s.startAgain(service, id)
			}
			return state == "running healthy"
		})
	}
}

// startAgain stands in for a supervisor in the one case where it must: orderd
// exits if PostgreSQL does not answer it in time at start-up, as on a starved machine.
func (s *stack) startAgain(service, id string) {
	s.t.Helper()
	lastWords := s.run("sh", "-c", `docker logs --tail 1 "$0" 2>&1`, id)
	if !strings.HasPrefix(lastWords, "orderd: error: PostgreSQL store: failed to connect") || !strings.Contains(lastWords, "timeout") {
		s.t.Fatalf("%s exited by itself: %s", service, lastWords)
	}
	s.t.Logf("starting %s again after: %s", service, lastWords)
	s.run("docker", "start", id)
}

func (s *stack) await(what string, done func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(harness.Patience); !done(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("waited %v for %s", harness.Patience, what)
		}
	}
}

// container finds a service by its labels, as versions of Compose differ in naming.
func (s *stack) container(service string) string {
	s.t.Helper()
	return s.run("docker", "ps", "--all", "--quiet",
		"--filter", "label=com.docker.compose.project="+s.project, "--filter", "label=com.docker.compose.service="+service)
}

func (s *stack) inspect(container, format string) string {
	s.t.Helper()
	return s.run("docker", "inspect", "--format", format, container)
}

func (s *stack) compose(args ...string) string {
	s.t.Helper()
	return s.run(slices.Concat(s.command, args)...)
}

func (s *stack) run(command ...string) string {
	s.t.Helper()
	output, err := s.try(command...)
	if err != nil {
		s.t.Fatal(err)
	}
	return output
}

// try runs a command in the repository's root and returns its standard output.
func (s *stack) try(command ...string) (string, error) {
	// Long enough to pull the base images and compile from nothing.
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Minute)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = harness.Root(), append(os.Environ(), s.env...), &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", cmd, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout)), nil
}
