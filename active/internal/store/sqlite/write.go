package sqlite

import (
	"bytes"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
)

func (w *writer) execute(writes plan.Writes) {
	var erased []*call.Call
	updated := make([]*call.Call, 0, len(writes.Updates))
	for _, update := range writes.Updates {
		if update.Erases() {
			erased = append(erased, update.New)
			continue
		}
		if updated = append(updated, update.New); !bytes.Equal(update.Old.Request, update.New.Request) {
			w.exec(`UPDATE calls SET request = ?, person = ? WHERE seq = ?`, update.New.Request, update.New.Person, update.New.Seq)
		}
	}
	for _, entry := range writes.Audit {
		w.audit(entry)
	}
	w.erase(erased, writes.Now)
	w.update(updated, writes.Now)
	w.insert(writes.Inserts, writes.Now)
	if len(writes.Events) > 0 {
		w.exec(`INSERT INTO feed (time, events) VALUES (?, ?)`, int64(writes.Now), call.EncodeEvents(writes.Events))
	}
	for name, cursor := range writes.Cursors {
		w.exec(`UPDATE subscribers SET cursor = ? WHERE name = ?`, string(cursor), name)
	}
	for at, next := range writes.NextStarts {
		w.exec(`INSERT OR REPLACE INTO rates VALUES (?, ?)`, at.String(), int64(next))
	}
	if writes.Barrier {
		w.exec(`UPDATE settings SET probes = probes + 1`)
	}
}
