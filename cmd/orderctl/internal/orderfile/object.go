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
	"time"
	"unicode/utf8"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/orderd/orderd/client"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/orderspec"
)

// parseObject reads an OrderDetails, which has every field of an OrderRequest. So
// what export writes is read, while a misspelt field is still an error.
func (e *Entry) parseObject(object []byte, options Options) error {
	// A decoder puts that character in place of bytes that its code page lacks.
	if !isText(string(object)) || options.Encoding.charset != nil && bytes.ContainsRune(object, utf8.RuneError) {
		return errNotText
	}
	if object[0] != '{' || object[len(object)-1] != '}' {
		return errors.New("not a whole JSON object; put each order on a line of its own, with no comma after it")
	}
	if bytes.Contains(object, []byte("}\r{")) {
		return errors.New("the lines end in CR alone; save the file with LF or CRLF")
	}
	var written spelling
	object, err := written.makePlain(object)
	if err != nil {
		return err
	}
	var order ordersv1.OrderDetails
	if err := orderspec.UnmarshalPart(object, &order); err != nil {
		return err
	}
	if (slices.Contains(finalStatuses, order.GetStatus()) || order.GetUndoing()) && !order.GetErased() {
		e.Skipped = "the order has finished or is being undone. To move a store with its history, use orderd copy"
		return nil
	}
	order.OrderNumber = cmp.Or(order.GetOrderNumber(), written.paddedID)
	if e.Order, e.Erased = client.RequestOf(&order), order.GetErased(); e.Erased {
		return nil
	}
	// The server works out the total. One that says otherwise is not dropped in
	// silence, since the backend would then charge another sum.
	if sum := orderspec.Total(order.GetItems()); order.GetTotal() != 0 && sum.Cmp(big.NewInt(order.GetTotal())) != 0 {
		return fmt.Errorf("total is %d, but the items add up to %d", order.GetTotal(), sum)
	}
	options.fillIn(e.Order, written.namesPriority)
	return orderspec.Check(e.Order)
}

var finalStatuses = []ordersv1.Status{
	ordersv1.Status_STATUS_CONFIRMED, ordersv1.Status_STATUS_REJECTED, ordersv1.Status_STATUS_FAILED, ordersv1.Status_STATUS_CANCELLED,
}

// Payload reads an order's payload by itself.
func Payload(object []byte) (*structpb.Struct, error) {
	payload := new(structpb.Struct)
	err := orderspec.UnmarshalPart(object, payload)
	if fault.FieldOf(err) != "" {
		return nil, errors.New(status.Convert(err).Message())
	} else if err != nil {
		return nil, fmt.Errorf("bad JSON: %w", err)
	}
	return payload, nil
}

var (
	digits = regexp.MustCompile(`^\d+$`)
	// bareZeros matches an order's number or id with leading zeros and no quotes, which is not JSON.
	bareZeros = regexp.MustCompile(`[{,]\s*"(order(?:Id|_id|Number|_number))"\s*:\s*0\d`)
)

// A spelling is what an order's JSON says that its message cannot hold.
type spelling struct {
	paddedID      string
	namesPriority bool // Normal priority is the same as none in a message.
}

// makePlain rewrites what protojson would refuse though its meaning is plain: a time
// with a zone in another form than RFC 3339, an orderNumber of digits without quotes,
// an orderId with leading zeros, and a priority such as "high".
func (s *spelling) makePlain(object []byte) ([]byte, error) {
	if found := bareZeros.FindSubmatch(object); found != nil {
		return nil, fmt.Errorf(`%s has leading zeros, which JSON allows only in quotes, as in "000123"`, found[1])
	}
	return orderspec.Rewrite(object, func(name string, value []byte) ([]byte, error) {
		var text string
		quoted := value[0] == '"' && json.Unmarshal(value, &text) == nil
		switch name {
		case "startTime", "start_time", "expireTime", "expire_time":
			if at, zoned, _ := parseTime(text, ""); zoned {
				return json.Marshal(at.Format(time.RFC3339Nano))
			} else if string(value) != "null" {
				return nil, fmt.Errorf(`a start or expiry time must be quoted and have a zone, as in "2026-12-25T10:00:00+01:00", or be null; got %.40s`, value)
			}
		case "priority":
			s.namesPriority = string(value) != "null"
			if named := new(level); named.UnmarshalText([]byte(text)) == nil {
				return json.Marshal(*named)
			}
		case "orderNumber", "order_number":
			if digits.Match(value) {
				return json.Marshal(string(value))
			}
		case "orderId", "order_id":
			if quoted && text == "" { // An empty cell, beside an orderNumber.
				return []byte("0"), nil
			} else if key := orderspec.KeyOfNumber(text); key != text {
				s.paddedID = text
				return []byte(key), nil
			}
		}
		return value, nil
	})
}
