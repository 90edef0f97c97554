package orderspec

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// A scanner checks the JSON of a message as it was written. Once protojson has decoded
// it, 20.00 can no longer be told from 20. Each method reads one value to its end,
// and some are given the first token of that value.
type scanner struct{ *json.Decoder }

// errUndecodable ends a scan at something that protojson refuses too, and explains better.
var errUndecodable = errors.New("the JSON does not fit the message")

// A valueError is a problem with one value. Its path grows as the scan unwinds.
type valueError struct{ path, problem string }

func (e *valueError) Error() string { return e.path + " " + e.problem }

func within(step string, err error) error {
	if bad, ok := errors.AsType[*valueError](err); ok {
		bad.path = step + bad.path
	}
	return err
}

// mustBe refuses the value that begins with a token.
func mustBe(token json.Token, wanted string) error {
	got := fmt.Sprintf("%.40s", fmt.Sprint(token))
	switch token {
	case nil:
		got = "null"
	case json.Delim('{'):
		got = "an object"
	case json.Delim('['):
		got = "a list"
	}
	if _, quoted := token.(string); quoted {
		got = strconv.Quote(got)
	}
	return &valueError{problem: fmt.Sprintf("is %s, but must be %s", got, wanted)}
}

func (s scanner) message(first json.Token, message protoreflect.MessageDescriptor) error {
	switch message.FullName() {
	case "google.protobuf.Struct":
		return s.object(first, func(_ string, value json.Token) error { return s.payloadValue(value, 1) })
	case "google.protobuf.Timestamp", "google.protobuf.Duration", "google.protobuf.FieldMask":
		return checkText(first)
	}
	return s.object(first, func(name string, value json.Token) error {
		switch field := cmp.Or(message.Fields().ByJSONName(name), message.Fields().ByTextName(name)); {
		case field == nil:
			return errUndecodable
		case value == nil: // The same as leaving the field out.
			return nil
		case field.IsList():
			return s.list(value, func(element json.Token) error { return s.single(element, field) })
		case field.IsMap():
			return s.object(value, func(_ string, entry json.Token) error { return s.single(entry, field.MapValue()) })
		default:
			return s.single(value, field)
		}
	})
}

var (
	wholeNumber = regexp.MustCompile(`^-?\d+$`)
	// wholeCount also matches 2.0, as pandas writes a quantity, but not 2.000, which may mean two thousand.
	wholeCount = regexp.MustCompile(`^-?\d+(\.00?)?$`)
)

// single reads the value of a field, or one element if the field has many.
func (s scanner) single(first json.Token, field protoreflect.FieldDescriptor) error {
	switch written, name := fmt.Sprint(first), field.Name(); {
	case field.Message() != nil:
		return s.message(first, field.Message())
	case field.Kind() == protoreflect.StringKind:
		return checkText(first)
	case name == "order_id" && !wholeNumber.MatchString(written):
		return mustBe(first, "in digits alone, with no point or exponent; a shop's own number goes in orderNumber")
	case name == "unit_price" && !wholeNumber.MatchString(written):
		return mustBe(first, "in minor units, with no point or exponent, such as 2000 for 20.00 EUR")
	case name == "quantity" && !wholeCount.MatchString(written):
		return mustBe(first, "a whole number in digits alone")
	case first == json.Delim('{'), first == json.Delim('['):
		return errUndecodable
	}
	return nil
}

func checkText(first json.Token) error {
	if _, quoted := first.(string); !quoted {
		return mustBe(first, "text in quotes")
	}
	return nil
}

func (s scanner) payloadValue(first json.Token, depth int) error {
	switch number, isNumber := first.(json.Number); {
	case depth > maxDepth:
		return errUndecodable
	case isNumber && !survivesAsFloat(number):
		return &valueError{problem: fmt.Sprintf("is %.40s, which would be rounded; put it in quotes", number)}
	case first == json.Delim('{'):
		return s.object(first, func(_ string, value json.Token) error { return s.payloadValue(value, depth+1) })
	case first == json.Delim('['):
		return s.list(first, func(element json.Token) error { return s.payloadValue(element, depth+1) })
	}
	return nil
}

// survivesAsFloat reports whether a number has the same value once it has been held as a
// float64 and written out again. Rounding never moves the point alone, so the digits tell.
// A fraction may also be a float in 17 digits, as C's %.17g writes 19.99 as 19.989999999999998.
func survivesAsFloat(number json.Number) bool {
	held, err := number.Float64()
	writtenAs := func(decimals int) bool {
		return significantDigits(number.String()) == significantDigits(strconv.FormatFloat(held, 'e', decimals, 64))
	}
	return err == nil && (writtenAs(-1) || strings.Contains(number.String(), ".") && writtenAs(16))
}

func significantDigits(number string) string {
	mantissa, _, _ := strings.Cut(strings.ToLower(number), "e")
	return strings.Trim(strings.Replace(mantissa, ".", "", 1), "-0")
}

func (s scanner) object(first json.Token, member func(name string, value json.Token) error) error {
	if first != json.Delim('{') {
		return mustBe(first, "an object")
	}
	for s.More() {
		name, nameErr := s.Token()
		value, valueErr := s.Token()
		if err := cmp.Or(nameErr, valueErr); err != nil {
			return err
		}
		if err := member(name.(string), value); err != nil {
			return within("."+name.(string), err)
		}
	}
	_, err := s.Token()
	return err
}

func (s scanner) list(first json.Token, element func(json.Token) error) error {
	if first != json.Delim('[') {
		return mustBe(first, "a list")
	}
	for i := 0; s.More(); i++ {
		value, err := s.Token()
		if err == nil {
			err = element(value)
		}
		if err != nil {
			return within(fmt.Sprintf("[%d]", i), err)
		}
	}
	_, err := s.Token()
	return err
}
