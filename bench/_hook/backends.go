// The benchmark compiles the files of this folder into cmd/orderd through an
// overlay, so that the real program is measured and still ships none of this.
// The folder's underscore keeps them out of the benchmark's own module.
package main

import (
	"os"
	"slices"

	"github.com/orderd/orderd/service"
)

// BeforeApply is called by kong. --no-backend cannot be combined with a backends
// file, so this gives such a file the same empty backend under three names.
func (c *serveCommand) BeforeApply() error {
	if slices.Contains(os.Args, "--backends") {
		c.Backends = map[string]service.Backend{"empty-1": service.Default{}, "empty-2": service.Default{}, "empty-3": service.Default{}}
	}
	return nil
}
