package orderfile

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// longestTitle is how many lines may stand above the header.
const longestTitle = 50

// A sheet is the text of a CSV file, from its header on.
type sheet struct {
	header
	text      string
	firstRow  int
	delimiter rune
}

// A row is numbered as a spreadsheet shows it. That is its line, unless a cell above has several.
type row struct {
	number, bytes int
	cells         []string
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n", byteOrderMark, "")

// readSheet takes for the header the line that names the most fields, with
// whichever delimiter makes it do so.
func readSheet(file io.Reader, columns Columns) (best sheet, err error) {
	content, err := readWhole(decoded(file))
	if err != nil {
		return best, err
	}
	text, number := lineEnds.Replace(string(content)), 0
	rest := text
	for line := range strings.Lines(text) {
		if number++; !isText([]byte(line)) {
			return best, fmt.Errorf("line %d: not UTF-8 text; save the file as CSV UTF-8", number)
		}
		if number > longestTitle+1 {
			continue
		}
		for _, delimiter := range ",;\t|" {
			candidate := sheet{text: rest, firstRow: number, delimiter: delimiter}
			names, _ := candidate.reader().Read() // A title need not be well formed.
			if candidate.header = columns.headerOf(trimmed(names)); len(candidate.index) > len(best.index) && strings.TrimSpace(line) != "" {
				best = candidate
			}
		}
		rest = rest[len(line):]
	}
	if len(best.index) == 0 {
		return best, errNoHeader
	}
	return best, nil
}

func (s sheet) reader() *csv.Reader {
	reader := csv.NewReader(strings.NewReader(s.text))
	reader.Comma, reader.FieldsPerRecord = s.delimiter, -1
	reader.TrimLeadingSpace = s.delimiter != '\t' // With tabs, that would swallow empty cells.
	return reader
}

// rows returns those that are neither empty nor the header, which joined files repeat.
func (s sheet) rows() (rows []row, err error) {
	reader := s.reader()
	for offset, linesInCells := 0, 0; ; offset = int(reader.InputOffset()) {
		cells, err := reader.Read()
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			// An open quote swallows the rows after it, which may belong to any order.
			return nil, fmt.Errorf("row %d: %w; put the cell in quotes, and double each quote inside it", s.firstRow+bad.StartLine-1-linesInCells, bad.Err)
		} else if err != nil {
			return rows, nil // Reading a string fails only at its end.
		}
		line, _ := reader.FieldPos(0)
		r := row{number: s.firstRow + line - 1 - linesInCells, bytes: int(reader.InputOffset()) - offset}
		for _, cell := range cells {
			linesInCells += strings.Count(cell, "\n")
		}
		if r.cells = trimmed(cells); !blank(r.cells) && !slices.Equal(r.cells, s.names) {
			rows = append(rows, r)
		}
	}
}

// cell returns "" for a column that the file or the row lacks.
func (s sheet) cell(r row, f field) string {
	if i, has := s.index[f]; has && i < len(r.cells) {
		return unwrapped(r.cells[i])
	}
	return ""
}

// surplus is how many cells a row has past the last named column. A delimiter inside
// a cell without quotes causes that, and shifts all the cells after it.
func (s sheet) surplus(r row) int {
	named := len(s.names)
	for s.names[named-1] == "" {
		named--
	}
	if len(r.cells) <= named || len(r.cells) <= len(s.names) && blank(r.cells[named:]) {
		return 0
	}
	return len(r.cells) - named
}

// decimalMark is the one that goes with the delimiter: spreadsheets separate by
// semicolons where the comma is taken.
func (s sheet) decimalMark() rune {
	if s.delimiter == ';' {
		return ','
	}
	return '.'
}

func trimmed(cells []string) []string {
	for i, cell := range cells {
		cells[i] = strings.TrimSpace(cell)
	}
	return cells
}

func blank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return cell != "" })
}
