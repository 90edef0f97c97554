package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/orderd/orderd/server"
)

// heapFloor is how much is allocated, at the least, between two collections.
const heapFloor = 32 << 20

type serveCommand struct {
	server.Config
	LogLevel  slog.Level `group:"Logging" default:"info" help:"debug, info, warn or error. Refused calls are logged at info, and all calls at debug."`
	LogFormat string     `group:"Logging" default:"text" enum:"text,json" help:"text or json, on standard error."`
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
// server catches it as well, but only if it has files to read again.
func surviveHangUps() {
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	go func() {
		for range hangUps {
			slog.Info("serving on after SIGHUP; of the settings, only the backends file and token files are read again")
		}
	}()
}
