package active_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/orderd/orderd/active"
)

// A backup is a store like any other: it can be served, or copied into a SQLite
// file or a postgres:// URL.
func ExampleBackup() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	ctx, live, snapshot := context.Background(), filepath.Join(dir, "live.db"), filepath.Join(dir, "snapshot.db")
	runtime, err := active.Open(ctx, active.Config{Store: live})
	if err != nil {
		log.Fatal(err)
	}
	defer runtime.Close()

	fmt.Println(active.Backup(ctx, live, snapshot))
	fmt.Println(active.Copy(ctx, snapshot, filepath.Join(dir, "restored.db"), func(done, total int) {
		fmt.Println("copied", done, "of", total)
	}))
	// Output:
	// <nil>
	// copied 0 of 0
	// <nil>
}
