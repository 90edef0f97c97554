package backend

import (
	"context"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"go.opentelemetry.io/otel/propagation"

	"github.com/orderd/orderd/active"
)

// withheld matches the variables that are the server's alone. Its settings, orderctl's
// token and the exporters' headers hold secrets, and its own trace is not the attempt's.
var withheld = regexp.MustCompile(`(?i)^(ORDERD_|ORDERCTL_TOKEN|OTEL_[^=]*_HEADERS=|TRACEPARENT=|TRACESTATE=)`)

// inheritedEnvironment returns the part of the server's environment that commands get.
func inheritedEnvironment(store string) []string {
	variables := slices.DeleteFunc(os.Environ(), withheld.MatchString)
	// A PGPASSWORD that does not open the store is there for the command's own database.
	if postgres, err := pgconn.ParseConfig(store); err == nil {
		variables = slices.DeleteFunc(variables, func(variable string) bool { return variable == "PGPASSWORD="+postgres.Password })
	}
	return variables
}

// attemptEnvironment adds the variables that describe the attempt.
func attemptEnvironment(ctx context.Context, inherited []string) []string {
	attempt := active.Current(ctx)
	variables := append(slices.Clip(inherited),
		"ORDERD_WORK_ID="+attempt.WorkID,
		"ORDERD_TICKET_ID="+attempt.TicketID,
		"ORDERD_ATTEMPT="+strconv.Itoa(attempt.Number))
	trace := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, trace)
	for name, value := range trace {
		variables = append(variables, strings.ToUpper(name)+"="+value)
	}
	return variables
}
