package orderspec

import (
	"math"
	"strconv"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/orderd/orderd/internal/fault"
)

const maxPayloadLevels = 32

// checkPayload refuses a payload that cannot be sent as JSON, or has a number that fails checkNumber.
func checkPayload(payload *structpb.Struct, checkNumber func(float64) error) error {
	return checkValue(structpb.NewStructValue(payload), 1, checkNumber)
}

func checkValue(value *structpb.Value, level int, checkNumber func(float64) error) error {
	switch kind := value.GetKind().(type) {
	case nil:
		return fault.Field("payload", "has a value of no kind")
	case *structpb.Value_NumberValue:
		return checkNumber(kind.NumberValue)
	case *structpb.Value_StructValue, *structpb.Value_ListValue:
		if level > maxPayloadLevels {
			return fault.Field("payload", "is more than %d levels deep", maxPayloadLevels)
		}
	}
	for _, member := range value.GetStructValue().GetFields() {
		if err := checkValue(member, level+1, checkNumber); err != nil {
			return err
		}
	}
	for _, element := range value.GetListValue().GetValues() {
		if err := checkValue(element, level+1, checkNumber); err != nil {
			return err
		}
	}
	return nil
}

func checkFinite(number float64) error {
	if math.IsNaN(number) || math.IsInf(number, 0) {
		return fault.Field("payload", "has the number %v, which JSON cannot hold", number)
	}
	return nil
}

// checkUnrounded refuses a 64-bit id that JSON would give the backend with other digits.
// It came as a float, so its sender has most likely rounded it already.
func checkUnrounded(number float64) error {
	if size := math.Abs(number); size <= 1<<53 || size > 1<<64 {
		return nil
	}
	if sent := strconv.FormatFloat(number, 'f', -1, 64); sent != strconv.FormatFloat(number, 'f', 0, 64) {
		return fault.Field("payload", "has a number that is too long for a float, and is rounded to %s; send it as text", sent)
	}
	return nil
}
