package orderfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/orderd/orderd/client"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/orderspec"
	"github.com/orderd/orderd/internal/text"
)

// parseObject reads an OrderDetails, which has every field of an OrderRequest. So
// what export writes is read, while a misspelt field is still an error.
func (e *Entry) parseObject(object []byte, defaults Defaults) error {
	if !isText(object) {
		return errors.New("not UTF-8 text; save the file as UTF-8")
	}
	if object[0] != '{' || object[len(object)-1] != '}' {
		return errors.New("not a whole JSON object; put each order on a line of its own, with no comma after it")
	}
	if bytes.Contains(object, []byte("}\r{")) {
		return errors.New("the lines end in CR alone; save the file with LF or CRLF")
	}
	object, padded, err := withPlainValues(object)
	if err = cmp.Or(err, checkNumbers(object), checkMetadata(object)); err != nil {
		return err
	}
	var order ordersv1.OrderDetails
	if err := unmarshalJSON(object, &order); err != nil {
		return err
	}
	order.OrderNumber = cmp.Or(order.GetOrderNumber(), padded)
	e.Order, e.Erased, e.Finished = client.RequestOf(&order), order.GetErased(), slices.Contains(finalStatuses, order.GetStatus())
	if e.Erased {
		return nil
	}
	// The server works out the total. One that says otherwise is not dropped in
	// silence, since the backend would then charge another sum.
	if sum := orderspec.Total(order.GetItems()); order.GetTotal() != 0 && sum.Cmp(big.NewInt(order.GetTotal())) != 0 {
		return fmt.Errorf("total is %d, but the items add up to %d", order.GetTotal(), sum)
	}
	defaults.fillIn(e.Order)
	return orderspec.Check(e.Order)
}

var finalStatuses = []ordersv1.Status{
	ordersv1.Status_STATUS_CONFIRMED, ordersv1.Status_STATUS_REJECTED, ordersv1.Status_STATUS_FAILED, ordersv1.Status_STATUS_CANCELLED,
}

// Payload reads an order's payload by itself.
func Payload(object []byte) (*structpb.Struct, error) {
	payload := new(structpb.Struct)
	if err := unmarshalJSON(object, payload); err != nil {
		return nil, fmt.Errorf("bad JSON: %w", err)
	}
	return payload, checkPayloadNumbers(object)
}

// protojsonPrefix is the start of its errors, whose "line 1" would mislead.
var protojsonPrefix = regexp.MustCompile(`^proto:.(syntax error )?(\(line \d+:\d+\): )?`)

func unmarshalJSON(encoded []byte, message proto.Message) error {
	if err := protojson.Unmarshal(encoded, message); err != nil {
		return errors.New(text.Clip(protojsonPrefix.ReplaceAllString(err.Error(), ""), text.MaxNote))
	}
	return nil
}

var (
	digits = regexp.MustCompile(`^\d+$`)
	// numeric matches what protojson or checkNumbers will judge as a number.
	numeric = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$`)
	// rounded matches a long number after a spreadsheet has had it. It leaves out 12E14, which may be a real order number.
	rounded = regexp.MustCompile(`^\d+([.,]\d+[eE][+-]?|[eE]\+)\d+$`)
)

// withPlainValues rewrites what protojson would refuse though its meaning is plain: a
// time with a zone in another form than RFC 3339, an orderNumber of digits without
// quotes, and an orderId with leading zeros. It returns that id as it was written.
func withPlainValues(object []byte) (plain []byte, padded string, err error) {
	members := json.NewDecoder(bytes.NewReader(object))
	_, _ = members.Token() // The opening brace.
	for plain = object; members.More(); {
		var raw json.RawMessage
		name, err := members.Token()
		if err != nil || members.Decode(&raw) != nil {
			break // protojson names what is wrong.
		}
		rest := object[members.InputOffset():]
		replace := func(with string) {
			plain = slices.Concat(plain[:len(plain)-len(rest)-len(raw)], []byte(with), rest)
		}
		isID, isNumber := name == "orderId" || name == "order_id", name == "orderNumber" || name == "order_number"
		isTime := name == "startTime" || name == "start_time" || name == "expireTime" || name == "expire_time"
		value, quoted := strings.Trim(string(raw), `"`), raw[0] == '"'
		switch {
		case isTime && string(raw) != "null":
			var text string
			_ = json.Unmarshal(raw, &text) // Anything but a string leaves it empty, which is no time.
			at, zoned, _ := parseTime(text)
			if !zoned {
				return nil, "", fmt.Errorf(`a start or expiry time must be quoted and have a zone, as in "2026-12-25T10:00:00+01:00", or be null; got %.40s`, raw)
			}
			replace(strconv.Quote(at.Format(time.RFC3339Nano)))
		case !isID && !isNumber:
		case string(raw) == "0" && digits.Match(rest[:min(1, len(rest))]):
			return nil, "", fmt.Errorf(`%s has leading zeros, which JSON allows only in quotes, as in "000123"`, name)
		case rounded.MatchString(value) && isNumber:
			return nil, "", fmt.Errorf("the order number %.40s has an exponent; a spreadsheet may have rounded it", value)
		case isNumber && digits.Match(raw):
			replace(strconv.Quote(value))
		case isID && quoted && value == "": // An empty cell, beside an orderNumber.
			replace("0")
		case isID && quoted && !numeric.MatchString(value):
			if _, fits := orderspec.OrderID(value); !fits {
				return nil, "", fmt.Errorf("%s %.40q is not a whole number; a shop's own number goes in orderNumber", name, value)
			}
			padded = value
			replace(orderspec.KeyOfNumber(value))
		}
	}
	return plain, padded, nil
}
