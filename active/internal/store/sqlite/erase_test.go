package sqlite

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store/storetest"
)

// editAll makes a transition of each call, a hundred to a commit.
func editAll(d *storetest.Driver, calls []*call.Call, transition call.Transition) {
	for some := range slices.Chunk(calls, 100) {
		batch := plan.Batch{ReadBytes: 1 << 30}
		for _, c := range some {
			batch.Edits = append(batch.Edits, plan.Edit{Name: c.Name(), Transition: transition})
		}
		d.Commit(&batch)
	}
}

// A store of one page would hide what stays behind when rows move from page to page.
func TestErasedTextIsInNoFileOfABusyStore(t *testing.T) {
	d, s := drive(t)
	random := rand.New(rand.NewPCG(1, 1))
	var marked, all []*call.Call
	for round := range 30 {
		arrivals := make([]*call.Call, 100)
		for i := range arrivals {
			word := []string{"MARKER", "keeper"}[random.IntN(2)]
			arrivals[i] = storetest.Call(storetest.Put, strconv.Itoa(100*round+i))
			arrivals[i].Group = fmt.Sprint(random.IntN(500), word)
			arrivals[i].Person = fmt.Sprint(random.IntN(500), word)
			arrivals[i].Request = bytes.Repeat([]byte(word), 1+random.IntN(1<<random.IntN(11)))
		}
		all = append(all, d.Add(arrivals...)...)
		editAll(d, d.Claim(60), storetest.Ending(call.End{Next: call.Succeeded}))
		d.Check(s.Maintain(d.Context()))
	}
	editAll(d, all, storetest.Cancel)
	for _, c := range all {
		if strings.Contains(c.Group, "MARKER") {
			marked = append(marked, c)
		}
	}
	random.Shuffle(len(marked), func(i, j int) { marked[i], marked[j] = marked[j], marked[i] })
	editAll(d, marked, storetest.Erase)
	d.Check(s.Close())

	files, err := filepath.Glob(s.path + "*")
	d.Check(err)
	kept := 0
	for _, file := range files {
		content, err := os.ReadFile(file)
		d.Check(err)
		if kept += bytes.Count(content, []byte("keeper")); bytes.Contains(content, []byte("MARKER")) {
			t.Errorf("%s holds the marker %d times", filepath.Base(file), bytes.Count(content, []byte("MARKER")))
		}
	}
	db, err := connect(s.path, "ro")
	d.Check(err)
	defer db.Close()
	var verdict string
	if err := db.QueryRow(`PRAGMA integrity_check`).Scan(&verdict); err != nil || verdict != "ok" {
		t.Errorf("the store's integrity is %q (%v)", verdict, err)
	}
	if kept == 0 {
		t.Error("the calls that were not erased are in no file either")
	}
}
