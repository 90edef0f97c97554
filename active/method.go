package active

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/durationpb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// method is what the protos say of an active method.
type method struct {
	name          string // as in gRPC: /package.Service/Method
	option        *activev1.Method
	request       protoreflect.MessageType
	returnsTicket bool
	// Each of these is nil if the option names none.
	key, alternateKey, group, start, expire, priority, person protoreflect.FieldDescriptor
}

// Annotator is a servant that names more of its requests' fields than the option of a method does.
type Annotator interface {
	// Annotate gets the full gRPC name of each active method.
	Annotate(method string) Fields
}

// Fields names fields of a method's request. Any may be empty.
type Fields struct {
	// Priority is an enum in which 1 is low and 2 is high. Of a backend's waiting calls, those with a higher
	// priority start first, but each lower one gets a tenth of the starts. A repeat may differ in it.
	Priority string
	// Person is a string that says whom a call is about. Calls can be listed by it, in any letter case.
	Person string
}

func (m *method) annotate(fields Fields) error {
	m.priority = m.request.Descriptor().Fields().ByName(protoreflect.Name(fields.Priority))
	if fields.Priority != "" && (m.priority == nil || m.priority.Enum() == nil || m.priority.IsList()) {
		return fmt.Errorf("its priority %q must be one enum of %s", fields.Priority, m.request.Descriptor().FullName())
	}
	m.person = m.request.Descriptor().Fields().ByName(protoreflect.Name(fields.Person))
	if fields.Person != "" && (m.person == nil || !isString(m.person)) {
		return fmt.Errorf("its person %q must be one string of %s", fields.Person, m.request.Descriptor().FullName())
	}
	return nil
}

// parseMethod returns nil for a method that is not marked as active.
func parseMethod(declared protoreflect.MethodDescriptor) (*method, error) {
	if !proto.HasExtension(declared.Options(), activev1.E_Method) {
		return nil, nil
	}
	option := proto.GetExtension(declared.Options(), activev1.E_Method).(*activev1.Method)
	input, output := declared.Input(), declared.Output().FullName()
	field := func(name string) protoreflect.FieldDescriptor { return input.Fields().ByName(protoreflect.Name(name)) }
	m := &method{
		name:          fmt.Sprintf("/%s/%s", declared.Parent().FullName(), declared.Name()),
		option:        option,
		key:           field(option.GetKey()),
		alternateKey:  field(option.GetAlternateKey()),
		group:         field(option.GetGroup()),
		start:         field(option.GetStartTime()),
		expire:        field(option.GetExpireTime()),
		returnsTicket: output == "active.v1.Ticket",
	}
	_, noResult := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName(option.GetResult()))

	switch {
	case declared.IsStreamingClient() || declared.IsStreamingServer():
		return nil, errors.New("it streams, and must be unary")
	case !m.returnsTicket && output != "google.protobuf.Empty":
		return nil, fmt.Errorf("it returns %s, and must return active.v1.Ticket or google.protobuf.Empty", output)
	case option.GetKey() != "" && m.key == nil:
		return nil, fmt.Errorf("its key %q is no field of %s", option.GetKey(), input.FullName())
	case m.key != nil && !isString(m.key) && !isInteger(m.key):
		return nil, fmt.Errorf("its key %q must be one string or integer", option.GetKey())
	case option.GetGroup() != "" && m.group == nil:
		return nil, fmt.Errorf("its group %q is no field of %s", option.GetGroup(), input.FullName())
	case m.group != nil && !isString(m.group):
		return nil, fmt.Errorf("its group %q must be one string", option.GetGroup())
	case option.GetAlternateKey() != "" && (m.key == nil || m.alternateKey == nil || !isString(m.alternateKey)):
		return nil, fmt.Errorf("its alternate_key %q must be one string of %s, and needs a key", option.GetAlternateKey(), input.FullName())
	case option.GetStartTime() != "" && !isTimestamp(m.start):
		return nil, fmt.Errorf("its start_time %q must be one Timestamp of %s", option.GetStartTime(), input.FullName())
	case option.GetExpireTime() != "" && !isTimestamp(m.expire):
		return nil, fmt.Errorf("its expire_time %q must be one Timestamp of %s", option.GetExpireTime(), input.FullName())
	case option.GetOnce() && m.key == nil:
		return nil, errors.New("it is marked once, and so needs a key")
	case m.returnsTicket && option.GetResult() == "":
		return nil, errors.New("it returns a ticket, and so must name its result")
	case option.GetResult() != "" && noResult != nil:
		return nil, fmt.Errorf("its result %q is no message in this program", option.GetResult())
	case !unsetOrPositive(option.GetTimeout()) || !unsetOrPositive(option.GetHeartbeatTimeout()):
		return nil, errors.New("its timeout and heartbeat_timeout must be positive")
	case option.GetMaxAttempts() < 0:
		return nil, errors.New("its max_attempts must not be negative")
	}
	var err error
	if m.request, err = protoregistry.GlobalTypes.FindMessageByName(input.FullName()); err != nil {
		return nil, fmt.Errorf("its request %s is no message in this program", input.FullName())
	}
	return m, nil
}

func isString(field protoreflect.FieldDescriptor) bool {
	return field.Kind() == protoreflect.StringKind && !field.IsList()
}

func isTimestamp(field protoreflect.FieldDescriptor) bool {
	return field != nil && field.Message() != nil && field.Message().FullName() == "google.protobuf.Timestamp" && !field.IsList()
}

func isInteger(field protoreflect.FieldDescriptor) bool {
	switch field.Default().Interface().(type) { // nil for lists and maps
	case int32, int64, uint32, uint64:
		return true
	default:
		return false
	}
}

func unsetOrPositive(d *durationpb.Duration) bool { return d == nil || d.AsDuration() > 0 }
