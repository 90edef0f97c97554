package postgres

import (
	"testing"
	"time"

	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/store/storetest"
	"github.com/orderd/orderd/internal/testenv"
)

func opener(t *testing.T, url string) func() (store.Store, error) {
	return func() (store.Store, error) { return Open(t.Context(), url, 10*time.Second) }
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() (store.Store, error) { return opener(t, testenv.Postgres(t)) })
}
