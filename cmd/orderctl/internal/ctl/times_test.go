package ctl

import (
	"fmt"
	"strings"
	"testing"
	"time"
	_ "time/tzdata" // The test must not depend on the machine's zones.
)

func TestATimeThatTheClocksSkipOrRepeatIsRefused(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	defer func(local *time.Location) { time.Local = local }(time.Local)
	time.Local = berlin
	for text, want := range map[string]string{
		"2027-03-28 02:30:00": "does not exist",
		"2027-10-31 02:30:00": "occurs twice",
		"2027-10-31 03:30:00": "03:30:00 +0100",
	} {
		if got := fmt.Sprint(parseTime(text)); !strings.Contains(got, want) {
			t.Errorf("%s gives %q, want %q", text, got, want)
		}
	}
}
