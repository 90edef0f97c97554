// Package ordermask names the parts of an order by the paths of an update mask, such
// as "items", "metadata.gift" and "payload.address.street".
//
// A path begins with a field's name, in snake_case or lowerCamelCase. The keys after
// it are taken as written. All that follows "metadata." is one key, since metadata is flat.
package ordermask

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/structpb"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// All is the path of the whole order.
const All = "*"

// Merge returns a copy of an order that has, at each path, what the source has there.
// Where the source has nothing, neither has the copy.
func Merge(order, source *ordersv1.OrderRequest, paths []string) (*ordersv1.OrderRequest, error) {
	if slices.Contains(paths, All) {
		order = source
	}
	order, source = proto.CloneOf(order), proto.CloneOf(source)
	for _, path := range paths {
		if err := copyPath(order, source, path); err != nil {
			return nil, err
		}
	}
	return order, checkClearing(order, source, paths)
}

// checkClearing refuses to clear one path while a new value at another is ignored, which is how a misspelt key looks.
func checkClearing(merged, source *ordersv1.OrderRequest, paths []string) error {
	cleared := slices.IndexFunc(paths, func(path string) bool {
		only := new(ordersv1.OrderRequest)
		return path != All && copyPath(only, source, path) == nil && proto.Size(only) == 0
	})
	if cleared < 0 {
		return nil
	}
	for _, path := range Compare(merged, source).set {
		if !slices.Contains([]string{"account", "order_id", "order_number"}, path) {
			return fmt.Errorf("%q would be cleared, while the new value at %q is not in the mask", paths[cleared], path)
		}
	}
	return nil
}

func copyPath(order, source *ordersv1.OrderRequest, path string) error {
	to, from := order.ProtoReflect(), source.ProtoReflect()
	fields := to.Descriptor().Fields()
	switch name, key, _ := strings.Cut(path, "."); {
	case name == "metadata" && key != "":
		if value, ok := source.GetMetadata()[key]; ok {
			proto.Merge(order, &ordersv1.OrderRequest{Metadata: map[string]string{key: value}})
		} else {
			delete(order.GetMetadata(), key)
		}
	case name == "payload" && key != "":
		object, last, err := parentOf(source.GetPayload(), path, false)
		if err != nil {
			return err
		}
		return SetInPayload(order, path, object.GetFields()[last])
	case path != All:
		field := cmp.Or(fields.ByName(protoreflect.Name(path)), fields.ByJSONName(path))
		if field == nil {
			return fmt.Errorf("%q is neither a field of an order nor a key in its metadata or payload", path)
		}
		to.Clear(field)
		if from.Has(field) {
			to.Set(field, from.Get(field))
		}
	}
	return nil
}

// SetInPayload sets the value at a path that begins with "payload.". A nil value removes the key.
func SetInPayload(order *ordersv1.OrderRequest, path string, value *structpb.Value) error {
	if order.GetPayload() == nil && value != nil {
		order.Payload = new(structpb.Struct)
	}
	object, last, err := parentOf(order.GetPayload(), path, value != nil)
	switch {
	case err != nil:
		return err
	case value == nil:
		delete(object.GetFields(), last)
	default:
		put(object, last, value)
	}
	return nil
}

// parentOf returns the last key of a path, and the object that holds it. Objects that
// are missing on the way are created if create is set, and otherwise the result is nil.
// Any other value on the way is an error, since making it an object would destroy it.
func parentOf(object *structpb.Struct, path string, create bool) (_ *structpb.Struct, last string, _ error) {
	keys := strings.Split(path, ".")[1:]
	if slices.Contains(keys, "") {
		return nil, "", fmt.Errorf("%q has an empty key", path)
	}
	for _, key := range keys[:len(keys)-1] {
		switch object.GetFields()[key].GetKind().(type) {
		case *structpb.Value_StructValue:
		case nil, *structpb.Value_NullValue:
			if create {
				put(object, key, structpb.NewStructValue(new(structpb.Struct)))
			}
		default:
			return nil, "", fmt.Errorf("%q leads through %q, which is not an object; replace that whole", path, key)
		}
		object = object.GetFields()[key].GetStructValue()
	}
	return object, keys[len(keys)-1], nil
}

func put(object *structpb.Struct, key string, value *structpb.Value) {
	if object.Fields == nil {
		object.Fields = map[string]*structpb.Value{}
	}
	object.Fields[key] = value
}
