package orderspec

import "testing"

func TestSpellingsOfAnOrderNumber(t *testing.T) {
	for _, want := range []struct {
		number  string
		isID    bool
		id      int64
		key     string
		spelled string
	}{
		{"123", true, 123, "123", ""},
		{"000000123", true, 123, "123", "000000123"},
		{"010", true, 10, "10", "010"}, // Not octal.
		{"9223372036854775807", true, 1<<63 - 1, "9223372036854775807", ""},
		{"0000000000000000000000007", true, 7, "7", "0000000000000000000000007"},
		{"000", true, 0, "0", "000"}, // The service refuses it by this key.
		{"9223372036854775808", false, 0, "9223372036854775808", "9223372036854775808"},
		{"09223372036854775808", false, 0, "09223372036854775808", "09223372036854775808"},
		{"EU-2026-000123", false, 0, "EU-2026-000123", "EU-2026-000123"},
		{"#1001", false, 0, "#1001", "#1001"},
		{"+5", false, 0, "+5", "+5"},
		{"-5", false, 0, "-5", "-5"},
		{" 5", false, 0, " 5", " 5"},
		{"0x10", false, 0, "0x10", "0x10"},
		{"1_000", false, 0, "1_000", "1_000"},
		{"1e3", false, 0, "1e3", "1e3"},
		{"١٢٣", false, 0, "١٢٣", "١٢٣"},
		{"", false, 0, "", ""},
	} {
		if id, isID := OrderID(want.number); id != want.id || isID != want.isID {
			t.Errorf("OrderID(%q) = %d, %v; want %d, %v", want.number, id, isID, want.id, want.isID)
		}
		if key := KeyOfNumber(want.number); key != want.key {
			t.Errorf("KeyOfNumber(%q) = %q, want %q", want.number, key, want.key)
		}
		if id, spelled := NumberFields(want.number); id != want.id || spelled != want.spelled {
			t.Errorf("NumberFields(%q) = %d, %q; want %d, %q", want.number, id, spelled, want.id, want.spelled)
		}
	}
}
