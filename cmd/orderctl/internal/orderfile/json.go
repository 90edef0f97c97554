package orderfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// longestLine holds the largest order that export can write, with every
// character of it escaped.
const longestLine = 4 << 20

// startsDocument reports whether a file begins with an array, or with an object that goes
// on past its line. To peek any further could keep the first order of a pipe waiting for the next.
func startsDocument(reader *bufio.Reader) bool {
	for n, inObject := 1, false; ; n++ {
		start, err := reader.Peek(n)
		if err != nil {
			return false
		}
		switch last := start[n-1]; {
		case inObject && last == '\n':
			return errors.Is(json.NewDecoder(bytes.NewReader(start)).Decode(new(json.RawMessage)), io.ErrUnexpectedEOF)
		case last == '{':
			inObject = true
		case !inObject && last > ' ':
			return last == '['
		}
	}
}

// readLines yields each line that is not blank as soon as it has arrived. The lines above
// the first object wait for it, so that a file in another format gets one error.
func readLines(reader *bufio.Reader, options Options, yield func(Entry) bool) error {
	var held []Entry
	for number, isJSON := 1, false; ; number++ {
		line, err := reader.ReadSlice('\n')
		entry := Entry{Place: fmt.Sprintf("line %d", number), Bytes: len(line)}
		// Files that were joined have a byte-order mark at each seam.
		line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte(byteOrderMark)))
		isJSON = isJSON || bytes.HasPrefix(line, []byte("{"))
		for errors.Is(err, bufio.ErrBufferFull) {
			entry.Problem = fmt.Errorf("longer than %d MiB; put each order on a line of its own", longestLine>>20)
			_, err = reader.ReadSlice('\n')
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return fmt.Errorf("line %d: %w", number, err)
		}
		if entry.Problem == nil && len(line) > 0 {
			entry.Problem = entry.parseObject(line, options)
		}
		if entry.Problem != nil || len(line) > 0 {
			held = append(held, entry)
		}
		if !isJSON && (len(held) > longestTitle || len(held) > 0 && err != nil) {
			return errors.New("the input is not JSON. If it is CSV, add --csv. If it is compressed, unpack it first")
		}
		for ; isJSON && len(held) > 0; held = held[1:] {
			if !yield(held[0]) {
				return nil
			}
		}
		if err != nil {
			return nil
		}
	}
}

// readDocument yields nothing unless the whole file is well formed. After a missing
// bracket or quote, there is no telling where the next order begins.
func readDocument(reader *bufio.Reader, options Options, yield func(Entry) bool) error {
	content, err := io.ReadAll(io.LimitReader(reader, largestFile+1))
	if err != nil {
		return err
	} else if len(content) > largestFile {
		return errTooLarge
	}
	objects, err := splitDocument(content)
	if err != nil {
		return err
	}
	line, counted := 1, 0
	for i, object := range objects {
		line += bytes.Count(content[counted:object.start], []byte("\n"))
		entry := Entry{Place: fmt.Sprintf("line %d, entry %d", line, i+1), Bytes: object.start - counted}
		entry.Problem, counted = entry.parseObject(content[object.start:object.end], options), object.start
		if !yield(entry) {
			break
		}
	}
	return nil
}

// A span is a range of a file's bytes.
type span struct{ start, end int }

// splitDocument finds the values at the top level, and in place of an array its elements.
func splitDocument(content []byte) (objects []span, err error) {
	values := json.NewDecoder(bytes.NewReader(content))
	for {
		var value json.RawMessage
		if err := values.Decode(&value); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			at := len(bytes.TrimRight(content, " \t\r\n"))
			if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
				at = max(int(syntax.Offset)-1, 0)
			}
			return nil, fmt.Errorf("line %d: bad JSON: %w; correct it, or give one order a line as jq -c writes them",
				1+bytes.Count(content[:at], []byte("\n")), err)
		}
		start := int(values.InputOffset()) - len(value)
		if value[0] != '[' {
			objects = append(objects, span{start, start + len(value)})
			continue
		}
		// The array is well formed, so reading it again cannot fail.
		elements := json.NewDecoder(bytes.NewReader(value))
		for _, _ = elements.Token(); elements.More(); {
			var element json.RawMessage
			_ = elements.Decode(&element)
			end := start + int(elements.InputOffset())
			objects = append(objects, span{end - len(element), end})
		}
	}
}
