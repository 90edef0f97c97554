package active

import (
	"crypto/rand"
	"fmt"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
)

const (
	returnsEmpty  = `output_type: ".google.protobuf.Empty"`
	returnsTicket = `output_type: ".active.v1.Ticket"`
)

func TestIllegalActiveMethodFailsStartUp(t *testing.T) {
	for _, test := range []struct{ signature, option, complaint string }{
		{returnsEmpty + ` client_streaming: true`, ``, "it streams"},
		{returnsEmpty + ` server_streaming: true`, ``, "it streams"},
		{`output_type: "Request"`, ``, "must return active.v1.Ticket or google.protobuf.Empty"},
		{returnsEmpty, `key: "missing"`, `key "missing" is no field`},
		{returnsEmpty, `key: "ratio"`, `key "ratio" must be one string or integer`},
		{returnsEmpty, `key: "names"`, `key "names" must be one string or integer`},
		{returnsEmpty, `key: "numbers"`, `key "numbers" must be one string or integer`},
		{returnsEmpty, `key: "nested"`, `key "nested" must be one string or integer`},
		{returnsEmpty, `key: "state"`, `key "state" must be one string or integer`},
		{returnsEmpty, `group: "missing"`, `group "missing" is no field`},
		{returnsEmpty, `group: "number"`, `group "number" must be one string`},
		{returnsEmpty, `group: "names"`, `group "names" must be one string`},
		{returnsEmpty, `once: true`, "needs a key"},
		{returnsTicket, ``, "must name its result"},
		{returnsTicket, `result: "no.Such"`, `result "no.Such" is no message`},
		{returnsEmpty, `result: "active.v1.State"`, `result "active.v1.State" is no message`},
		{returnsEmpty, `timeout {}`, "must be positive"},
		{returnsEmpty, `heartbeat_timeout {seconds: -1}`, "must be positive"},
		{returnsEmpty, `max_attempts: -1`, "must not be negative"},
	} {
		t.Run(test.complaint, func(t *testing.T) {
			runtime, desc := openRuntime(t), declareService(t, test.signature, test.option)
			runtime.RegisterService(desc, nil)
			server := grpc.NewServer()
			wantRefusal(t, runtime.Mount(server), "illegal active method "+desc.ServiceName+".Do: ", test.complaint)
			wantEqual(t, "services mounted", len(server.GetServiceInfo()), 0)
			wantRefusal(t, runtime.Run(t.Context()), test.complaint)
		})
	}
}

func TestLegalActiveMethodsMount(t *testing.T) {
	runtime := openRuntime(t)
	for _, option := range []string{``, `key: "name" group: "name" once: true`, `key: "number"`, `result: "active.v1.Pool" timeout {nanos: 1}`} {
		runtime.RegisterService(declareService(t, returnsEmpty, option), nil)
	}
	if err := runtime.Mount(grpc.NewServer()); err != nil {
		t.Fatal(err)
	}
}

func TestServiceWithoutADescriptorFailsStartUp(t *testing.T) {
	runtime := openRuntime(t)
	runtime.RegisterService(&grpc.ServiceDesc{ServiceName: "no.Such"}, nil)
	wantRefusal(t, runtime.Mount(grpc.NewServer()), "no.Such has no descriptor")
}

func TestRegisteringLeavesTheGeneratedServiceAlone(t *testing.T) {
	before := fmt.Sprint(jobsv1.JobService_ServiceDesc.Methods)
	jobsv1.RegisterJobServiceServer(openRuntime(t), &servant{})
	wantEqual(t, "handlers", fmt.Sprint(jobsv1.JobService_ServiceDesc.Methods), before)
}

// openRuntime returns a runtime that does not run.
func openRuntime(t *testing.T) *Runtime {
	t.Helper()
	runtime, err := Open(t.Context(), Config{Store: sqliteFile(t)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { runtime.Close() })
	return runtime
}

// declareService adds to the program a service with one active method, Do.
func declareService(t *testing.T, signature, option string) *grpc.ServiceDesc {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	name := "test" + rand.Text()
	var declared descriptorpb.FileDescriptorProto
	check(prototext.Unmarshal(fmt.Appendf(nil, `
		name: "%[1]s.proto" package: "%[1]s" syntax: "proto3"
		dependency: ["active/v1/ticket.proto", "google/protobuf/empty.proto"]
		message_type {
			name: "Request"
			field {number: 1 name: "name"    type: TYPE_STRING}
			field {number: 2 name: "number"  type: TYPE_FIXED32}
			field {number: 3 name: "ratio"   type: TYPE_DOUBLE}
			field {number: 4 name: "names"   type: TYPE_STRING label: LABEL_REPEATED}
			field {number: 5 name: "numbers" type: TYPE_INT64 label: LABEL_REPEATED}
			field {number: 6 name: "nested"  type: TYPE_MESSAGE type_name: "Request"}
			field {number: 7 name: "state"   type: TYPE_ENUM type_name: ".active.v1.State"}
		}
		service {
			name: "Service"
			method {name: "Do" input_type: "Request" %s options {[active.v1.method] {%s}}}
		}`, name, signature, option), &declared))
	file, err := protodesc.NewFile(&declared, protoregistry.GlobalFiles)
	check(err)
	check(protoregistry.GlobalFiles.RegisterFile(file))
	check(protoregistry.GlobalTypes.RegisterMessage(dynamicpb.NewMessageType(file.Messages().Get(0))))
	return &grpc.ServiceDesc{ServiceName: name + ".Service", Methods: []grpc.MethodDesc{{MethodName: "Do"}}}
}
