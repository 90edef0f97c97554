package backend

import (
	"compress/gzip"
	"compress/zlib"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"github.com/orderd/orderd/active"
	"github.com/orderd/orderd/internal/text"
)

func compressed[W io.WriteCloser](content string, compressor func(io.Writer) W) string {
	var out strings.Builder
	w := compressor(&out)
	_, _ = io.WriteString(w, content)
	_ = w.Close()
	return out.String()
}

func gzipped(content string) string { return compressed(content, gzip.NewWriter) }

func TestAReplyIsTheTextThatItsHeadersDescribe(t *testing.T) {
	t.Parallel()
	const receipt, latin1 = "colis n° 7", "colis n\xb0 7"
	brotliWriter := func(w io.Writer) *brotli.Writer { return brotli.NewWriter(w) }
	zstdWriter := func(w io.Writer) *zstd.Encoder {
		encoder, err := zstd.NewWriter(w)
		check(t, err)
		return encoder
	}
	coded := func(coding, body string) http.HandlerFunc { return reply(200, body, "Content-Encoding", coding) }
	in := func(charset, body string) http.HandlerFunc {
		return reply(200, body, "Content-Type", "text/plain; charset="+charset)
	}
	const gzipResponse = "HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n"
	const gzipHeader, emptyBlock = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff", "\x00\x00\x00\xff\xff"
	const unreadable = "the webhook answered 200 OK, then broke off: *"
	for name, test := range map[string]struct {
		answer http.HandlerFunc
		want   ending
	}{
		"gzip":              {coded("gzip", gzipped(receipt)), confirmed(receipt)},
		"X-GZip":            {coded("X-GZip", gzipped(receipt)), confirmed(receipt)},
		"deflate":           {coded("deflate", compressed(receipt, zlib.NewWriter)), confirmed(receipt)},
		"br":                {coded("br", compressed(receipt, brotliWriter)), confirmed(receipt)},
		"zstd":              {coded("zstd", compressed(receipt, zstdWriter)), confirmed(receipt)},
		"two codings":       {coded("deflate, gzip", gzipped(compressed(receipt, zlib.NewWriter))), confirmed(receipt)},
		"no real coding":    {coded("UTF-8", receipt), confirmed(receipt)},
		"gzip of no body":   {coded("gzip", ""), confirmed("")},
		"a gzipped refusal": {refuse(422, gzipped("sold out"), "Content-Encoding", "gzip"), rejected("sold out")},

		"ISO-8859-1":         {in("ISO-8859-1", latin1), confirmed(receipt)},
		"Shift_JIS":          {in(`"shift_jis"`, "\x89\xd7\x95\xa8"), confirmed("荷物")},
		"big-endian UTF-16":  {in("utf-16", "\xfe\xff\x00o\x00k"), confirmed("ok")},
		"an unknown charset": {in("utf8mb4", receipt), confirmed(receipt)},
		"gzip and a charset": {
			reply(200, gzipped(latin1), "Content-Encoding", "gzip", "Content-Type", "text/plain;charset=latin1"), confirmed(receipt),
		},

		"a bomb":                  {coded("gzip", gzipped(strings.Repeat("x", 8<<20))), confirmed(cut("x", text.MaxReply))},
		"a charset that grows":    {in("windows-1252", strings.Repeat("\x80", text.MaxReply)), confirmed(cut("€", text.MaxReply))},
		"endless empty blocks":    {raw(gzipResponse+gzipHeader, repeat(strings.Repeat(emptyBlock, 4096), 0)), retried(unreadable)},
		"three codings":           {coded("gzip,gzip,gzip", gzipped(gzipped(gzipped(receipt)))), retried(unreadable)},
		"half of a gzip":          {coded("gzip", gzipped(receipt)[:15]), retried(unreadable)},
		"not gzip at all":         {coded("gzip", "this is plain text"), retried("the webhook answered 200 OK, then broke off: gzip: invalid header")},
		"a zstd window of 256 MB": {coded("zstd", "\x28\xb5\x2f\xfd\x00\x90\x09\x00\x00x"), retried(unreadable)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			newRig(t, Config{FulfillURL: serve(t, test.answer)}, active.Config{}).expect(plain(1), test.want)
		})
	}
}

func TestCompressedBytesAreHeartbeatsBeforeTheyYieldText(t *testing.T) {
	t.Parallel()
	next := make(chan byte)
	url, deliveries := record(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		for b := range next {
			_, _ = w.Write([]byte{b})
			w.(http.Flusher).Flush()
		}
	})
	r := newRig(t, Config{FulfillURL: url}, active.Config{})
	id := r.submit(plain(1))
	<-deliveries
	func() {
		defer close(next)
		for _, b := range []byte(gzipped("ok")) {
			before := r.heartbeat(id)
			next <- b
			r.eventually("a byte is heard", func() bool { return r.heartbeat(id).After(before) })
		}
	}()
	r.expect(plain(1), confirmed("ok"))
}
