package orderfile

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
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

// readSheet takes the first line that is a header, and the lines above it for a title.
// If there is none, the line that names the most fields shows best what is missing.
func readSheet(file io.Reader, columns Columns, defaults Defaults) (sheet, error) {
	content, err := readWhole(decoded(file))
	if err != nil {
		return sheet{}, err
	}
	text, number := lineEnds.Replace(string(content)), 0
	for line := range strings.Lines(text) {
		if number++; !isText([]byte(line)) {
			return sheet{}, fmt.Errorf("line %d: not UTF-8 text; save the file as CSV UTF-8", number)
		}
	}
	var best sheet
	for number := 1; number <= longestTitle+1; number++ {
		if !strings.HasPrefix(text, "\n") { // The reader would skip an empty line, and miscount the rows.
			s := sheetFrom(text, columns)
			if s.firstRow = number; s.isHeader(columns, defaults) {
				return s, s.check(columns, defaults)
			} else if len(s.index) > len(best.index) {
				best = s
			}
		}
		_, text, _ = strings.Cut(text, "\n")
	}
	if len(best.index) == 0 {
		return best, errNoHeader
	}
	return best, best.check(columns, defaults)
}

// sheetFrom reads the start of a text as a header, with the delimiter that makes it name the most fields.
func sheetFrom(text string, columns Columns) (best sheet) {
	for _, delimiter := range ",;\t|" {
		s := sheet{text: text, delimiter: delimiter}
		names, _ := s.reader().Read() // A title need not be well formed.
		if s.header = columns.headerOf(trimmed(names)); len(s.index) > len(best.index) {
			best = s
		}
	}
	return best
}

func (s sheet) reader() *csv.Reader {
	reader := csv.NewReader(strings.NewReader(s.text))
	reader.Comma, reader.FieldsPerRecord = s.delimiter, -1
	reader.TrimLeadingSpace = s.delimiter != '\t' // With tabs, that would swallow empty cells.
	return reader
}

// rows returns those that are neither empty nor the header, which joined files repeat.
func (s sheet) rows(columns Columns, defaults Defaults) (rows []row, err error) {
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
		if text := s.text[offset:][:r.bytes]; columns.mayNameNumber(text) {
			if other := sheetFrom(text, columns); other.delimiter == s.delimiter && maps.Equal(other.index, s.index) && slices.Equal(other.ignored, s.ignored) {
				continue
			} else if other.isHeader(columns, defaults) {
				return nil, fmt.Errorf("row %d: is a second header, which differs from the one in row %d; import each part as a file of its own", r.number, s.firstRow)
			}
		}
		if r.cells = trimmed(cells); !blank(r.cells) {
			rows = append(rows, r)
		}
	}
}

// cell returns a value without what protects it from a spreadsheet.
func (s sheet) cell(r row, f field) string { return unwrapped(s.written(r, f)) }

// written returns "" for a column that the file or the row lacks.
func (s sheet) written(r row, f field) string {
	if i, has := s.index[f]; has && i < len(r.cells) {
		return r.cells[i]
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
// semicolons where the comma is taken. Tabs and bars go with either mark, so it is 0 for them.
func (s sheet) decimalMark() rune {
	switch s.delimiter {
	case ',':
		return '.'
	case ';':
		return ','
	}
	return 0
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
