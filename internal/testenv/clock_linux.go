package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// clockLibrary adds to a program's time the seconds in a file's modification time. libfaketime will not do:
// PostgreSQL reads the clock in its signal handlers, where that library can deadlock or give the true time.
const clockLibrary = `
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>

int gettimeofday(struct timeval *now, void *zone) {
	struct timespec real;
	struct stat file;
	clock_gettime(CLOCK_REALTIME, &real);
	now->tv_sec = real.tv_sec + (stat(CLOCK_FILE, &file) ? 0 : file.st_mtime);
	now->tv_usec = real.tv_nsec / 1000;
	return 0;
}
`

// PostgresWithClock starts a PostgreSQL with a clock of its own, and returns the URL of
// an empty database. setClock steps that server's clock to the true time plus an offset.
func PostgresWithClock(t testing.TB) (database string, setClock func(offset time.Duration)) {
	t.Helper()
	compiler, s := Program(t, "cc"), newPrimary(t)
	source, library := filepath.Join(s.dir, "clock.c"), filepath.Join(s.dir, "clock.so")
	s.write("clock.c", clockLibrary)
	if output, err := exec.CommandContext(t.Context(), compiler, "-shared", "-fPIC", `-DCLOCK_FILE="`+source+`"`, "-o", library, source).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	step := func(offset time.Duration) { must(t, os.Chtimes(source, time.Time{}, time.Unix(0, 0).Add(offset))) }
	step(0)
	s.start("LD_PRELOAD=" + library)
	return s.URL(), func(offset time.Duration) {
		t.Helper()
		step(offset)
		earliest := time.Now().Add(offset - time.Second)
		now := Query[time.Time](t, s.URL(), "SELECT clock_timestamp()")
		if now.Before(earliest) || now.After(time.Now().Add(offset+time.Second)) {
			t.Fatalf("PostgreSQL's clock says %v, which is not %v from the true time", now, offset)
		}
	}
}
