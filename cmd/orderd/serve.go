package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"reflect"
	"runtime"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/orderd/orderd/server"
)

// heapFloor is how much is allocated, at the least, between two collections.
const heapFloor = 32 << 20

type serveCommand struct {
	server.Config
	LogLevel  slog.Level `group:"Logging" default:"info" help:"debug, info, warn or error. Refused calls are logged at info, and all calls at debug."`
	LogFormat string     `group:"Logging" default:"text" enum:"text,json" help:"text or json, on standard error."`
}

// AfterApply keeps --admin-token "$UNSET" from leaving the server open, and
// --fulfill-url "$UNSET" from confirming orders that nobody fulfils.
func (*serveCommand) AfterApply(command *kong.Context) error {
	for _, given := range command.Path {
		flag := given.Flag
		if flag == nil || flag.Group == nil || flag.Target.Kind() != reflect.String && !flag.IsSlice() {
			continue
		}
		if (flag.Group.Key == "Access" || flag.Group.Key == "Backends") && flag.Target.Len() == 0 {
			return fmt.Errorf("--%s is empty: give it a value, or leave it out", flag.Name)
		}
	}
	return nil
}

func (c *serveCommand) Run(ctx context.Context) error {
	setDefaultLog(c.LogLevel, c.LogFormat)
	surviveHangUps()

	// The live heap is a few megabytes, so under load Go would collect dozens of
	// times a second. Ballast is never touched and takes no memory itself. A
	// higher GOGC would multiply a large heap too, and a memory limit would thrash.
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		defer runtime.KeepAlive(make([]byte, heapFloor))
	}
	return server.Run(ctx, c.Config)
}

// surviveHangUps catches SIGHUP, which comes from a closed terminal or a log
// rotation. signal.Ignore would do too, but commands would inherit that. The
// server catches it as well, but only if it has token files to read again.
func surviveHangUps() {
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	go func() {
		for range hangUps {
			slog.Info("serving on after SIGHUP; of the settings, only token files are read again")
		}
	}()
}
