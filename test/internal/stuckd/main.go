// Command stuckd is orderd with a backend that ignores its context and never
// returns, which neither of the built-in ones can be made to do.
package main

import (
	"context"

	"github.com/alecthomas/kong"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/server"
	"github.com/orderd/orderd/service"
)

type stuck struct{ service.Default }

func (stuck) Fulfill(context.Context, *ordersv1.OrderDetails) (string, error) { select {} }

func main() {
	var config server.Config
	command := kong.Parse(&config)
	config.Backend = stuck{}
	command.FatalIfErrorf(server.Run(context.Background(), config))
}
