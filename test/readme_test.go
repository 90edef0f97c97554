//go:build integration

package test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

func TestTheReadmeGrpcurlLinesWork(t *testing.T) {
	var lines []string
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(projectFile(t, "README.md"), -1) {
		joined := strings.ReplaceAll(block[1], "\\\n", "")
		lines = append(lines, regexp.MustCompile(`(?m)^grpcurl .*`).FindAllString(joined, -1)...)
	}
	shell, grpcurl, server := testenv.Program(t, "sh"), harness.Grpcurl(t), harness.Start(t)
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()

	var ticket, printed string
	for _, line := range lines {
		if !strings.Contains(line, "localhost:50051") {
			t.Fatalf("this line does not call localhost:50051: %s", line)
		}
		script := strings.NewReplacer("localhost:50051", server.Addr, "TICKET", ticket).Replace(line)
		cmd := exec.CommandContext(ctx, shell, "-c", `grpcurl() { "$GRPCURL" "$@"; }; `+script)
		cmd.Env = append(os.Environ(), "GRPCURL="+grpcurl)
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", line, err, output)
		}
		if id := regexp.MustCompile(`"id": "(\w+)"`).FindSubmatch(output); id != nil && strings.Contains(line, "FindOrderDetails") {
			ticket = string(id[1])
		}
		if strings.Contains(line, "TICKET") {
			printed += string(output)
		}
	}
	if !strings.Contains(printed, `"STATUS_CONFIRMED"`) {
		t.Errorf("none of the README's %d lines read a confirmed order from a ticket:\n%s", len(lines), printed)
	}
}

func TestTheCurlLinesInTheDocsWork(t *testing.T) {
	testenv.Program(t, "curl")
	for page, want := range map[string]string{"README.md": "Ticket-Id: ", "docs/http.md": `"STATUS_CONFIRMED"`} {
		server := harness.Start(t)
		var printed string
		for _, line := range regexp.MustCompile(`(?m)^curl (.*\\\n)*.*`).FindAllString(projectFile(t, page), -1) {
			if !strings.Contains(line, "localhost:8051") {
				t.Fatalf("this line does not call localhost:8051: %s", line)
			}
			script := strings.ReplaceAll(line, "localhost:8051", server.HTTPAddr) + " --fail --noproxy '*' --max-time 30"
			output, err := exec.Command(testenv.Program(t, "sh"), "-c", script).CombinedOutput()
			if err != nil {
				t.Fatalf("%s: %v\n%s", line, err, output)
			}
			printed += string(output)
		}
		if !strings.Contains(printed, want) {
			t.Errorf("the lines of %s did not print %s:\n%s", page, want, printed)
		}
	}
}

func TestTheActivePagesCallsGiveItsResult(t *testing.T) {
	shell, grpcurl, page := testenv.Program(t, "sh"), harness.Grpcurl(t), projectFile(t, "docs/active.md")
	primes := harness.Spawn(t, exec.Command(harness.Binary(t, "./examples/primes"), "--listen=127.0.0.1:0", "--store="+filepath.Join(t.TempDir(), "primes.db")))
	address := primes.AwaitLog(`listening on (\S+)\n`)[1]
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	call := func(method, ticket string) string {
		args := captures(`(?m)^grpcurl (.* 127.0.0.1:50061 \S+/`+method+`)$`, page)[0]
		args = strings.NewReplacer("127.0.0.1:50061", address, "TICKET", ticket).Replace(args)
		output, err := exec.CommandContext(ctx, shell, "-c", `"$0" `+args, grpcurl).CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", method, err, output)
		}
		return string(output)
	}
	watched := call("WatchTicket", captures(`"id": "(\w+)"`, call("Count", ""))[0])
	if result := captures("the result `(.*?)`", page)[0]; !strings.Contains(watched, result) {
		t.Errorf("want %s in:\n%s", result, watched)
	}
	primes.Stop()
}
