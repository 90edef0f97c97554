package test

import (
	"encoding/base64"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

// hush is part of every secret in this file.
const hush = "hunter2"

func wantHushed(t *testing.T, output string) {
	t.Helper()
	if strings.Contains(output, hush) {
		t.Errorf("a secret is in:\n%s", output)
	}
}

func TestTokensAndWebhookSecretsStayOutOfLogs(t *testing.T) {
	broken := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	t.Cleanup(broken.Close)
	webhook := strings.Replace(broken.URL, "//", "//shop:"+hush+"@", 1) + "/?key=" + hush
	secret := "whsec_" + hush + "A" + base64.StdEncoding.EncodeToString(make([]byte, 24))
	server := harness.StartEnv(t, []string{"ORDERD_CLIENT_TOKEN=old-" + hush + ",new-" + hush},
		"--log-level=debug", "--admin-token=admin-"+hush, "--fulfill-url", webhook, "--webhook-secret", secret)

	api := stubsOf(t, server.Conn())
	if _, err := api.withHeader("authorization", "Bearer wrong-"+hush).tryOrder(1); err == nil {
		t.Error("a wrong token was accepted")
	} else {
		wantHushed(t, err.Error())
	}
	api.withHeader("authorization", "Bearer new-"+hush).order(1)
	api.withHeader("authorization", "Bearer admin-"+hush).pause()
	api.withHeader("authorization", "Bearer admin-"+hush).resume()
	server.AwaitLog("attempt failed")
	server.AwaitLog("grpc.code=Unauthenticated")
	_, metrics := fetchPage(t, server, "/metrics")
	server.Stop()
	wantHushed(t, server.Log()+metrics)

	wantHushed(t, wantRefusal(t, "--webhook-secret", serveFlags(server.Store, "--webhook-secret=!"+hush)...))
	t.Setenv("ORDERD_ADMIN_TOKEN", hush)
	t.Setenv("ORDERD_STORE", "postgres://shop:"+hush+"@db.invalid/shop")
	wantHushed(t, mustRun(t, "--help"))
}

func TestSIGHUPReadsTheTokenFilesAgain(t *testing.T) {
	file := filepath.Join(t.TempDir(), "admin.tokens")
	save := func(content string) { noError(t, os.WriteFile(file, []byte(content), 0o600)) }
	save("old-9c1f0e6a-" + hush + " Ada\n")
	server := harness.Start(t, "--log-level=debug", "--admin-token-file", file)
	api := stubsOf(t, server.Conn())
	old, fresh := api.withHeader("authorization", "Bearer old-9c1f0e6a-"+hush), api.withHeader("authorization", "Bearer new-5be07d31-"+hush)

	save("new-5be07d31-" + hush + " Ada\nBearer " + hush + "\n")
	noError(t, syscall.Kill(server.PID(), syscall.SIGHUP))
	server.AwaitLog("ERROR.*token files not reloaded.*--admin-token-file: line 2 of")
	old.order(1)

	save("new-5be07d31-" + hush + " Ada\n")
	noError(t, syscall.Kill(server.PID(), syscall.SIGHUP))
	server.AwaitLog("token files reloaded")
	fresh.order(2)
	if _, err := old.tryOrder(3); status.Code(err) != codes.Unauthenticated {
		t.Errorf("an order with the removed token: %v", err)
	}
	server.Stop()
	wantHushed(t, server.Log())
}

func TestPasswordsStayOutOfRefusals(t *testing.T) {
	hangsUp, err := net.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	defer hangsUp.Close()
	go func() {
		for conn, err := hangsUp.Accept(); err == nil; conn, err = hangsUp.Accept() {
			_ = conn.Close()
		}
	}()
	addr := hangsUp.Addr().String()
	for _, store := range []string{
		"postgres://shop:" + hush + "@" + addr + "/shop",
		"postgresql://shop@" + addr + "/shop?password=" + hush,
		"postgres://shop:" + hush + "@" + addr + "/shop?sslmode=sometimes",
		"postgres://shop:%" + hush + "@" + addr + "/shop",
		"postgres:/shop:" + hush + "@" + addr + "/shop",
		"postgress://shop:" + hush + "@" + addr + "/shop",
	} {
		for _, args := range [][]string{
			serveFlags(store, "--no-backend"),
			{"copy", "--from", store, "--to", newSQLitePath(t)},
			{"backup", "--store", store, newSQLitePath(t)},
			{"copy", store, newSQLitePath(t)}, // a slip: copy takes flags
		} {
			wantHushed(t, wantRefusal(t, "orderd: error: ", args...))
		}
	}
}

func TestPasswordsStayOutOfLogsThroughAnOutage(t *testing.T) {
	database := testenv.Postgres(t)
	store, err := url.Parse(database)
	noError(t, err)
	name := strings.TrimPrefix(store.Path, "/")
	testenv.Exec(t, database, "CREATE ROLE "+name+" LOGIN PASSWORD '"+hush+"'; GRANT ALL ON SCHEMA public TO "+name)
	t.Cleanup(func() { testenv.Exec(t, database, "DROP OWNED BY "+name+" CASCADE; DROP ROLE "+name) })
	store.User = url.UserPassword(name, hush)
	server := harness.Start(t, "--store", store.String(), "--no-backend", "--log-level=debug")
	api, health := stubsOf(t, server.Conn()), watchHealth(t, server)

	testenv.Exec(t, database, "ALTER ROLE "+name+" NOLOGIN")
	testenv.Exec(t, database, "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE usename = '"+name+"'")
	if _, err := api.tryOrder(1); err == nil {
		t.Error("an order was accepted without a database")
	} else {
		wantHushed(t, err.Error())
	}
	health.wantReady(false)
	testenv.Exec(t, database, "ALTER ROLE "+name+" LOGIN")
	health.wantReady(true)
	server.Stop()
	wantHushed(t, server.Log())
}
