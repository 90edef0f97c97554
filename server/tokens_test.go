package server

import (
	"log/slog"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/orderd/orderd/server/internal/auth"
)

// loadViewers loads a file of viewer tokens, beside the same token given by a flag.
func loadViewers(t *testing.T, content string) (tokens *auth.Tokens, log string, err error) {
	var written strings.Builder
	s := &server{
		config: Config{ViewerTokens: []string{"hunter2"}, ViewerTokenFile: writeFile(t, content)},
		log:    slog.New(slog.NewTextHandler(&written, nil)),
		tokens: new(auth.Tokens),
	}
	_, err = s.loadTokens()
	return s.tokens, written.String(), err
}

func TestTokensAreNamedAsPeopleWriteThem(t *testing.T) {
	const unnamed = "viewer-f52fbd32" // printf hunter2 | sha256sum
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("hunter2 José\r\n")
	must(t, err)
	longest := strings.Repeat("é", maxTokenName)
	for content, want := range map[string]string{
		"hunter2\n":                           unnamed,
		"hunter2 \t\n":                        unnamed,
		"hunter2 # since May\n":               unnamed,
		"hunter2\t#since May\n":               unnamed,
		"# hunter2 Ada\n":                     unnamed,
		"hunter2 Ada":                         "Ada",
		"hunter2 Ada\nhunter2\nother Ada\n":   "Ada",
		"\ufeff hunter2\tAda \t Lovelace\r\n": "Ada Lovelace",
		"hunter2\u00a0Ada\r":                  "Ada",
		"hunter2 Ada # since May\n":           "Ada",
		"hunter2 Till #2\n":                   "Till #2",
		utf16:                                 "José",
		"hunter2 " + longest:                  longest,
	} {
		tokens, _, err := loadViewers(t, content)
		if caller := tokens.Identify("hunter2"); err != nil || caller.Name != want {
			t.Errorf("%q: %+v, %v, want the name %q", content, caller, err, want)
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
		_, _, err := loadViewers(t, "# support\n"+line)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "line 2 of") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v, want %q", line, err, want)
		}
	}
}

func TestANameBeforeItsTokenGetsAWarning(t *testing.T) {
	_, log, err := loadViewers(t, "ada hunter2-hunter2-hunter2\nlong-enough-to-be-one Bo\nunnamed\n")
	if err != nil || strings.Count(log, "short enough to guess") != 1 || !strings.Contains(log, "line=1") || strings.Contains(log, "hunter2") {
		t.Errorf("%v, and the log:\n%s", err, log)
	}
}
