package budget

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/orderd/orderd/internal/fault"
)

const (
	// perJSONValue is what a value takes once it is decoded, in the gateway and again in the server.
	perJSONValue = 256
	// replyGrowth is how many times its length a reply may take while it is
	// decoded and turned into JSON. Two bytes can be a whole message.
	replyGrowth = 64
)

// An Exchange is an HTTP request that is translated into a gRPC call, and its
// response. It takes room for both from the totals that gRPC callers use, on the
// account of its own connection. One goroutine calls its methods, in this order.
type Exchange struct {
	claim
	places     []*semaphore.Weighted // those of its port that it has taken
	repeatable bool
}

// NewExchange returns the Exchange of a request that came through [Budget.Listen].
func NewExchange(r *http.Request) *Exchange {
	return &Exchange{claim: claim{ctx: r.Context(), conn: connOf(r)}}
}

// Admit lets only a part of a port's connections make calls at once, and a smaller
// part wait in them. That leaves room for probes, and watches leave room for orders.
func (e *Exchange) Admit(waits bool) error {
	if !e.takePlace(e.conn.port.exchanges) {
		return overloaded("HTTP requests")
	}
	if waits && !e.takePlace(e.conn.port.waitingExchanges) {
		return overloaded("HTTP long polls and streams")
	}
	return nil
}

func (e *Exchange) takePlace(among *semaphore.Weighted) bool {
	taken := among.TryAcquire(1)
	if taken {
		e.places = append(e.places, among)
	}
	return taken
}

// ReadJSON reads a request's body, and takes room for it and for what it will be
// decoded into. The peer has the timeout to send it, once it is its turn.
func (e *Exchange) ReadJSON(w http.ResponseWriter, r *http.Request, timeout time.Duration) ([]byte, error) {
	if r.ContentLength > MaxRequestBytes {
		return nil, errTooLong
	}
	var body bytes.Buffer
	_, err := body.ReadFrom(io.LimitReader(r.Body, smallBytes+1))
	if err == nil && body.Len() > smallBytes {
		room := r.ContentLength
		if room < 0 {
			room = MaxRequestBytes
		}
		if err := e.take(queuedBytes, room); err != nil {
			return nil, err
		}
		defer e.give(queuedBytes)
		// A deadline that passed later on would end the call.
		control := http.NewResponseController(w)
		_ = control.SetReadDeadline(time.Now().Add(timeout))
		body.Grow(int(room) - body.Len() + bytes.MinRead)
		if _, err = body.ReadFrom(r.Body); err == nil {
			_ = control.SetReadDeadline(time.Time{})
		}
	}
	if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
		return nil, errTooLong
	} else if err != nil {
		return nil, fault.New(codes.InvalidArgument, "MALFORMED_REQUEST", "the body did not arrive whole: %v", err)
	}
	if size := decodedJSONSize(body.Bytes()); size > smallInMemory {
		err = e.take(decodedBytes, size)
	}
	return body.Bytes(), err
}

var errTooLong = fault.New(codes.ResourceExhausted, "TOO_LARGE", "the body is longer than %d bytes", MaxRequestBytes)

// decodedJSONSize is [decodedSize] for JSON. Every value but the outermost comes
// after one of three characters. Counting those in strings too errs on the safe side.
func decodedJSONSize(body []byte) int64 {
	size := 3 * int64(len(body)) // as strings in both messages, and on the wire between them
	for _, b := range body {
		if b == '{' || b == '[' || b == ',' {
			size += perJSONValue
		}
	}
	return size
}

// Decode gives back what the request held, and decodes a reply of the named
// method. A large one first waits for the room that it will take on its way to JSON.
func (e *Exchange) Decode(fullMethod string, encoded []byte, reply proto.Message) error {
	e.giveAll()
	e.repeatable = describe(fullMethod).repeatable
	if size := int64(len(encoded)); size > smallBytes {
		if err := e.takeReply(size); err != nil {
			return err
		}
		if err := e.take(decodedBytes, replyGrowth*size); err != nil && e.repeatable {
			return err
		}
	}
	return proto.Unmarshal(encoded, reply)
}

// Send gives back what the exchange held, and holds room for a reply while write runs.
func (e *Exchange) Send(reply []byte, write func()) error {
	e.giveAll()
	defer e.giveAll()
	if len(reply) > 4*smallBytes { // JSON spells out the names of fields.
		if err := e.takeReply(int64(cap(reply))); err != nil {
			return err
		}
	}
	write()
	return nil
}

// takeReply refuses a reply for which there is no room, if that does no harm.
func (e *Exchange) takeReply(size int64) error {
	if err := e.tryTake(replyBytes, size); e.repeatable {
		return err
	}
	return nil
}

// End gives back everything.
func (e *Exchange) End() {
	e.giveAll()
	for _, among := range e.places {
		among.Release(1)
	}
}
