package main

import (
	"errors"
	"fmt"

	"github.com/orderd/orderd/server"
)

// checkCommand has the flags of serve, since they set the backend "default" and what the file leaves out.
type checkCommand struct{ server.Config }

func (c *checkCommand) Run() error {
	if c.BackendsFile == "" {
		return errors.New("name the file to check with --backends")
	}
	if err := server.Check(c.Config); err != nil {
		return err
	}
	fmt.Println(c.BackendsFile, "is valid")
	return nil
}
