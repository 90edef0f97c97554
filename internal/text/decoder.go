package text

import (
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// Decoder turns text in a charset into UTF-8. A byte-order mark overrules the charset, and
// is dropped. With [encoding.Nop], bytes that are not UTF-8 stay, for the caller to refuse.
func Decoder(charset encoding.Encoding) *encoding.Decoder {
	return &encoding.Decoder{Transformer: unicode.BOMOverride(charset.NewDecoder())}
}
