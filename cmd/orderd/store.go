package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/orderd/orderd/active"
)

type backupCommand struct {
	File  string `arg:"" help:"The file to write, which must not exist. It is a store that orderd can serve from."`
	Store string `default:"orderd.db" help:"The SQLite file to back up. For PostgreSQL, use pg_dump."`
}

func (c *backupCommand) Run(ctx context.Context) error {
	if err := active.Backup(ctx, c.Store, c.File); err != nil {
		return err
	}
	fmt.Println("wrote", c.File)
	return nil
}

type copyCommand struct {
	From string `required:"" placeholder:"STORE" help:"A SQLite file or postgres:// URL that no server is using."`
	To   string `required:"" placeholder:"STORE" help:"A SQLite file or postgres:// URL that holds no calls."`
}

func (c *copyCommand) Run(ctx context.Context) error {
	bar := progressbar.NewOptions(-1,
		progressbar.OptionSetDescription("copying"),
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetSpinnerChangeInterval(0),
	)
	copied := 0
	err := active.Copy(ctx, c.From, c.To, func(done, total int) {
		copied = done
		bar.ChangeMax(total)
		_ = bar.Set(done) // a bar that cannot be drawn must not stop the copy
	})
	_ = bar.Clear()
	if err != nil {
		return err
	}
	fmt.Println("calls copied:", copied)
	return nil
}
