package testenv

import (
	"bytes"
	"crypto/rand"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// patience bounds each wait for a server. It is long enough for a busy machine.
const patience = 2 * time.Minute

// PostgresServer is a PostgreSQL of the test's own, which the test may break. It
// listens on loopback, and is deleted when the test ends.
type PostgresServer struct {
	t        testing.TB
	dir      string
	owner    *syscall.Credential // nil to run as the test's own user
	password string
	address  string
	process  *os.Process
	exited   chan struct{}
}

// newPostgresServer returns a server that has a folder but no data yet.
func newPostgresServer(t testing.TB, password string) *PostgresServer {
	t.Helper()
	// Another user could not enter the parent of t.TempDir.
	dir, err := os.MkdirTemp("", "orderd-postgres-")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	s := &PostgresServer{t: t, dir: dir, password: password}
	if os.Getuid() == 0 { // PostgreSQL refuses to run as root
		nobody, err := user.Lookup("nobody")
		must(t, err)
		uid, _ := strconv.Atoi(nobody.Uid) // always numbers on Linux
		gid, _ := strconv.Atoi(nobody.Gid)
		must(t, os.Chown(dir, uid, gid))
		s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	return s
}

func newPrimary(t testing.TB) *PostgresServer {
	t.Helper()
	s := newPostgresServer(t, rand.Text())
	s.write("password", s.password)
	s.run("initdb", "--pgdata=data", "--username=tester", "--pwfile=password", "--auth=scram-sha-256",
		"--encoding=UTF8", "--no-locale", "--no-sync", "--wal-segsize=1")
	return s
}

// URL reaches the server's first database as a superuser.
func (s *PostgresServer) URL() string {
	return "postgres://tester:" + s.password + "@" + s.address + "/postgres?sslmode=disable"
}

// URLOf returns the URL of a database, changed to name this server alone.
func (s *PostgresServer) URLOf(database string) string {
	s.t.Helper()
	address, err := url.Parse(database)
	must(s.t, err)
	address.Host = s.address
	return address.String()
}

// Kill ends the server and its sessions as a crash does, with no checkpoint and
// no wait for a standby.
func (s *PostgresServer) Kill() {
	// SIGKILL would leave the server's children and shared memory behind.
	_ = s.process.Signal(syscall.SIGQUIT) // it may have ended already
	<-s.exited
}

// MakeReadOnly refuses new writes, on open connections too, and closes none.
func (s *PostgresServer) MakeReadOnly() {
	s.t.Helper()
	s.set("default_transaction_read_only", "on")
}

func (s *PostgresServer) set(name, value string) {
	s.t.Helper()
	Exec(s.t, s.URL(), "ALTER SYSTEM SET "+name+" = '"+value+"'")
	Exec(s.t, s.URL(), "SELECT pg_reload_conf()")
	s.await("current_setting($1) = $2", name, value)
}

// await waits until a condition in SQL is true.
func (s *PostgresServer) await(condition string, args ...any) {
	s.t.Helper()
	for began := time.Now(); !Query[bool](s.t, s.URL(), "SELECT "+condition, args...); time.Sleep(50 * time.Millisecond) {
		if time.Since(began) > patience {
			s.t.Fatalf("PostgreSQL never got to %s %v", condition, args)
		}
	}
}

// start runs the server with more environment variables, and waits until it serves.
func (s *PostgresServer) start(env ...string) {
	s.t.Helper()
	s.t.Cleanup(func() {
		if s.t.Failed() {
			const tail = 4 << 10
			log := s.read("log")
			s.t.Logf("the log of PostgreSQL at %s ends:\n%s", s.address, log[max(0, len(log)-tail):])
		}
	})
	s.launch(env)
	s.awaitReady()
}

func (s *PostgresServer) launch(env []string) {
	s.t.Helper()
	address := ReservePort(s.t)
	s.address = address.String()
	log, err := os.Create(filepath.Join(s.dir, "log"))
	must(s.t, err)
	defer log.Close()

	// No test crashes the machine, so the server need not sync.
	cmd := s.command("postgres", "-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(int(address.Port())),
		"--unix_socket_directories=", "--fsync=off", "--max_connections=300", "--shared_buffers=32MB", "--wal_keep_size=256MB")
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), log
	must(s.t, cmd.Start())
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // the log says why it ended
	}()
	s.t.Cleanup(s.Kill)
}

func (s *PostgresServer) awaitReady() {
	s.t.Helper()
	for timeout := time.After(patience); !bytes.Contains(s.read("log"), []byte("database system is ready to accept")); {
		select {
		case <-s.exited:
			s.t.Fatal("PostgreSQL did not start")
		case <-timeout:
			s.t.Fatal("PostgreSQL is still starting")
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// command prepares one of PostgreSQL's programs to run in the server's folder.
func (s *PostgresServer) command(program string, args ...string) *exec.Cmd {
	s.t.Helper()
	cmd := exec.Command(installed(s.t, "/usr/lib/postgresql/*/bin/"+program), args...)
	cmd.Dir = s.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Credential: s.owner,
		Pdeathsig:  syscall.SIGQUIT, // a test that times out runs no cleanup
		Setsid:     true,            // Linux shares out the processor by session, so a busy test cannot starve the server
	}
	return cmd
}

func (s *PostgresServer) run(program string, args ...string) {
	s.t.Helper()
	if output, err := s.command(program, args...).CombinedOutput(); err != nil {
		s.t.Fatalf("%s: %v\n%s", program, err, output)
	}
}

// write replaces a file in the server's folder, so that no reader sees half of it.
func (s *PostgresServer) write(name, content string) {
	s.t.Helper()
	path := filepath.Join(s.dir, name)
	must(s.t, os.WriteFile(path+".new", []byte(content), 0o600))
	if s.owner != nil {
		must(s.t, os.Chown(path+".new", int(s.owner.Uid), int(s.owner.Gid)))
	}
	must(s.t, os.Rename(path+".new", path))
}

func (s *PostgresServer) read(name string) []byte {
	s.t.Helper()
	content, err := os.ReadFile(filepath.Join(s.dir, name))
	must(s.t, err)
	return content
}

// installed returns the last file that matches a pattern, which the test needs.
func installed(t testing.TB, pattern string) string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	must(t, err)
	if len(paths) == 0 {
		Missing(t, "needs "+pattern)
	}
	return paths[len(paths)-1]
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
