//go:build integration && unix

package backend

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/orderd/orderd/active"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

func TestTheWatchdogEndsACommandThatNeverDoes(t *testing.T) {
	t.Parallel()
	testCommands(t, map[string]commandCase{
		"never reads its input and hangs": {`sleep 600`, stalled},
		"closes its outputs and hangs":    {`exec >&- 2>&-; sleep 600`, stalled},
		"output for ever":                 {`yes`, stalled},
		"errors for ever":                 {`yes >&2`, timedOut},
		"an error line for ever":          {`cat /dev/zero >&2`, stalled},
	})
}

func TestAProgressBarIsHeartbeatsAndProgress(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{FulfillCommand: script(t, `printf '1%%\r' >&2; while :; do printf '2%%\r' >&2; sleep 0.1; done`)}, stalled.limits())
	id := r.submit(plain(1))
	r.watch(id, func(t *activev1.Ticket) bool { return t.GetProgress() == "2%" || finished(t) })
	before := r.heartbeat(id)
	r.eventually("the same progress is heard again", func() bool { return r.heartbeat(id).After(before) })
}

func TestACommandIsKilledWithItsChildren(t *testing.T) {
	t.Parallel()
	for name, limits := range map[string]active.Config{"by the watchdog": stalled.limits(), "by a cancel": {}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// Each of the processes holds this pipe open for as long as it lives.
			lifeline := filepath.Join(t.TempDir(), "lifeline")
			check(t, syscall.Mkfifo(lifeline, 0o600))
			r := newRig(t, Config{FulfillCommand: script(t, fmt.Sprintf(`
				trap '' TERM INT HUP
				exec 3>'%s'
				(sleep 600 & sleep 600) &
				echo spinning >&2
				while :; do :; done`, lifeline))}, limits)
			pipe, err := os.OpenFile(lifeline, os.O_RDONLY|syscall.O_NONBLOCK, 0)
			check(t, err)
			defer pipe.Close()

			id := r.submit(plain(1))
			r.watch(id, func(t *activev1.Ticket) bool { return t.GetProgress() == "spinning" })
			if limits.HeartbeatTimeout == 0 {
				_, err := r.Tickets.CancelTicket(r.ctx, &activev1.CancelTicketRequest{Id: id})
				check(t, err)
			}
			r.watch(id, finished)
			r.eventually("every process is dead", func() bool {
				_ = pipe.SetReadDeadline(time.Now().Add(time.Second))
				_, err := pipe.Read(make([]byte, 1))
				return err == io.EOF
			})
		})
	}
}
