package gateway

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/grpc-ecosystem/grpc-gateway/v2/utilities"
	"google.golang.org/protobuf/proto"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// filters holds the requests of the routes whose query takes an enum or a time.
var filters = map[string]proto.Message{
	"/v1/orders":  &ordersv1.ListOrdersRequest{},
	"/v1/tickets": &activev1.ListTicketsRequest{},
}

// explainQuery says what a parameter with a bad enum or time takes, or returns "".
// A generated handler's own complaint about those is written for Go programmers.
func explainQuery(address *url.URL) string {
	request, ok := filters[address.Path]
	if !ok {
		return ""
	}
	query, fields := address.Query(), request.ProtoReflect().Descriptor().Fields()
	for _, name := range slices.Sorted(maps.Keys(query)) {
		field := cmp.Or(fields.ByJSONName(name), fields.ByTextName(name))
		first := url.Values{name: query[name][:1]}
		if field == nil || runtime.PopulateQueryParameters(proto.Clone(request), first, &utilities.DoubleArray{}) == nil {
			continue
		}
		if enum := field.Enum(); enum != nil {
			var names []string
			for i := 1; i < enum.Values().Len(); i++ { // The first value stands for no filter.
				names = append(names, string(enum.Values().Get(i).Name()))
			}
			return name + " must be one of " + strings.Join(names, ", ")
		}
		if message := field.Message(); message != nil && message.FullName() == "google.protobuf.Timestamp" {
			return name + " must be an RFC 3339 time, such as 2026-12-01T00:00:00Z, with any + written as %2B"
		}
	}
	return ""
}
