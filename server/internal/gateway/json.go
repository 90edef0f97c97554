package gateway

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"golang.org/x/text/encoding"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/orderspec"
	"github.com/orderd/orderd/internal/text"
)

const (
	jsonType   = "application/json"
	streamType = "application/x-ndjson"
)

// codec writes out zeros and empty lists, which a caller without the protos could not fill in.
var codec = jsonCodec{&runtime.JSONPb{MarshalOptions: protojson.MarshalOptions{EmitDefaultValues: true}}}

type jsonCodec struct{ runtime.Marshaler }

// NewDecoder is given the body that [gateway.admit] has put in the request.
func (jsonCodec) NewDecoder(r io.Reader) runtime.Decoder { return r.(*body) }

// A body has been read already. It poses as an empty one, and decodes itself.
type body struct {
	json []byte
	path map[string]string

	// refusal is the error of Decode, of which the generated handler keeps only the text.
	refusal error
	unread  unreadOrders
}

func (*body) Read([]byte) (int, error) { return 0, io.EOF }
func (*body) Close() error             { return nil }

// Decode takes no body at all for an empty object.
func (b *body) Decode(into any) error {
	request := into.(proto.Message)
	document, err := text.Decoder(encoding.Nop).Bytes(b.json)
	b.json = nil // The budget stops counting it before the request ends.
	if err == nil && len(bytes.TrimSpace(document)) > 0 {
		err = b.unmarshal(document, request)
	}
	if err != nil {
		b.refusal = invalid("the body", request, err)
	} else {
		b.refusal = b.checkPath(request)
	}
	return b.refusal
}

func (b *body) unmarshal(document []byte, request proto.Message) (err error) {
	if batch, ok := request.(*ordersv1.OrderBatchRequest); ok {
		b.unread, err = unmarshalBatch(document, batch)
		return err
	}
	if mask := request.ProtoReflect().Descriptor().Fields().ByName("update_mask"); mask != nil {
		return unmarshalMasked(document, request, mask)
	}
	return orderspec.Unmarshal(document, request)
}

// invalid returns the refusal of JSON that could not be decoded into a message.
func invalid(what string, message proto.Message, err error) error {
	if fault.FieldOf(err) != "" {
		return err
	}
	return malformed("%s is not a valid %s: %v", what, message.ProtoReflect().Descriptor().Name(), err)
}

// unmarshalApart decodes a request but for one field, whose JSON it decodes into
// a T. If it is no T, the field is left to be decoded, or refused, with the rest.
func unmarshalApart[T any](document []byte, request proto.Message, field protoreflect.FieldDescriptor) (apart T, _ error) {
	rest, _ := orderspec.Rewrite(document, func(name string, value []byte) ([]byte, error) {
		if (name == field.JSONName() || name == field.TextName()) && json.Unmarshal(value, &apart) == nil {
			return []byte("null"), nil
		}
		return value, nil
	})
	return apart, orderspec.Unmarshal(rest, request)
}

// unmarshalMasked keeps the paths of a mask as they are written, since they may hold the caller's
// keys. protojson would refuse metadata.gift_wrap, and turn payload.zipCode into payload.zip_code.
func unmarshalMasked(document []byte, request proto.Message, field protoreflect.FieldDescriptor) error {
	paths, err := unmarshalApart[string](document, request, field)
	if err != nil || paths == "" {
		return err
	}
	mask := new(fieldmaskpb.FieldMask)
	for path := range strings.SplitSeq(paths, ",") {
		mask.Paths = append(mask.Paths, strings.TrimLeft(path, " "))
	}
	request.ProtoReflect().Set(field, protoreflect.ValueOfMessage(mask.ProtoReflect()))
	return nil
}

// checkPath refuses a body that disagrees with the path, which the generated handler is about to write over it.
func (b *body) checkPath(request proto.Message) error {
	for field, inPath := range b.path {
		if inBody := stringAt(request, field); inBody != "" && orderspec.KeyOfNumber(inBody) != orderspec.KeyOfNumber(inPath) {
			return malformed("%s is %q in the path and %q in the body", field, inPath, inBody)
		}
	}
	return nil
}

// stringAt returns the value of a field that is named like "order.order_number".
func stringAt(message proto.Message, fieldPath string) string {
	value := protoreflect.ValueOfMessage(message.ProtoReflect())
	for name := range strings.SplitSeq(fieldPath, ".") {
		value = value.Message().Get(value.Message().Descriptor().Fields().ByTextName(name))
	}
	return value.String()
}
