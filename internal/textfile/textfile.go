// Package textfile reads small text files, whichever editor saved them.
package textfile

import (
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"

	"github.com/orderd/orderd/internal/text"
)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Read returns a file's text as UTF-8, with no byte order mark and with every
// line ending in \n alone.
func Read(path string) (string, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	return Decode(content)
}

// Decode is [Read] for what has been read already.
func Decode(content []byte) (string, error) {
	content, err := text.Decoder(unicode.UTF8).Bytes(content)
	return lineEnds.Replace(string(content)), err
}
