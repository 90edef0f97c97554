package gateway

import (
	"context"
	"net/http"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/orderd/orderd/server/internal/budget"
)

// A response counts what is written to it against the budget, and times each
// write by itself. The server's own write timeout would cut off a call that waits.
//
// It reports no failure to the generated handlers, which would print it past the
// server's log. It ends the call instead, and discards whatever else they write.
type response struct {
	http.ResponseWriter
	control *http.ResponseController
	room    *budget.Exchange
	timeout time.Duration
	endCall context.CancelFunc

	streaming, failed bool
}

func newResponse(w http.ResponseWriter, room *budget.Exchange, timeout time.Duration, endCall context.CancelFunc) *response {
	r := &response{ResponseWriter: w, control: http.NewResponseController(w), room: room, timeout: timeout, endCall: endCall}
	_ = r.control.SetWriteDeadline(time.Time{})
	return r
}

func (r *response) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func (r *response) beginStream() {
	r.Header().Set("Content-Type", streamType)
	r.Header().Set("X-Accel-Buffering", "no") // nginx would hold lines back.
	r.streaming = true
	r.Flush()
}

func (r *response) WriteHeader(code int) {
	if !r.streaming {
		r.ResponseWriter.WriteHeader(code)
	}
}

// Write is given a whole reply, or a whole line of a stream, or that line's end.
func (r *response) Write(p []byte) (int, error) {
	if r.failed {
		return len(p), nil
	}
	if refusal := r.room.Send(p, func() { r.send(p) }); refusal != nil {
		r.refuse(refusal)
	}
	return len(p), nil
}

func (r *response) send(p []byte) {
	r.allowWrite()
	if _, err := r.ResponseWriter.Write(p); err != nil {
		r.fail()
	}
}

// refuse sends an error in place of a reply.
func (r *response) refuse(refusal error) {
	defer r.fail()
	if r.streaming {
		line, _ := codec.Marshal(map[string]proto.Message{"error": status.Convert(refusal).Proto()})
		r.send(append(line, '\n'))
	} else {
		r.allowWrite()
		writeError(r.ResponseWriter, refusal)
	}
}

func (r *response) Flush() {
	r.allowWrite()
	if r.control.Flush() != nil {
		r.fail()
	}
	_ = r.control.SetWriteDeadline(time.Time{})
}

func (r *response) allowWrite() { _ = r.control.SetWriteDeadline(time.Now().Add(r.timeout)) }

func (r *response) fail() {
	r.failed = true
	r.endCall()
}
