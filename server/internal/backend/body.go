package backend

import (
	"bufio"
	"compress/gzip"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/orderd/orderd/active"
	"github.com/orderd/orderd/internal/text"
)

const (
	// maxEncoded bounds what each decoder reads, since a stream can go on for
	// ever without yielding any text.
	maxEncoded = 1 << 20
	// overhang is read beyond what is kept, so that a secret across the cut is seen whole.
	overhang = 4 << 10
	// maxCodings allows for a proxy that compresses what was compressed already.
	maxCodings = 2
	// maxZstdWindow is the most that RFC 9659 lets a response demand.
	maxZstdWindow = 8 << 20
)

// readText returns the start of a response's body in UTF-8, having undone the
// compression and the charset that its headers name. A name that means nothing,
// as in "Content-Encoding: UTF-8", is ignored.
func readText(ctx context.Context, response *http.Response) (string, error) {
	received := bufio.NewReader(heartbeatReader{ctx, response.Body})
	if _, err := received.Peek(1); errors.Is(err, io.EOF) {
		return "", nil // An empty body is empty in every coding.
	} else if err != nil {
		return "", err
	}
	codings := strings.Split(strings.Join(response.Header.Values("Content-Encoding"), ","), ",")
	if len(codings) > maxCodings {
		return "", fmt.Errorf("its Content-Encoding lists more than %d codings", maxCodings)
	}
	var body io.Reader = received
	for _, coding := range slices.Backward(codings) {
		var err error
		if body, err = decompress(io.LimitReader(body, maxEncoded), coding); err != nil {
			return "", err
		}
	}
	_, parameters, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	if charset, err := htmlindex.Get(parameters["charset"]); err == nil {
		body = text.Decoder(charset).Reader(io.LimitReader(body, maxEncoded))
	}
	// The rest is never read, so a body without end costs no more than a long one.
	start, err := io.ReadAll(io.LimitReader(body, text.MaxReply+overhang))
	return string(start), err
}

// decompress returns a reader that needs no closing.
func decompress(body io.Reader, coding string) (io.Reader, error) {
	switch strings.ToLower(strings.TrimSpace(coding)) {
	case "gzip", "x-gzip":
		return gzip.NewReader(body)
	case "deflate":
		return zlib.NewReader(body)
	case "br":
		return brotli.NewReader(body), nil
	case "zstd": // With a concurrency of 1 it starts no goroutines.
		return zstd.NewReader(body, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	default:
		return body, nil
	}
}

// A heartbeatReader counts whatever arrives as a sign of life.
type heartbeatReader struct {
	ctx  context.Context
	body io.Reader
}

func (r heartbeatReader) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	if n > 0 {
		active.Heartbeat(r.ctx, "")
	}
	return n, err
}
