//go:build integration

package backend

import (
	"testing"
	"time"
)

func TestTheWatchdogEndsAnAnswerThatNeverDoes(t *testing.T) {
	t.Parallel()
	const ok, drip = "HTTP/1.1 200 OK\r\n", 20 * time.Millisecond
	testWebhooks(t, map[string]webhookCase{
		"no answer":                     {raw("", stay), stalled},
		"silence halfway through a 200": {raw(ok+"Content-Length: 9\r\n\r\npar", stay), stalled},
		"a trickle for ever":            {raw(ok+"\r\n", repeat(".", drip)), timedOut},
		"102 for ever":                  {raw("", repeat("HTTP/1.1 102 Processing\r\n\r\n", drip)), timedOut},
	})
}
