package commit

import (
	"strconv"
	"testing"
)

func TestOnlyACrowdHasNewcomersAndABusyGroupIsNeverOne(t *testing.T) {
	var n newcomers
	for i := range 5 * crowd {
		if n.is("busy") {
			t.Fatalf("the busy group is a newcomer after %d others", i)
		}
		if got, want := n.is(strconv.Itoa(i)), i >= crowd-1; got != want {
			t.Fatalf("group %d is a newcomer: %t", i, got)
		}
	}
}
