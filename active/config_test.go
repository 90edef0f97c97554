package active

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestANegativeSettingIsNamedByItsField(t *testing.T) {
	for field := range strings.FieldsSeq("Workers HeartbeatTimeout Timeout MaxAttempts RetryMin RetryMax QueueLimit Lease Retention") {
		config := Config{Store: "jobs.db"}
		reflect.ValueOf(&config).Elem().FieldByName(field).SetInt(-1)
		_, err := config.withDefaults()
		wantRefusal(t, err, field+" is -1", "must be")
	}
}

func TestFieldsMaySayWhatFlagsMayNot(t *testing.T) {
	got, err := Config{Store: "jobs.db", Workers: 200_000, RetryMin: time.Hour, MaxAbandoned: -1, Drain: -1}.withDefaults()
	if err != nil || got.Workers != 200_000 || got.RetryMax != 15*time.Minute || got.MaxAbandoned != 0 || got.Drain != 0 {
		t.Errorf("got %+v, %v", got, err)
	}
}
