package sqlite

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
)

// applicationID marks a database file as ours. It reads "ordd".
const applicationID = 0x6f726464

var errForeign = errors.New("the file is not an orderd store")

// header is what a store's file says of itself without its WAL, as
// https://sqlite.org/fileformat2.html#the_database_header lays it out.
type header struct {
	empty bool
	// usesWAL is set once a server has opened the file. A snapshot lacks it.
	usesWAL bool
	pages   uint32
	mark    walMark
}

// readHeader accepts an empty file or one of ours. It reads the bytes itself, because
// SQLite would read the WAL too, and may recover or checkpoint a database that it opens.
func readHeader(file io.ReaderAt) (header, error) {
	var raw [100]byte
	n, err := file.ReadAt(raw[:], 0)
	field := func(offset int) uint32 { return binary.BigEndian.Uint32(raw[offset:]) }
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return header{}, err
	case n == 0:
		return header{empty: true}, nil
	case n < len(raw) || !bytes.HasPrefix(raw[:], []byte("SQLite format 3\x00")) || field(68) != applicationID:
		return header{}, errForeign
	}
	return header{usesWAL: raw[18] == 2, pages: field(28), mark: walMark(field(60))}, nil
}
