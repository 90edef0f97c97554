package ctl

import (
	"slices"
	"strings"
	"testing"
)

func TestNumbersAreReadAsPeopleSaveThem(t *testing.T) {
	want := []orderNumber{"7", "#Kö 1"}
	for _, input := range []string{
		"7\n#Kö 1",
		"\ufeff7 \r\n\r\n#Kö 1\r\n007\r\n",
		"\xff\xfe7\x00\n\x00#\x00K\x00\xf6\x00 \x001\x00",
		`{"orderId":"7","status":"STATUS_ACCEPTED"}` + "\n" + `{"orderId":"0","orderNumber":"#Kö 1"}`,
	} {
		if got, err := readNumbers(strings.NewReader(input)); err != nil || !slices.Equal(distinct(got), want) {
			t.Errorf("%q: got %q, %v", input, got, err)
		}
	}
	for input, want := range map[string]string{
		"7\n#K\xf6 1": "save it as UTF-8", "7\n8\t9": "line 2: order_number must not contain control", "7\n\n{": "line 3", `{"account":"a"}`: "line 1: order_id",
	} {
		if got, err := readNumbers(strings.NewReader(input)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %q, %v, want %q", input, got, err, want)
		}
	}
}
