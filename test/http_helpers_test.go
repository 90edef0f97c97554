package test

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/test/internal/harness"
)

// jsonAPI calls the routes under /v1.
type jsonAPI struct {
	t      *testing.T
	ctx    context.Context // ends when the test has taken too long
	base   string
	client *http.Client
	header http.Header
}

func jsonAPIOf(t *testing.T, server *harness.Server) jsonAPI {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	return jsonAPI{t, ctx, "http://" + server.HTTPAddr, &http.Client{Transport: new(http.Transport)}, http.Header{}}
}

func (a jsonAPI) with(name, value string) jsonAPI {
	a.header = a.header.Clone()
	a.header.Set(name, value)
	return a
}

func (a jsonAPI) as(token string) jsonAPI { return a.with("Authorization", "Bearer "+token) }

// open sends a request such as "GET /v1/pool", and leaves the response unread.
func (a jsonAPI) open(route string, body io.Reader) (*http.Response, error) {
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(a.ctx, method, a.base+path, body)
	if err != nil {
		return nil, err
	}
	request.Header, request.Host = a.header.Clone(), a.header.Get("Host")
	if request.Body != nil && request.Body != http.NoBody && a.header["Content-Type"] == nil {
		request.Header.Set("Content-Type", "application/json")
	}
	return a.client.Do(request)
}

type jsonAnswer struct {
	t      *testing.T
	route  string
	status int
	header http.Header
	body   string
}

func (a jsonAPI) try(route string, body io.Reader) (jsonAnswer, error) {
	response, err := a.open(route, body)
	if err != nil {
		return jsonAnswer{}, err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	return jsonAnswer{a.t, route, response.StatusCode, response.Header, string(content)}, err
}

func (a jsonAPI) call(route, body string) jsonAnswer {
	a.t.Helper()
	answer, err := a.try(route, strings.NewReader(body))
	noError(a.t, err)
	return answer
}

// place returns the ticket of a new order.
func (a jsonAPI) place(number string) (ticket string) {
	a.t.Helper()
	return a.call("POST /v1/orders", `{"account": "hello", "orderNumber": "`+number+`"}`).ok().header.Get("Ticket-Id")
}

// stream returns the lines of a stream that the server has accepted.
func (a jsonAPI) stream(path string) *bufio.Scanner {
	a.t.Helper()
	response, err := a.open("GET "+path, nil)
	noError(a.t, err)
	a.t.Cleanup(func() { _ = response.Body.Close() })
	if response.StatusCode != http.StatusOK {
		a.t.Fatalf("%s answered %s", path, response.Status)
	}
	return bufio.NewScanner(response.Body)
}

func (a jsonAnswer) ok() jsonAnswer {
	a.t.Helper()
	if a.status != http.StatusOK {
		a.t.Fatalf("%s answered %d: %s", a.route, a.status, a.body)
	}
	return a
}

// refused fails the test unless the answer is a google.rpc.Status with that
// reason, whose message has those words.
func (a jsonAnswer) refused(httpStatus int, reason, words string) jsonAnswer {
	a.t.Helper()
	var refusal statuspb.Status
	err := protojson.Unmarshal([]byte(a.body), &refusal)
	if err != nil || a.status != httpStatus || a.header.Get("Content-Type") != "application/json" ||
		fault.ReasonOf(status.ErrorProto(&refusal)) != reason || !strings.Contains(refusal.GetMessage(), words) {
		a.t.Errorf("%.100s answered %d: %.500s\nwant %d with %s and %q", a.route, a.status, a.body, httpStatus, reason, words)
	}
	return a
}

func decodeAnswer[M proto.Message](a jsonAnswer, into M) M {
	a.t.Helper()
	noError(a.t, protojson.Unmarshal([]byte(a.ok().body), into))
	return into
}

// wantLine reads a stream up to a line that has those words.
func wantLine(t *testing.T, lines *bufio.Scanner, words string) {
	t.Helper()
	for lines.Scan() {
		if !json.Valid(lines.Bytes()) {
			t.Fatalf("this line is not JSON: %s", lines.Text())
		}
		if strings.Contains(lines.Text(), words) {
			return
		}
	}
	t.Fatalf("the stream ended with %v, and without %s", lines.Err(), words)
}

func wantCleanEnd(t *testing.T, lines *bufio.Scanner) {
	t.Helper()
	if lines.Scan() || lines.Err() != nil {
		t.Fatalf("the stream went on with %q, %v", lines.Text(), lines.Err())
	}
}
