//go:build integration

package failover

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/orderd/orderd/internal/testenv"
)

// After an asynchronous failover, a replica knows later revisions than the store has.
func TestOrdersFinishAfterAFailoverLosesTheirLatestChanges(t *testing.T) {
	t.Parallel()
	const (
		losesNotes = iota + 1
		losesResult
		losesClaim
	)
	pair := testenv.NewPair(t, testenv.Asynchronous)
	command := newSteeredCommand(t)
	// With a long lease, the attempts run on through the failover.
	r := start(t, pair.Database(), command.flag, "--workers=2", "--lease=10m", "--heartbeat-timeout=10m")
	for _, id := range upTo(3) {
		r.place(smallOrder(id))
	}
	r.awaitState(running, losesNotes, losesResult)
	watchEnd := r.watch(within(t, 2*patience), r.order(losesNotes).GetTicketId())

	pair.Cut()
	// Three notes put the lost revision above the one with which the order will finish.
	for _, note := range []string{"picking", "packing", "labelling"} {
		command.report(losesNotes, note)
		eventually(t, "the ticket says "+note, func() bool { return r.ticket(losesNotes).GetProgress() == note })
	}
	command.finish(losesResult)
	r.awaitState(running, losesClaim)
	pair.FailOver()

	command.finish(losesNotes)
	command.finish(losesClaim)
	r.awaitState(succeeded, losesNotes, losesResult, losesClaim)
	// A watch may break, so that its client starts another, but must not hang.
	if last, err := watchEnd(); status.Code(err) != codes.Unavailable && (!errors.Is(err, io.EOF) || last.GetState() != succeeded) {
		t.Errorf("a watch from before the failover ended at %v with %v, want the result or UNAVAILABLE", last.GetState(), err)
	}
}

// steeredCommand is a backend command that reports progress and finishes when
// the test says so. A webhook has no way to report progress.
type steeredCommand struct {
	flag string // makes orderd run it

	t   *testing.T
	dir string
}

func newSteeredCommand(t *testing.T) steeredCommand {
	dir := t.TempDir()
	path := filepath.Join(dir, "fulfill.sh")
	noError(t, os.WriteFile(path, []byte(`#!/bin/sh
cd "$(dirname "$0")"
id=$(sed 's/.*"orderId": *"\([0-9]*\)".*/\1/')
until [ -e "$id.done" ]; do
	if [ -e "$id.note" ]; then cat "$id.note" >&2; fi
	sleep 0.1
done
`), 0o700))
	return steeredCommand{"--fulfill-command=" + path, t, dir}
}

func (c steeredCommand) report(order int64, note string) { c.write(order, "note", note+"\n") }
func (c steeredCommand) finish(order int64)              { c.write(order, "done", "") }

func (c steeredCommand) write(order int64, kind, content string) {
	noError(c.t, os.WriteFile(filepath.Join(c.dir, fmt.Sprint(order, ".", kind)), []byte(content), 0o600))
}
