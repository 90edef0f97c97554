package sqlite

import (
	"testing"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
)

func TestALoadKeepsTheIdentityAndTheMarkOfARestore(t *testing.T) {
	d, s := drive(t)
	contents := store.Contents{Calls: func(func([]*call.Call, error) bool) {}}
	contents.Identity, contents.Restored = "the source's", true
	d.Check(s.Load(t.Context(), contents))
	got, err := s.Settings(t.Context())
	if d.Check(err); got.Identity != contents.Identity || !got.Restored {
		t.Errorf("the settings are %+v", got)
	}
}
