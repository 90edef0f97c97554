package server

import (
	"encoding/base64"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/orderd/orderd/server/internal/auth"
)

// long makes hunter2 long and random enough to have a name.
var long = strings.NewReplacer("hunter2", "hunter2-9c1f0e6a52d8").Replace

// loadViewers loads a file of viewer tokens, beside the same token given by a flag.
func loadViewers(t *testing.T, content string) (*auth.Tokens, error) {
	s := &server{config: Config{ViewerTokens: []string{long("hunter2")}, ViewerTokenFile: writeFile(t, long(content))}, routing: new(routing)}
	err := s.startTokens()
	return s.tokens, err
}

func TestTokensAreNamedAsPeopleWriteThem(t *testing.T) {
	const unnamed = "viewer-f1e3476b" // printf hunter2-9c1f0e6a52d8 | sha256sum
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(long("hunter2 José\r\n"))
	must(t, err)
	longest := strings.Repeat("é", maxTokenName)
	for content, want := range map[string]string{
		"hunter2\n":             unnamed,
		"hunter2 \t\n":          unnamed,
		"hunter2 # since May\n": unnamed,
		"hunter2\t#since May\n": unnamed,
		"# hunter2 Ada\n":       unnamed,
		"hunter2 Ada":           "Ada",
		"hunter2 Ada\nhunter2\nother-hunter2 Ada\n": "Ada",
		"\ufeff hunter2\tAda \t Lovelace\r\n":       "Ada Lovelace",
		"hunter2\u00a0Ada\r":                        "Ada",
		"hunter2 Ada # since May\n":                 "Ada",
		"hunter2 Till #2\n":                         "Till #2",
		utf16:                                       "José",
		"hunter2 " + longest:                        longest,
	} {
		tokens, err := loadViewers(t, content)
		if caller := tokens.Identify(long("hunter2")); err != nil || caller.Name != want {
			t.Errorf("%q: %+v, %v, want the name %q", content, caller, err, want)
		}
	}
}

func TestARandomTokenMayHaveAName(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for range 2000 {
		var secret [12]byte
		_, _ = random.Read(secret[:])
		if token := base64.StdEncoding.EncodeToString(secret[:]); mayBeName(token, []string{"Ada", "Lovelace"}) {
			t.Errorf("%s is taken for a name", token)
		}
	}
}

func TestABadLineIsExplainedAndNotQuoted(t *testing.T) {
	for line, want := range map[string]string{
		"hunter2é Ada":       "printable ASCII",
		"bearer hunter2":     `without "Bearer"`,
		"hunter2 Ada\x1b[2J": "control characters",
		"hunter2 Ada\x00":    "control characters",
		"hunter2 Ada\u202e":  "control characters",
		"hunter2 Jos\xe9":    "UTF-8",
		"hunter2 hunter2" + strings.Repeat("x", maxTokenName): "longer than 100 characters",
	} {
		_, err := loadViewers(t, "# support\n"+line)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "line 2 of") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v, want %q", line, err, want)
		}
	}
}

func TestANameBeforeItsTokenIsRefused(t *testing.T) {
	const hex, base64 = "9c1f0e6a52d84b7fa3e1c07d5b92f648", "qLmZxTvBnRwYkHsDgUeJ+w=="
	for line, fit := range map[string]bool{
		"ada " + hex:                                       false,
		"Ada Lovelace " + hex + " # since May":             false,
		"warehouse s3cret":                                 false,
		"ada.lovelace@example.com " + hex:                  false,
		"warehouse-scanner-01 " + base64:                   false,
		"short":                                            true,
		"short #was " + hex:                                true,
		hex + " ada.lovelace@accounts.example.com":         true,
		base64 + " till-a1b2c3d4e5f6":                      true,
		"correct-horse-battery storefront-eu1-v2":          false,
		"warehouse-frankfurt correct-horse-battery-staple": false,
		"correct-horse-battery-staple":                     true,
	} {
		if _, _, err := splitTokenLine(line); (err == nil) != fit {
			t.Errorf("%q: %v", line, err)
		}
	}
}
