// Command orderd takes orders over gRPC and sees each through to its backend.
package main

import (
	"context"
	"os"
	"os/signal"
	"regexp"
	"syscall"
	"time"
	_ "time/tzdata" // The image has no zone files, and TZ would silently mean UTC.

	"github.com/alecthomas/kong"

	"github.com/orderd/orderd/internal/version"
)

const description = `orderd takes orders over gRPC, stores each before it answers, and sees it through a slow or unreliable backend.

With no arguments it serves on loopback from the file orderd.db. Every flag is also an environment variable.

	orderd --fulfill-url https://shop.example/fulfill --webhook-secret-file secret
	orderd --store postgres://orderd@db/orderd --backends backends.yaml`

type commandLine struct {
	Version kong.VersionFlag `env:"-" help:"Print the version."`

	Serve  serveCommand  `cmd:"" default:"withargs" help:"Serve. This is the default."`
	Check  checkCommand  `cmd:"" help:"Check a backends file and the files that it names, without a store."`
	Backup backupCommand `cmd:"" help:"Write a snapshot of a SQLite store, even one in use."`
	Copy   copyCommand   `cmd:"" help:"Copy a stopped store into an empty one, SQLite or PostgreSQL."`
	Health healthCommand `cmd:"" help:"Exit 0 if a server is ready for calls, and 1 if not."`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	var line commandLine
	parser := kong.Must(&line,
		kong.Name("orderd"),
		kong.Description(description),
		kong.DefaultEnvars("ORDERD"),
		kong.Vars{"version": "orderd " + version.String()},
		kong.Help(printHelp),
		kong.PostBuild(line.Serve.BeforeReset), // for the general help, which runs no hook of serve
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, FlagsLast: true, WrapUpperBound: 120}),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
	command, err := parser.Parse(os.Args[1:])
	if err == nil {
		err = command.Run()
	}
	if err != nil {
		time.AfterFunc(time.Second, func() { os.Exit(1) }) // in case nobody reads standard error
		parser.Fatalf("%s", oneLine(err))
	}
}

var (
	lineBreak = regexp.MustCompile(`[:;]?\n\s*`)
	password  = regexp.MustCompile(`(:/+[^:/@\s]*:)\S*(@)|(password=)[^&\s]*`)
)

// oneLine also hides passwords: a store's URL that is mistyped or misplaced gets
// quoted by code that does not know it for one.
func oneLine(err error) string {
	return password.ReplaceAllString(lineBreak.ReplaceAllString(err.Error(), "; "), "${1}${3}xxxxx${2}")
}

// printHelp shows the flags of serve in the general help too, as they need no command.
func printHelp(options kong.HelpOptions, command *kong.Context) error {
	if app := command.Model; command.Selected() == nil {
		app.Flags = append(app.Flags, app.DefaultCmd.Flags...)
	}
	return kong.DefaultHelpPrinter(options, command)
}
