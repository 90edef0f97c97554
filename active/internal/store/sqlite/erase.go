package sqlite

import (
	"database/sql"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/orderd/orderd/active/internal/call"
)

// erase deletes the calls' rows and inserts new ones. SQLite frees pages only on a
// delete, so the space that an update saves would never be used again.
func (w *writer) erase(calls []*call.Call, now call.Time) {
	if len(calls) == 0 {
		return
	}
	seqs, keys := make([]int64, len(calls)), make([]string, len(calls))
	for i, c := range calls {
		seqs[i], keys[i] = c.Seq, c.Key
	}
	w.exec(`DELETE FROM calls WHERE seq IN (SELECT value FROM json_each(?))`, toJSON(seqs))
	w.insert(calls, now)
	w.exec(`
		INSERT INTO groups SELECT grp, seq FROM calls
		WHERE seq IN (SELECT value FROM json_each(?)) AND grp <> '' AND seq + 0 <= (SELECT grouped FROM settings)`, toJSON(seqs))
	w.exec(`UPDATE audit SET note = '' WHERE key IN (SELECT value FROM json_each(?)) AND note <> '' AND seq <> 0 AND NOT erasure`, toJSON(keys))
	w.exec(`UPDATE settings SET unscrubbed = 1`)
}

// scrubPages is how many pages one transaction of a scrub rewrites.
const scrubPages = 1000

// scrub overwrites the unused middle of every page, if a call was erased since it last did.
//
// secure_delete clears a row where it lies when it is deleted. But SQLite also moves
// rows between pages as they fill and empty, and leaves copies behind that it never
// clears. VACUUM would drop them too, but takes far longer and needs twice the disk.
func (w *writer) scrub() error {
	var stained []int64
	var unscrubbed bool
	w.query(func(row *sql.Rows) error { return row.Scan(&unscrubbed) }, `SELECT unscrubbed FROM settings`)
	if !unscrubbed {
		return nil
	}
	w.query(func(row *sql.Rows) error {
		var number int64
		var page sql.RawBytes
		if err := row.Scan(&number, &page); err != nil {
			return err
		}
		if slices.ContainsFunc(unusedMiddle(page), func(b byte) bool { return b != 0 }) {
			stained = append(stained, number)
		}
		return nil
	}, `SELECT pgno, data FROM dbstat CROSS JOIN sqlite_dbpage ON pgno = pageno WHERE pagetype IN ('internal', 'leaf') AND name <> 'sqlite_schema'`)

	err := w.err
	for numbers := range slices.Chunk(stained, scrubPages) {
		if err == nil {
			err = w.transact(func() { w.clearMiddles(numbers) })
		}
	}
	if err == nil {
		err = w.emptyWAL() // Closing would do that only if no other program had the file open.
	}
	if err == nil {
		err = w.transact(func() { w.exec(`UPDATE settings SET unscrubbed = 0`) })
	}
	if err != nil {
		return fmt.Errorf("erased text may be left in the store's file until its next clean stop: %w", err)
	}
	return nil
}

func (w *writer) clearMiddles(numbers []int64) {
	for _, number := range numbers {
		var page []byte
		w.query(func(row *sql.Rows) error { return row.Scan(&page) }, `SELECT data FROM sqlite_dbpage WHERE pgno = ?`, number)
		clear(unusedMiddle(page))
		w.exec(`UPDATE sqlite_dbpage SET data = ? WHERE pgno = ?`, page, number)
	}
}

// unusedMiddle returns the part of a b-tree page between its cell pointers and its
// cells, as https://sqlite.org/fileformat2.html#b_tree_pages lays them out.
func unusedMiddle(page []byte) []byte {
	const indexInterior, tableInterior, indexLeaf, tableLeaf = 2, 5, 10, 13
	var header int
	switch {
	case len(page) == 0:
		return nil
	case page[0] == indexLeaf || page[0] == tableLeaf:
		header = 8
	case page[0] == indexInterior || page[0] == tableInterior:
		header = 12
	default:
		return nil
	}
	start, end := header+2*int(binary.BigEndian.Uint16(page[3:])), int(binary.BigEndian.Uint16(page[5:]))
	if start > end || end > len(page) {
		return nil
	}
	return page[start:end]
}
