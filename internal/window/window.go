// Package window reads and checks the start and expiry times of a request, for the
// runtime and for clients that want its verdict beforehand.
package window

import (
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/orderd/orderd/internal/fault"
)

// Of returns the times in two fields of a request, rounded inwards to the store's
// microseconds. A time is zero if its field is nil or unset.
func Of(request proto.Message, startField, expireField protoreflect.FieldDescriptor) (start, expire time.Time, err error) {
	if start, err = timeIn(request, startField, time.Microsecond-1); err != nil {
		return start, expire, err
	}
	switch expire, err = timeIn(request, expireField, 0); {
	case err != nil || expireField == nil || !request.ProtoReflect().Has(expireField):
	case expire.UnixMicro() <= 0:
		// This is a program's zero time far more often than a wish to have the call cancelled.
		err = fault.Field(string(expireField.Name()), "must be after 1970; leave it unset for none")
	case !expire.After(start):
		err = fault.Field(string(expireField.Name()), "must be after %s", startField.Name())
	}
	return start, expire, err
}

func timeIn(request proto.Message, field protoreflect.FieldDescriptor, rounding time.Duration) (time.Time, error) {
	if field == nil || !request.ProtoReflect().Has(field) {
		return time.Time{}, nil
	}
	stamp, _ := request.ProtoReflect().Get(field).Message().Interface().(*timestamppb.Timestamp)
	if !stamp.IsValid() {
		return time.Time{}, fault.Field(string(field.Name()), "is not a valid time")
	}
	return stamp.AsTime().Add(rounding).Truncate(time.Microsecond), nil
}
