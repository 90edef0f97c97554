package postgres

import (
	"testing"

	"github.com/orderd/orderd/active/internal/store/storetest"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/testenv"
)

// JSON would escape the line separator, and such a database cannot read the escape.
func TestAnyGroupCanBeLimitedInAnSQLASCIIDatabase(t *testing.T) {
	d, _ := drive(t, testenv.PostgresWith(t, "TEMPLATE template0 LOCALE 'C' ENCODING SQL_ASCII"), "owner")
	held := storetest.Call(storetest.Put, "held")
	held.Group = "a\u2028b"
	d.Limit(&activev1.Limit{Method: storetest.Put, Scope: &activev1.Limit_Group{Group: held.Group}, Paused: true})
	added := d.Add(held, storetest.Call(storetest.Put, "free"))
	d.Expect(d.Claim(2), added[1])
}
