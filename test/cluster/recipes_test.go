//go:build integration

package cluster

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/orderd/orderd/test/internal/harness"
)

// TestRecipes does what docs/compose.md says for token files, TLS and an upgrade.
// Each recipe must keep what the ones before it have set up.
func TestRecipes(t *testing.T) {
	s := newStack(t)
	user := newReader(s)

	user.append("client.token", "my-client-token")
	user.append("admin.token", "my-admin-token")
	user.append("docker-compose.override.yml", user.block("Tokens in files", "yaml"))
	user.append(".env", user.block("Tokens in files", "dotenv"))
	user.run(user.block("Adding files", "sh"))
	user.append(".env", user.block("TLS", "dotenv"))
	user.run(user.block("TLS", "sh"))
	s.awaitHealthy(replicas...)

	cert := filepath.Join(user.dir, "tls", "cert.pem")
	wantTLSAndOwnTokens := func(replica, method, request, reply string) {
		t.Helper()
		client := grpcurl{s, harness.Grpcurl(t), s.grpc[replica], []string{"-cacert", cert}}
		client.want("my-admin-token", method, request, reply)
		client.want(adminToken, method, request, "Unauthenticated")
	}
	wantTLSAndOwnTokens("orderd-1", "orders.v1.OrderService/Order", `{"account":"hello","orderId":1234}`, "{}")

	// A changed setting makes Compose replace the replicas, as a new image would.
	user.append(".env", "ORDERD_WORKERS=7")
	upgrade := user.block("Upgrading without downtime", "sh")
	if strings.HasPrefix(s.compose("version", "--short"), "1.") {
		upgrade = strings.ReplaceAll(upgrade, " --wait", "")
	}
	user.run(upgrade)
	s.awaitHealthy(replicas...)
	for _, replica := range replicas {
		if env := s.inspect(s.container(replica), "{{.Config.Env}}"); !strings.Contains(env, "ORDERD_WORKERS=7") {
			t.Errorf("%s was not replaced: its variables are %s", replica, env)
		}
		wantTLSAndOwnTokens(replica, "orders.v1.OrderService/GetOrder", `{"orderId":1234}`, "hello")
	}
}

func TestTheRecipeForCallbacksWorksWithoutAnOverrideFile(t *testing.T) {
	user := newReader(newStack(t))
	user.run(user.block("Adding files", "sh"))
	user.append(".env", user.block("A callback and a notification", "dotenv"))
	if config := user.run("docker compose config"); !strings.Contains(config, "ORDERD_CALLBACK_TIMEOUT: 1m") {
		t.Errorf("a command without flags does not turn callbacks on:\n%s", config)
	}
}

// The first release mounted the volume where the images up to postgres:17 keep their data.
const firstVolumeLayout = `
services:
  postgres:
    image: ${POSTGRES_IMAGE:-postgres:17}
    environment:
      POSTGRES_USER: orderd
      POSTGRES_PASSWORD: dev-postgres-password
      PGDATA: /var/lib/postgresql/data
    volumes:
      - orders:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, orderd]
      interval: 1s
      start_period: 60s
volumes:
  orders:
`

func TestAVolumeOfTheFirstReleaseOpens(t *testing.T) {
	s := newStack(t)
	user := newReader(s)
	user.append("first.yml", firstVolumeLayout)
	query := func(sql string) string {
		s.awaitHealthy("postgres")
		return s.run("docker", "exec", s.container("postgres"), "psql", "--username", "orderd", "-Atc", sql)
	}
	user.run("docker compose --file first.yml up --detach postgres")
	query("CREATE TABLE kept AS SELECT 1234 AS id")
	user.run("docker compose up --detach postgres")
	if got := query("SELECT id FROM kept"); got != "1234" {
		t.Errorf("the table holds %q, want 1234", got)
	}
}

// A reader follows docs/compose.md in a copy of the checkout, since the recipes write files.
type reader struct {
	stack     *stack
	dir, page string
}

func newReader(s *stack) reader {
	page, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "compose.md"))
	if err != nil {
		s.t.Fatal(err)
	}
	r := reader{s, s.t.TempDir(), string(page)}
	s.run("sh", "-ec", `git ls-files --cached --others --exclude-standard | tar -c -T - | tar -xp -C "$0"
		grep -s _IMAGE= .env > "$0/.env" || true`, r.dir)
	return r
}

// block returns the first block of code in a language under a heading.
func (r reader) block(heading, language string) string {
	r.stack.t.Helper()
	_, section, _ := strings.Cut(r.page, "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	match := regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(section)
	if match == nil {
		r.stack.t.Fatalf("the page has no %s under %q", language, heading)
	}
	return match[1]
}

// append adds to a file that the containers' user can read.
func (r reader) append(file, text string) {
	r.stack.t.Helper()
	r.stack.run("sh", "-ec", `printf '%s\n' "$1" >> "$0"; chmod 644 "$0"`, filepath.Join(r.dir, file), text)
}

// run runs commands on the test's project, with whichever Compose is installed.
func (r reader) run(script string) string {
	r.stack.t.Helper()
	script = strings.ReplaceAll(script, "docker compose", strings.Join(r.stack.program, " "))
	return r.stack.run("sh", "-ec", `cd "$0"; `+script, r.dir)
}
