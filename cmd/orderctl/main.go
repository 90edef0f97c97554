// Orderctl submits, follows and recovers the orders of an orderd server.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	_ "time/tzdata" // The image has no zone files, and TZ would silently mean UTC.

	"github.com/orderd/orderd/cmd/orderctl/internal/ctl"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal lets a command say how far it got. A second one kills it.
	context.AfterFunc(ctx, stop)
	os.Exit(ctl.Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
