package active

import (
	"crypto/sha256"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/internal/fault"
)

// maxName bounds a key or a group, which must fit an index entry.
const maxName = 1024

// callFor returns the new call that a request makes.
func (m *method) callFor(request proto.Message) (c *call.Call, err error) {
	c = &call.Call{Method: m.name, Keyed: m.key != nil, Once: m.option.GetOnce()}
	if c.Key, err = nameIn(request, m.keyIn(request)); err != nil {
		return nil, err
	}
	if c.Group, err = nameIn(request, m.group); err != nil {
		return nil, err
	}
	if c.Start, c.Expire, err = m.windowOf(request); err != nil {
		return nil, err
	}
	if c.Request, err = proto.Marshal(request); err != nil {
		return nil, fault.New(codes.InvalidArgument, "INVALID_FIELD", "the request cannot be stored: %v", err)
	}
	return c, nil
}

// decode returns a stored request, or nil if this build cannot read it.
func (m *method) decode(stored []byte) proto.Message {
	request := m.request.New().Interface()
	if proto.Unmarshal(stored, request) != nil {
		return nil
	}
	return request
}

// keyIn returns the field that names the request's object.
func (m *method) keyIn(request proto.Message) protoreflect.FieldDescriptor {
	if m.alternateKey != nil && !request.ProtoReflect().Has(m.key) {
		return m.alternateKey
	}
	return m.key
}

func nameIn(request proto.Message, field protoreflect.FieldDescriptor) (string, error) {
	if field == nil {
		return "", nil
	}
	name := request.ProtoReflect().Get(field).String()
	return name, checkName(string(field.Name()), name)
}

func checkName(field, name string) error {
	if len(name) > maxName || strings.ContainsRune(name, 0) || strings.ToValidUTF8(name, "") != name {
		return fault.Field(field, "must be text of at most %d bytes, without NUL", maxName)
	}
	return nil
}

// windowOf returns a request's start and expiry times, rounded inwards to the store's microseconds.
func (m *method) windowOf(request proto.Message) (start, expire call.Time, err error) {
	if start, err = timeIn(request, m.start, time.Microsecond-1); err != nil {
		return 0, 0, err
	}
	switch expire, err = timeIn(request, m.expire, 0); {
	case err != nil:
		return 0, 0, err
	case expire == 0 && m.expire != nil && request.ProtoReflect().Has(m.expire):
		// This is a program's zero time far more often than a wish to have the call cancelled.
		return 0, 0, fault.Field(string(m.expire.Name()), "must be after 1970; leave it unset for none")
	case expire != 0 && expire <= start:
		return 0, 0, fault.Field(string(m.expire.Name()), "must be after %s", m.start.Name())
	}
	return start, expire, nil
}

func timeIn(request proto.Message, field protoreflect.FieldDescriptor, rounding time.Duration) (call.Time, error) {
	if field == nil || !request.ProtoReflect().Has(field) {
		return 0, nil
	}
	stamp, _ := request.ProtoReflect().Get(field).Message().Interface().(*timestamppb.Timestamp)
	if !stamp.IsValid() {
		return 0, fault.Field(string(field.Name()), "is not a valid time")
	}
	return call.At(stamp.AsTime().Add(rounding)), nil
}

// difference names a field in which two requests for one object differ, or is
// empty if they do not. They may spell their key differently.
func (m *method) difference(stored, request proto.Message) string {
	if stored == nil {
		return "its encoding, since the stored one cannot be read"
	}
	a, b := stored.ProtoReflect(), request.ProtoReflect()
	fields := b.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if field != m.key && field != m.alternateKey && (a.Has(field) != b.Has(field) || !a.Get(field).Equal(b.Get(field))) {
			return string(field.Name())
		}
	}
	if string(a.GetUnknown()) != string(b.GetUnknown()) {
		return "fields that this server does not know"
	}
	return ""
}

// withKeyOf returns a copy of request that spells its key as other does, if that is not nil.
func (m *method) withKeyOf(other, request proto.Message) proto.Message {
	request = proto.Clone(request)
	for _, field := range []protoreflect.FieldDescriptor{m.key, m.alternateKey} {
		if field == nil || other == nil {
			continue
		}
		if request.ProtoReflect().Clear(field); other.ProtoReflect().Has(field) {
			request.ProtoReflect().Set(field, other.ProtoReflect().Get(field))
		}
	}
	return request
}

// digest is the same for requests between which difference finds none.
func (m *method) digest(request proto.Message) []byte {
	if request == nil {
		return nil
	}
	// The request has been encoded before, so this cannot fail.
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(m.withKeyOf(m.request.New().Interface(), request))
	sum := sha256.Sum256(encoded)
	return sum[:]
}
