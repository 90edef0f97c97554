package ordermask

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// A Difference holds the paths at which two versions of an order differ.
type Difference struct {
	Changed []string
	Emptied []string // Those of Changed at which the later version has nothing.
	set     []string // The rest of Changed.
}

// Compare returns the difference between two versions of an order.
func Compare(before, after *ordersv1.OrderRequest) (d Difference) {
	was, is := before.ProtoReflect(), after.ProtoReflect()
	fields := is.Descriptor().Fields()
	for i := range fields.Len() {
		switch field := fields.Get(i); {
		case was.Has(field) == is.Has(field) && was.Get(field).Equal(is.Get(field)):
		case is.Has(field) && field.Name() == "metadata":
			d.compareKeys("metadata", asValues(before.GetMetadata()), asValues(after.GetMetadata()))
		case is.Has(field) && field.Name() == "payload":
			d.compareKeys("payload", before.GetPayload().GetFields(), after.GetPayload().GetFields())
		default:
			d.add(string(field.Name()), !is.Has(field))
		}
	}
	return d
}

func (d *Difference) compareKeys(path string, before, after map[string]*structpb.Value) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		was, is := before[key].GetStructValue(), after[key].GetStructValue()
		switch {
		case proto.Equal(before[key], after[key]):
		case was != nil && is != nil, len(is.GetFields()) > 0:
			d.compareKeys(path+"."+key, was.GetFields(), is.GetFields())
		default:
			d.add(path+"."+key, after[key] == nil)
		}
	}
}

func (d *Difference) add(path string, emptied bool) {
	d.Changed = append(d.Changed, path)
	if emptied {
		d.Emptied = append(d.Emptied, path)
	} else {
		d.set = append(d.set, path)
	}
}

func asValues(metadata map[string]string) map[string]*structpb.Value {
	values := make(map[string]*structpb.Value, len(metadata))
	for key, text := range metadata {
		values[key] = structpb.NewStringValue(text)
	}
	return values
}
