package gateway

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/orderd/orderd/internal/orderspec"
)

const (
	jsonType   = "application/json"
	streamType = "application/x-ndjson"
	// maxDepth bounds the decoder's stack. It is well above what a payload may have.
	maxDepth = 80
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
}

func (*body) Read([]byte) (int, error) { return 0, io.EOF }
func (*body) Close() error             { return nil }

// Decode takes no body at all for an empty object.
func (b *body) Decode(into any) error {
	json, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), b.json)
	b.json = nil // The budget stops counting it before the request ends.
	if err != nil || len(bytes.TrimSpace(json)) == 0 {
		return err
	}
	request := into.(proto.Message)
	if err := (protojson.UnmarshalOptions{RecursionLimit: maxDepth}).Unmarshal(json, request); err != nil {
		return fmt.Errorf("the body is not a valid %s: %w", request.ProtoReflect().Descriptor().Name(), err)
	}
	// The generated handler is about to overwrite these fields.
	for field, inPath := range b.path {
		if inBody := stringAt(request, field); inBody != "" && orderspec.KeyOfNumber(inBody) != orderspec.KeyOfNumber(inPath) {
			return fmt.Errorf("%s is %q in the path and %q in the body", field, inPath, inBody)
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
