package backend

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/orderd/orderd/active"
	"github.com/orderd/orderd/internal/event"
	"github.com/orderd/orderd/internal/fault"
)

// A webhook delivers events by POST. Its URL may hold a password or a token,
// so it uses no [http.Client], which quotes the URL in errors and follows
// redirects.
type webhook struct {
	url         string
	rules       rules
	keys        Keyring
	connections *connections
	redactor    redactor
}

func newWebhook(address string, rules rules, keys Keyring, over *connections) (*webhook, error) {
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
	redactor, err := newRedactor(parsed)
	if err != nil {
		return nil, err
	}
	return &webhook{url: address, rules: rules, keys: keys, connections: over, redactor: redactor}, nil
}

func (w *webhook) deliver(ctx context.Context, e event.Event) (string, error) {
	body, err := e.Encode()
	if err != nil {
		return "", err
	}
	response, sent, err := w.connections.roundTrip(ctx, func(ctx context.Context, transport http.RoundTripper) (*http.Response, error) {
		request, err := w.request(ctx, webhookID(ctx, e), body)
		if err != nil {
			return nil, err
		}
		return transport.RoundTrip(request)
	})
	if err != nil && !sent {
		return "", w.failed(fault.Unsent, 0, "the webhook could not be reached", err.Error())
	}
	if err != nil {
		return "", w.failed(fault.Unreachable, 0, "the webhook did not answer", err.Error())
	}
	defer response.Body.Close()
	active.Heartbeat(ctx, "")
	return w.interpret(ctx, response)
}

func (w *webhook) close() { w.connections.close() }

// interpret returns the reply that a response holds, or else a rejection or a failure.
func (w *webhook) interpret(ctx context.Context, response *http.Response) (string, error) {
	code := response.StatusCode
	answered := strings.TrimSpace(fmt.Sprintf("the webhook answered %d %s", code, http.StatusText(code)))
	reason, pause := backendFailed, retryAfter(response.Header, time.Now())
	if code == http.StatusTooManyRequests || (code == http.StatusServiceUnavailable && pause > 0) {
		reason = fault.Throttled
	}
	failed := func(did, said string) error { return w.failed(reason, pause, did, said) }
	switch code / 100 {
	case 1: // After 101 the body is the bare connection, which ctx no longer aborts.
		return "", failed(answered, "")
	case 3:
		return "", failed(answered+redirectTarget(response)+"; redirects are not followed", "")
	}
	body, err := readText(ctx, response)
	if err != nil {
		return "", failed(answered+", then broke off", err.Error())
	}

	page := isPage(body)
	switch verdict, doubt := w.rules.judge(code, response.Header, page); {
	case verdict == confirm:
		return w.redactor.reply(body), nil
	case verdict == reject:
		return "", rejection(cmp.Or(strings.TrimSpace(w.redactor.reason(body)), answered))
	case verdict == awaitCallback:
		return "", active.ErrDeferred
	case page, strings.HasPrefix(response.Header.Get("Content-Type"), "text/html"):
		return "", failed(answered+doubt, "") // Markup makes a poor reason.
	default:
		return "", failed(answered+doubt, body)
	}
}

// failed fails the attempt with what the webhook did, and what it or the network said.
func (w *webhook) failed(reason string, pause time.Duration, did, said string) error {
	w.connections.distrust()
	return failure(reason, pause, "%s", explain(did, w.redactor.reason(said)))
}

func (w *webhook) request(ctx context.Context, id string, body []byte) (*http.Request, error) {
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		Got1xxResponse: func(int, textproto.MIMEHeader) error {
			active.Heartbeat(ctx, "")
			return nil
		},
	})
	request, err := http.NewRequestWithContext(traced, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	// Given an Idempotency-Key and a body that it can rewind, net/http would send
	// the request again by itself, once for every dead connection that it has kept.
	request.GetBody = nil
	request.Header.Set("Idempotency-Key", active.Current(ctx).WorkID)
	request.Header.Set("Content-Type", "application/json")
	// A compressor on the way would hold back the bytes that are heartbeats.
	request.Header.Set("Accept-Encoding", "identity")
	request.Header.Set("User-Agent", "orderd")
	if user := request.URL.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(request.Header))
	return request, w.keys.sign(request.Header, id, body)
}

// webhookID is the work id for an order with steps. They share a ticket, so a
// receiver that went by the ticket id would take a later step for a repeat.
func webhookID(ctx context.Context, e event.Event) string {
	attempt := active.Current(ctx)
	if len(e.Order.GetSteps()) > 0 {
		return attempt.WorkID
	}
	return attempt.TicketID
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
