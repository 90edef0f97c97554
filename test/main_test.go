// Package test tries the real binaries from outside.
package test

import (
	"testing"

	"github.com/orderd/orderd/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
