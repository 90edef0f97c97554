package orderfile

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// longestTitle is how many lines may stand above the header, or above the first order of JSON Lines.
const longestTitle = 50

// A sheet is the text of a CSV file, and what is known of it. Its rows are parsed
// again whenever they are needed, since their cells take several times the room.
type sheet struct {
	header
	survey
	text      string // Every line ends in \n alone.
	delimiter rune
	top       position      // Of the header.
	buffer    *bufio.Reader // Saves each row's parser from allocating its own.
}

// A position numbers a row as a spreadsheet shows it. That is its line, unless a cell above has several.
type position struct{ offset, number int32 }

type row struct {
	position
	text  string
	cells []string
}

func (r row) next() position { return position{r.offset + int32(len(r.text)), r.number + 1} }

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n", byteOrderMark, "")

// readText holds a file only once, if its size is known.
func readText(file io.Reader, size int64) (string, error) {
	var text strings.Builder
	text.Grow(int(min(max(size+size/8, 0), largestFile))) // Text in a code page grows a little.
	limited := &io.LimitedReader{R: file, N: largestFile + 1}
	for lines := bufio.NewReader(limited); ; {
		line, err := lines.ReadString('\n')
		text.WriteString(lineEnds.Replace(line))
		switch {
		case limited.N == 0:
			return "", errTooLarge
		case errors.Is(err, io.EOF):
			text.WriteByte('\n')
			return text.String(), nil
		case err != nil:
			return "", err
		}
	}
}

// findHeader takes the first line that is a header, and the lines above it for a title.
// If there is none, the line that names the most fields shows best what is missing.
func findHeader(text string, m mapping) (*sheet, error) {
	best := &sheet{header: header{mapping: &m}, text: text, buffer: bufio.NewReader(nil)}
	var at position
	for line := range strings.Lines(text) {
		if at.number++; at.number > longestTitle+1 {
			break
		}
		if s := best.startingAt(at); s.isHeader() {
			best = s
			break
		} else if len(s.index) > len(best.index) {
			best = s
		}
		at.offset += int32(len(line))
	}
	err := errNoHeader
	if len(best.index) > 0 {
		err = best.check()
	}
	if err != nil && !isText(text[:at.offset]+strings.Join(best.names, "")) { // That may be why a name was not found.
		return nil, fmt.Errorf("%w. The file is %w", err, errNotText)
	}
	return best, err
}

// startingAt reads a row as a header, with the delimiter that makes it name the most fields.
func (s *sheet) startingAt(top position) *sheet {
	var best *sheet
	for _, delimiter := range ",;\t|" {
		other := &sheet{text: s.text, delimiter: delimiter, top: top, buffer: s.buffer}
		// A header has one line or a few, but a quote in a title can run on to the file's end.
		names := other.parse(top, s.text[top.offset:min(int(top.offset)+longestHeader, len(s.text))]).cells
		if other.header = s.headerOf(trimmed(names)); best == nil || len(other.index) > len(best.index) {
			best = other
		}
	}
	return best
}

const longestHeader = 64 << 10

// parse reads the first row of a text, and takes a quote that neither begins nor ends a cell for a character.
func (s *sheet) parse(at position, text string) row {
	if text[0] == '\n' { // The parser would skip the line, and miscount the rows.
		return row{position: at, text: "\n"}
	}
	s.buffer.Reset(strings.NewReader(text))
	parser := csv.NewReader(s.buffer)
	parser.Comma, parser.LazyQuotes = s.delimiter, true
	parser.TrimLeadingSpace = s.delimiter != '\t' // With tabs, that would swallow empty cells.
	cells, _ := parser.Read()                     // With lazy quotes, any text is a row.
	return row{at, text[:parser.InputOffset()], cells}
}

// rowAt refuses a quote that stays open. It swallows the rows after it, which may belong to any order.
func (s *sheet) rowAt(at position) (r row, err error) {
	r = s.parse(at, s.text[at.offset:])
	for _, cell := range r.cells {
		if strings.Contains(cell, "\n") && !strings.Contains(r.text, `"`+strings.ReplaceAll(cell, `"`, `""`)+`"`) {
			r, err = s.unquotedRowAt(at)
			break
		}
	}
	r.cells = trimmed(r.cells)
	return r, err
}

// unquotedRowAt reads a line from a shop that never quotes a cell, as Amazon does not, and so writes "Big" mug as it is.
func (s *sheet) unquotedRowAt(at position) (row, error) {
	line, _, _ := strings.Cut(s.text[at.offset:], "\n")
	r := row{at, line + "\n", trimmed(strings.Split(line, string(s.delimiter)))}
	for _, cell := range r.cells {
		if strings.HasPrefix(cell, `"`) && (strings.HasSuffix(cell, `"`) || strings.Count(cell, `"`) == 1) {
			return r, fmt.Errorf("row %d: a cell begins with a quote and does not end with one; put the cell in quotes, and double each quote inside it", at.number)
		}
	}
	return r, nil
}

// cell returns a value without what protects it from a spreadsheet.
func (s *sheet) cell(r row, f field) string { return unwrapped(s.written(r, f)) }

// written returns "" for a column that the file lacks.
func (s *sheet) written(r row, f field) string {
	if i, has := s.index[f]; has {
		return r.at(i)
	}
	return ""
}

// at returns "" for a column that the row lacks.
func (r row) at(column int) string {
	if column < 0 || column >= len(r.cells) {
		return ""
	}
	return r.cells[column]
}

// surplus is how many cells a row has past the last named column, and negative if it ends before
// that. A delimiter too many or too few shifts all the cells after it.
func (s *sheet) surplus(r row) int {
	named := len(s.names)
	if len(r.cells) > named && len(r.cells) <= s.width && blank(r.cells[named:]) {
		return 0
	}
	return len(r.cells) - named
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
