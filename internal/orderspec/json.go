package orderspec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/text"
)

const (
	// maxDepth bounds the decoder's stack. It is well above what a payload may have.
	maxDepth = 80
	// maxPathBytes bounds a field's name in an error, since it may hold the caller's keys.
	maxPathBytes = 200
)

// Unmarshal decodes protobuf's JSON, but refuses the numbers that protojson would
// misread, such as a price of 20.00 as 20 cents. For those, and for a value of the wrong
// type, the error is a [fault.Field]. Any other error gives a line and a column.
func Unmarshal(document []byte, message proto.Message) error {
	tokens := scanner{json.NewDecoder(bytes.NewReader(document))}
	tokens.UseNumber()
	first, err := tokens.Token()
	if err == nil {
		err = tokens.message(first, message.ProtoReflect().Descriptor())
	}
	if bad, ok := errors.AsType[*valueError](err); ok && bad.path != "" {
		return fault.Field(text.Clip(strings.TrimPrefix(bad.path, "."), maxPathBytes), "%s", bad.problem)
	}
	return cmp.Or(protojson.UnmarshalOptions{RecursionLimit: maxDepth}.Unmarshal(document, message), err)
}

var position = regexp.MustCompile(`^proto:.(syntax error )?(\(line \d+:\d+\): )?`)

// UnmarshalPart is [Unmarshal] for one order of a file or a batch. Its errors give no
// line and column, which would count from the start of that order.
func UnmarshalPart(part []byte, message proto.Message) error {
	err := Unmarshal(part, message)
	if err == nil || fault.FieldOf(err) != "" {
		return err
	}
	return errors.New(text.Clip(position.ReplaceAllString(err.Error(), ""), text.MaxNote))
}

// Rewrite returns a JSON object in which each member has the value that edit returns
// for it. From a syntax error on, the text stays as it is, for [Unmarshal] to report.
func Rewrite(object []byte, edit func(name string, value []byte) ([]byte, error)) ([]byte, error) {
	members := json.NewDecoder(bytes.NewReader(object))
	if first, _ := members.Token(); first != json.Delim('{') {
		return object, nil
	}
	var rewritten []byte
	copied := 0
	for members.More() {
		var value json.RawMessage
		name, err := members.Token()
		if err != nil || members.Decode(&value) != nil {
			break
		}
		edited, err := edit(name.(string), value)
		if err != nil {
			return nil, err
		}
		end := int(members.InputOffset())
		rewritten = append(append(rewritten, object[copied:end-len(value)]...), edited...)
		copied = end
	}
	return append(rewritten, object[copied:]...), nil
}
