package testenv

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// PgBouncer starts a pooler in transaction mode in front of a database, with
// fewer connections than its clients will open, and returns the URL that reaches it.
func PgBouncer(t testing.TB, database string) string {
	t.Helper()
	program := Program(t, "pgbouncer")
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	address, err := url.Parse(database)
	check(err)
	pooler := ReservePort(t)

	password, _ := address.User.Password()
	config := filepath.Join(t.TempDir(), "pgbouncer.ini")
	check(os.WriteFile(config, fmt.Appendf(nil, `
[databases]
* = host=%s port=%s user=%s password=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
`, address.Hostname(), cmp.Or(address.Port(), "5432"), address.User.Username(), password, pooler.Port()), 0o600))

	cmd := exec.Command(program, config)
	if os.Getuid() == 0 { // it refuses to stay root
		cmd.Args = append(cmd.Args, "--user=nobody")
	}
	log, err := cmd.StderrPipe()
	check(err)
	check(cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	var said strings.Builder
	for lines := bufio.NewScanner(log); !strings.Contains(said.String(), "process up"); said.WriteString(lines.Text() + "\n") {
		if !lines.Scan() {
			t.Fatalf("PgBouncer did not start:\n%s", &said)
		}
	}
	go io.Copy(io.Discard, log) //nolint:errcheck // it ends with the process

	address.Host, address.RawQuery = pooler.String(), "sslmode=disable"
	return address.String()
}
