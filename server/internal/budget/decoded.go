package budget

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/orderd/orderd/internal/fault"
)

const (
	// maxMessages is how many messages a request may have inside it, with map
	// entries. One that holds a value takes four bytes, so only a request that is
	// padded with empty ones can reach this.
	maxMessages = MaxRequestBytes / 4
	// maxDepth bounds the decoder's stack. A level of JSON in a Struct is three messages.
	maxDepth = 256
)

// What decoding allocates, with room for slices and maps that grow as they fill.
const (
	perMessage = 96
	perField   = 24 // that a message's type declares, set or not
	perElement = 64 // of a list of strings or numbers
)

// decodedSize estimates, without allocating, how much memory a request will take
// once it is decoded. Two bytes on the wire can become hundreds. Its error names
// the field in which the request has too many messages, or nests them too deeply.
func decodedSize(body []byte, of protoreflect.MessageDescriptor) (int64, error) {
	t := tally{bytes: int64(len(body))}
	switch culprit := t.walk(body, of, 0); {
	case culprit == nil:
		return t.bytes, nil
	case t.messages > maxMessages:
		return 0, fault.Field(string(culprit.Name()), "has too many entries: a whole request may have %d", maxMessages)
	default:
		return 0, fault.Field(string(culprit.Name()), "is nested more than %d messages deep", maxDepth)
	}
}

type tally struct{ bytes, messages int64 }

// walk adds up a message, and returns its field in which a limit was passed, if
// any. It stops at malformed input, which the decoder stops at too, and explains.
func (t *tally) walk(body []byte, of protoreflect.MessageDescriptor, depth int) (culprit protoreflect.FieldDescriptor) {
	fields := of.Fields()
	t.bytes += perMessage + perField*int64(fields.Len())
	for len(body) > 0 {
		number, kind, length := protowire.ConsumeField(body)
		if length < 0 {
			return nil
		}
		var content []byte
		if kind == protowire.BytesType {
			_, _, tagLength := protowire.ConsumeTag(body)
			content, _ = protowire.ConsumeBytes(body[tagLength:])
		}
		body = body[length:]

		switch field := fields.ByNumber(number); {
		case field == nil: // It is kept as the bytes that it is.
		case field.Kind() == protoreflect.MessageKind:
			if t.messages++; t.messages > maxMessages || depth == maxDepth || t.walk(content, field.Message(), depth+1) != nil {
				return field
			}
		case field.IsList():
			t.bytes += perElement
			if field.Kind() != protoreflect.StringKind && field.Kind() != protoreflect.BytesKind {
				t.bytes += perElement * int64(len(content)) // A packed number can be a single byte.
			}
		}
	}
	return nil
}
