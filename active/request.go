package active

import (
	"crypto/sha256"
	"strings"

	"golang.org/x/text/unicode/norm"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/window"
)

// maxName bounds a key or a group, which must fit an index entry.
const maxName = 1024

// callFor returns the new call that a request makes.
func (m *method) callFor(request proto.Message) (c *call.Call, err error) {
	c = &call.Call{Method: m.name, Backend: call.DefaultBackend, Keyed: m.key != nil, Once: m.option.GetOnce()}
	if c.Key, err = nameIn(request, m.keyIn(request)); err != nil {
		return nil, err
	}
	if c.Group, err = nameIn(request, m.group); err != nil {
		return nil, err
	}
	if m.person != nil {
		c.Person = foldCase(request.ProtoReflect().Get(m.person).String())
		if err := checkName(string(m.person.Name()), c.Person); err != nil {
			return nil, err
		}
	}
	if c.Start, c.Expire, err = m.windowOf(request); err != nil {
		return nil, err
	}
	if m.priority != nil {
		if priority := request.ProtoReflect().Get(m.priority).Enum(); priority == 1 || priority == 2 {
			c.Priority = call.Priority(priority)
		}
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

// foldCase returns the form in which a person is stored and looked up. It joins the two encodings of
// an accent and, by way of upper case, letters that have two lower-case forms, such as σ and ς. It keeps
// ß apart from ss, since those may be two people, and one must not be erased for the other.
func foldCase(person string) string { return strings.ToLower(strings.ToUpper(norm.NFC.String(person))) }

func checkName(field, name string) error {
	if len(name) > maxName || strings.ContainsRune(name, 0) || strings.ToValidUTF8(name, "") != name {
		return fault.Field(field, "must be text of at most %d bytes, without NUL", maxName)
	}
	return nil
}

// windowOf returns a request's start and expiry times, which are zero if it has none.
func (m *method) windowOf(request proto.Message) (start, expire call.Time, err error) {
	from, to, err := window.Of(request, m.start, m.expire)
	return call.At(from), call.At(to), err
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

// withoutPriority returns a request as repeats are compared.
func (m *method) withoutPriority(request proto.Message) proto.Message {
	if m.priority != nil && request != nil {
		request = proto.Clone(request)
		request.ProtoReflect().Clear(m.priority)
	}
	return request
}

// digest is the same for a request and its repeats.
func (m *method) digest(request proto.Message) []byte {
	if request == nil {
		return nil
	}
	// The request has been encoded before, so this cannot fail.
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(m.withKeyOf(m.request.New().Interface(), m.withoutPriority(request)))
	sum := sha256.Sum256(encoded)
	return sum[:]
}
