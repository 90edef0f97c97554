package backend

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/orderd/orderd/active"
	"github.com/orderd/orderd/internal/text"
)

// connectTimeout bounds a dial and a handshake. The watchdog cannot: net/http
// lets them outlive the request that started them.
const connectTimeout = 10 * time.Second

func newTransport(workers int) *http.Transport {
	// With HTTP/1.1 each attempt has a connection to itself, so one that has
	// gone dead stalls a single order and is closed when that is aborted.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &http.Transport{
		Protocols:              &protocols,
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout:    connectTimeout,
		MaxIdleConnsPerHost:    workers,
		IdleConnTimeout:        90 * time.Second,
		MaxResponseHeaderBytes: 64 << 10,
		// A compressor on the way would hold back the bytes that are heartbeats.
		DisableCompression: true,
	}
}

// A webhook delivers events by POST. Its URL may hold a password or a token,
// so it uses no [http.Client], which quotes the URL in errors and follows
// redirects.
type webhook struct {
	url       string
	keys      keyring
	transport *http.Transport
}

func newWebhook(address string, keys keyring, transport *http.Transport) (*webhook, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" {
		return nil, errors.New("not a URL like https://shop.example/orders (special characters must be percent-encoded)")
	}
	if port, err := strconv.ParseUint(cmp.Or(parsed.Port(), "80"), 10, 16); err != nil || port == 0 {
		return nil, errors.New("the port is not between 1 and 65535")
	}
	if strings.Contains(parsed.RawQuery, " ") {
		return nil, errors.New("the query has a space: write it as %20")
	}
	return &webhook{url: address, keys: keys, transport: transport}, nil
}

func (w *webhook) deliver(ctx context.Context, event []byte) (string, error) {
	request, err := w.request(ctx, event)
	if err != nil {
		return "", err
	}
	response, err := w.transport.RoundTrip(request)
	if err != nil {
		return "", failure(0, "the webhook did not answer: %v", err)
	}
	defer response.Body.Close()
	active.Heartbeat(ctx, "")

	code := response.StatusCode
	answered := strings.TrimSpace(fmt.Sprintf("the webhook answered %d %s", code, http.StatusText(code)))
	pause := retryAfter(response.Header, time.Now())
	switch code / 100 {
	case 1: // After 101 the body is the bare connection, which ctx no longer aborts.
		return "", failure(pause, "%s", answered)
	case 3:
		return "", failure(pause, "%s%s; redirects are not followed", answered, redirectTarget(response))
	}

	// The byte past the limit tells Clip to mark the cut. The rest is never
	// read, so a body without end costs no more than a long one.
	received, err := io.ReadAll(io.LimitReader(heartbeatReader{ctx, response.Body}, text.MaxReply+1))
	body := string(received)
	switch {
	case err != nil:
		return "", failure(pause, "%s, then broke off: %v", answered, err)
	case code/100 == 2:
		return text.Clip(body, text.MaxReply), nil
	case code == http.StatusPaymentRequired, code == http.StatusUnprocessableEntity:
		return "", rejection(cmp.Or(strings.TrimSpace(body), answered))
	case strings.HasPrefix(response.Header.Get("Content-Type"), "text/html"):
		// An error page makes a poor reason, and often repeats the URL.
		return "", failure(pause, "%s", answered)
	default:
		return "", failure(pause, "%s", explain(answered, withoutQuery(body, request.URL)))
	}
}

// withoutQuery hides our URL's query, which may hold a token, in an error that
// repeats it. Fastify and NestJS do, in the JSON of a 404.
func withoutQuery(body string, ours *url.URL) string {
	if ours.RawQuery == "" {
		return body
	}
	return strings.ReplaceAll(body, "?"+ours.RawQuery, "?…")
}

func (w *webhook) request(ctx context.Context, event []byte) (*http.Request, error) {
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		Got1xxResponse: func(int, textproto.MIMEHeader) error {
			active.Heartbeat(ctx, "")
			return nil
		},
	})
	request, err := http.NewRequestWithContext(traced, http.MethodPost, w.url, bytes.NewReader(event))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "orderd")
	if user := request.URL.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(request.Header))
	return request, w.keys.sign(request.Header, active.Current(ctx).TicketID, event)
}

// redirectTarget says which site a redirect leads to. The rest of its URL often
// repeats ours, with any token in it.
func redirectTarget(response *http.Response) string {
	to, err := response.Location()
	if err != nil {
		return ""
	}
	return " to a page of " + to.Scheme + "://" + to.Host
}

// retryAfter returns the pause that a response asks for, which is not positive
// if it asks for none. The runtime caps it.
func retryAfter(header http.Header, now time.Time) time.Duration {
	value := header.Get("Retry-After")
	if value == "" {
		return 0
	}
	// On overflow ParseUint returns the largest number, which is what was meant.
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	date, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	// The date is by the backend's clock, which need not agree with ours.
	if theirs, err := http.ParseTime(header.Get("Date")); err == nil {
		now = theirs
	}
	return date.Sub(now)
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
