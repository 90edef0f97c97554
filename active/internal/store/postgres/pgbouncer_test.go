//go:build integration

package postgres

import (
	"sync"
	"testing"

	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/store/storetest"
	"github.com/orderd/orderd/internal/testenv"
)

func TestConformanceThroughPgBouncer(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() (store.Store, error) {
		return opener(t, testenv.PgBouncer(t, testenv.Postgres(t)))
	})
}

func TestReplicasStartTogether(t *testing.T) {
	for route, through := range map[string]func(testing.TB, string) string{
		"direct": func(_ testing.TB, url string) string { return url }, "pooled": testenv.PgBouncer,
	} {
		t.Run(route, func(t *testing.T) {
			open := opener(t, through(t, testenv.Postgres(t)))
			var starting sync.WaitGroup
			var slots sync.Map
			for range 6 {
				starting.Go(func() {
					if s, err := open(); err != nil {
						t.Error(err)
					} else {
						defer s.Close()
						if _, shared := slots.Swap(s.(*Store).slot, true); shared {
							t.Error("two replicas have one slot")
						}
					}
				})
			}
			starting.Wait()
		})
	}
}
