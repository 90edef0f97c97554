//go:build integration && unix

package test

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

// A tutorial is the code blocks of docs/tutorial.md that have yet to be followed.
type tutorial struct {
	t      *testing.T
	dir    string
	blocks [][]string // Each is a match: the whole block, its language and its text.
	// addresses pairs each address on the page with the one that the test uses.
	addresses []string
}

func (tut *tutorial) next(language string) string {
	tut.t.Helper()
	if len(tut.blocks) == 0 || tut.blocks[0][1] != language {
		tut.t.Fatalf("want a block of %s next, but the page goes on with %q", language, tut.blocks)
	}
	text := tut.blocks[0][2]
	tut.blocks = tut.blocks[1:]
	return strings.NewReplacer(tut.addresses...).Replace(text)
}

// shell starts the next block of commands, after a prelude of shell functions.
func (tut *tutorial) shell(prelude string, env ...string) *harness.Process {
	tut.t.Helper()
	cmd := exec.Command(testenv.Program(tut.t, "sh"), "-ec", prelude+"\n"+tut.next("sh"))
	cmd.Dir, cmd.Env = tut.dir, append(os.Environ(), env...)
	return harness.Spawn(tut.t, cmd)
}

// serve starts a block that ends in "go run pkg". The shell becomes the built
// program, with more flags, so that the test can stop it.
func (tut *tutorial) serve(pkg, flags string) *harness.Process {
	tut.t.Helper()
	prelude := fmt.Sprintf(`go() { test "$1 $2" = "run %s"; shift 2; exec "$PROGRAM" "$@" %s; }`, pkg, flags)
	return tut.shell(prelude, "PROGRAM="+harness.Binary(tut.t, pkg))
}

func (tut *tutorial) run() (output string) {
	tut.t.Helper()
	commands := tut.shell(`curl() { command curl --silent --show-error --fail --noproxy '*' --max-time 30 "$@"; }`)
	if code := commands.Wait(); code != 0 {
		tut.t.Fatalf("the commands exited %d", code)
	}
	return commands.Log()
}

// wantFields checks that output has each field of the next block of JSON, in the same place.
func (tut *tutorial) wantFields(output string) {
	tut.t.Helper()
	page := tut.next("json")
	var shown, answer structpb.Value
	noError(tut.t, protojson.Unmarshal([]byte(page), &shown))
	noError(tut.t, protojson.Unmarshal([]byte(output), &answer))
	if !includes(&answer, &shown) {
		tut.t.Errorf("the page shows %s, but the answer was %s", page, output)
	}
}

// wantLines waits until a program has logged the lines of the next block, in that sequence.
func (tut *tutorial) wantLines(program *harness.Process) {
	tut.t.Helper()
	program.AwaitLog("(?s)" + strings.ReplaceAll(regexp.QuoteMeta(tut.next("text")), "\n", ".*"))
}

func includes(whole, part *structpb.Value) bool {
	if list := part.GetListValue(); list != nil {
		return slices.EqualFunc(whole.GetListValue().GetValues(), list.GetValues(), includes)
	}
	if part.GetStructValue() == nil {
		return proto.Equal(whole, part)
	}
	for name, field := range part.GetStructValue().GetFields() {
		if !includes(whole.GetStructValue().GetFields()[name], field) {
			return false
		}
	}
	return true
}

func TestTheTutorialRunsAsWritten(t *testing.T) {
	testenv.Program(t, "curl")
	testenv.Program(t, "openssl")
	// The backend and orderd each need the other's address, so a first server finds free ports.
	ports := harness.Start(t)
	tut := &tutorial{
		t: t, dir: t.TempDir(),
		blocks:    regexp.MustCompile("(?s)```(\\w+)\n(.*?)\n```").FindAllStringSubmatch(projectFile(t, "docs/tutorial.md"), -1),
		addresses: []string{"127.0.0.1:50051", ports.Addr, "localhost:8051", ports.HTTPAddr},
	}

	backend := tut.serve("./examples/webhook", "--listen=127.0.0.1:0")
	tut.addresses = append(tut.addresses, "127.0.0.1:8090", backend.AwaitLog(`listening on (\S+)\n`)[1])
	ports.Stop()
	server := tut.serve("./cmd/orderd", "--listen="+ports.Addr+" --http-listen="+ports.HTTPAddr)
	server.AwaitLog(`msg=serving`)

	placed := tut.run()
	tickets := captures(`Ticket-Id: (\w+)`, placed)
	if len(tickets) != 1 || !strings.Contains(placed, "200 OK") {
		t.Fatalf("placing the order printed %s", placed)
	}
	tut.wantLines(backend)
	// The backend logs that line before orderd has stored its 202.
	wantLine(t, jsonAPIOf(t, ports).stream("/v1/tickets/"+tickets[0]+":watch"), "WAIT_CALLBACK")
	tut.wantFields(tut.run()) // The order waits.
	tut.wantFields(tut.run()) // The callback confirms it.
	tut.wantLines(backend)
	tut.wantFields(tut.run()) // The feed has its event.
	for range 3 {             // An order is rejected; another is placed, and cancelled.
		tut.run()
		tut.wantLines(backend)
	}

	server.Stop()
	tut.run()
	if left, err := os.ReadDir(tut.dir); err != nil || len(left) > 0 || len(tut.blocks) > 0 {
		t.Errorf("left over are the files %v (%v), and the blocks %q", left, err, tut.blocks)
	}
}
