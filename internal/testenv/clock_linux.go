package testenv

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"
)

// PostgresWithClock starts a PostgreSQL under libfaketime, and returns the URL of
// an empty database. setClock steps that server's clock to the true time plus an offset.
func PostgresWithClock(t testing.TB) (database string, setClock func(offset time.Duration)) {
	t.Helper()
	library := installed(t, "/usr/lib/*/faketime/libfaketime.so.1")
	s := newPrimary(t)
	s.write("clock", "+0")
	s.start("LD_PRELOAD="+library, "FAKETIME_TIMESTAMP_FILE="+filepath.Join(s.dir, "clock"),
		"FAKETIME_NO_CACHE=1", "FAKETIME_DONT_FAKE_MONOTONIC=1", "NO_FAKE_STAT=1")
	return s.URL(), func(offset time.Duration) {
		t.Helper()
		s.write("clock", fmt.Sprintf("%+.0f", offset.Seconds()))
		earliest := time.Now().Add(offset - time.Second)
		now := Query[time.Time](t, s.URL(), "SELECT clock_timestamp()")
		if now.Before(earliest) || now.After(time.Now().Add(offset+time.Second)) {
			t.Fatalf("PostgreSQL's clock says %v, which is not %v from the true time", now, offset)
		}
	}
}
