package backend

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/orderd/orderd/internal/text"
)

const page = "<!DOCTYPE html>\n<html><body>Checking your browser</body></html>"

// cut is what remains of a long run of one character.
func cut(character string, limit int) string {
	return strings.Repeat(character, (limit-len(text.CutMark))/len(character)) + text.CutMark
}

// raw writes bytes in place of a response, and leaves the connection to then.
func raw(response string, then func(*net.TCPConn)) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			panic(err)
		}
		defer conn.Close()
		fmt.Fprint(conn, response)
		then(conn.(*net.TCPConn))
	}
}

func hangUp(*net.TCPConn)     {}
func reset(conn *net.TCPConn) { _ = conn.SetLinger(0) }
func stay(conn *net.TCPConn)  { _, _ = io.Copy(io.Discard, conn) }

// repeat sends chunk after each pause, until the other side hangs up.
func repeat(chunk string, pause time.Duration) func(*net.TCPConn) {
	return func(conn *net.TCPConn) {
		for ; ; time.Sleep(pause) {
			if _, err := io.WriteString(conn, chunk); err != nil {
				return
			}
		}
	}
}

func TestWhateverAWebhookDoesItsOrderEndsReadably(t *testing.T) {
	t.Parallel()
	const ok = "HTTP/1.1 200 OK\r\n"
	flood := repeat(strings.Repeat("x", 32<<10), 0)
	testWebhooks(t, map[string]webhookCase{
		"201":                {reply(201, " parcel 7\n"), confirmed(" parcel 7\n")},
		"204":                {reply(204, ""), confirmed("")},
		"402":                {refuse(402, "card declined\n"), rejected("card declined")},
		"422":                {refuse(422, "100% sold out"), rejected("100% sold out")},
		"422 without a body": {refuse(422, ""), rejected("the webhook answered 422 Unprocessable Entity")},
		"400":                {reply(400, "bad signature"), retried("the webhook answered 400 Bad Request: bad signature")},
		"401":                {reply(401, ""), retried("the webhook answered 401 Unauthorized")},
		"409":                {reply(409, ""), retried("the webhook answered 409 Conflict")},
		"410":                {reply(410, ""), retried("the webhook answered 410 Gone")},
		"599":                {reply(599, "100%d\n"), retried("the webhook answered 599: 100%d")},
		"an error page":      {reply(502, "<html>oops</html>"), retried("the webhook answered 502 Bad Gateway")},

		"a bot filter's 202":           {reply(202, page), retried("the webhook answered 202 Accepted with an HTML page*")},
		"a page with 201, as JSON":     {reply(201, page, "Content-Type", "application/json"), retried("the webhook answered 201 Created with an HTML page*")},
		"a page with 200":              {reply(200, page), retried("the webhook answered 200 OK with an HTML page*")},
		"a page with 402":              {reply(402, page), retried("the webhook answered 402 Payment Required with an HTML page*")},
		"a page with 422":              {reply(422, page), retried("the webhook answered 422 Unprocessable Entity with an HTML page*")},
		"a page with 500, as text":     {reply(500, page, "Content-Type", "text/plain"), retried("the webhook answered 500 Internal Server Error")},
		"a compressed page":            {reply(202, gzipped(page), "Content-Encoding", "gzip"), retried("the webhook answered 202 Accepted with an HTML page*")},
		"a receipt labelled as HTML":   {reply(200, "<b>parcel 7</b>", "Content-Type", "text/html"), confirmed("<b>parcel 7</b>")},
		"a rejection labelled as HTML": {refuse(422, "sold out", "Content-Type", "text/html"), rejected("sold out")},

		"101 and then silence": {
			raw("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n", stay),
			retried("the webhook answered 101 Switching Protocols"),
		},

		"a hang-up":                     {raw("", hangUp), retried("the webhook did not answer: *")},
		"not HTTP":                      {raw("\xff\x00SSH-2.0\r\n", hangUp), retried("the webhook did not answer: *")},
		"a reset halfway through a 200": {raw(ok+"Content-Length: 9\r\n\r\npar", reset), retried("the webhook *")},
		"a 200 that lacks its last chunk": {
			raw(ok+"Transfer-Encoding: chunked\r\n\r\n3\r\npar\r\n", hangUp),
			retried("the webhook answered 200 OK, then broke off: unexpected EOF"),
		},

		"an endless body":      {raw(ok+"\r\n", flood), confirmed(cut("x", text.MaxReply))},
		"a 100 MB body":        {raw(ok+"Content-Length: 100000000\r\n\r\n", flood), confirmed(cut("x", text.MaxReply))},
		"an endless rejection": {raw("HTTP/1.1 422 No\r\nOrderd-Verdict: rejected\r\n\r\n", flood), rejected(cut("x", text.MaxNote))},
		"an endless header":    {raw(ok+"Cookie: ", flood), retried("the webhook did not answer: *")},
		"a body at the limit":  {reply(200, strings.Repeat("x", text.MaxReply)), confirmed(strings.Repeat("x", text.MaxReply))},

		"NUL and invalid UTF-8":             {reply(200, "a\x00b\xffc"), confirmed("a\uFFFDb\uFFFDc")},
		"NUL and invalid UTF-8 in a reason": {refuse(422, "a\x00b\xffc"), rejected("a\uFFFDb\uFFFDc")},
		"a cut through a character":         {reply(200, strings.Repeat("€", text.MaxReply)), confirmed(cut("€", text.MaxReply))},
		"a cut through a reason's character": {
			refuse(422, strings.Repeat("😀", text.MaxNote)), rejected(cut("😀", text.MaxNote)),
		},

		// Following either would get "fine", and confirm an order that nobody saw.
		"a redirect to a login page": {reply(302, "", "Location", "/login"), retried("the webhook answered 302 Found*")},
		"a 307":                      {reply(307, "", "Location", "/login"), retried("the webhook answered 307 Temporary Redirect*")},
	})
}

type webhookCase struct {
	answer http.HandlerFunc
	want   ending
}

// testWebhooks gives each answer to one order, between orders that succeed.
func testWebhooks(t *testing.T, cases map[string]webhookCase) {
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			released := make(chan struct{})
			url := serve(t, func(w http.ResponseWriter, r *http.Request) {
				if body, _ := io.ReadAll(r.Body); r.URL.Path == "/login" || !bytes.Contains(body, []byte("victim")) {
					fmt.Fprint(w, "fine")
					return
				}
				defer close(released)
				test.answer(w, r)
			})
			r := newRig(t, Config{FulfillURL: url}, test.want.limits())
			r.expectContained(test.want)
			select {
			case <-released:
			case <-r.ctx.Done():
				t.Error("the request was never aborted")
			}
		})
	}
}
