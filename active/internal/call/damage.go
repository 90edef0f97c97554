package call

import (
	"google.golang.org/grpc/codes"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// Damaged reports whether a once call has lost its detail, and with it its steps, its work id and its
// expiry time. It could then be done twice, or succeed with steps left out, so it fails instead of running.
// Any other call can go on without its detail.
func (c *Call) Damaged() bool { return c.Once && c.damaged }

func (c *Call) failedAsDamaged(now Time) *Call {
	failure := &activev1.Failure{Code: int32(codes.DataLoss), Message: "its stored history is damaged: ask its backends what was done, and settle it by hand"}
	return c.Answered(End{Outcome: activev1.Outcome_OUTCOME_ERROR, Next: Exhausted, Failure: failure}, now)
}

// effectsUnknown reports whether the call may have had effects of which it has no record.
func (c *Call) effectsUnknown() bool { return c.Damaged() && c.Attempts > 0 }

func refuseDamaged() (*Call, error) {
	return refuse("DAMAGED", "", "has lost the record of what was done for it, so it can only be completed by hand")
}
