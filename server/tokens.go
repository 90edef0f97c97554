package server

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/orderd/orderd/internal/text"
	"github.com/orderd/orderd/server/internal/auth"
)

const (
	maxTokenName = 100 // characters
	// minNamedToken is the length below which the first word of a line may well be the name.
	minNamedToken = 16
)

// A tokenSource is the pair of flags that gives a role its tokens, or the token_file of one backend.
type tokenSource struct {
	role    auth.Role
	given   []string
	file    string
	backend string
}

func (c *Config) tokenSources() []tokenSource {
	return []tokenSource{
		{role: auth.Client, given: c.ClientTokens, file: c.ClientTokenFile},
		{role: auth.Backend, given: c.BackendTokens, file: c.BackendTokenFile},
		{role: auth.Viewer, given: c.ViewerTokens, file: c.ViewerTokenFile},
		{role: auth.Support, given: c.SupportTokens, file: c.SupportTokenFile},
		{role: auth.Admin, given: c.AdminTokens, file: c.AdminTokenFile},
	}
}

func (s *server) tokenSources() []tokenSource {
	return append(s.config.tokenSources(), s.routing.tokenSources...)
}

// hasTokens goes by the settings and not by what the files hold, so that no
// change to a file can leave the server open.
func hasTokens(sources []tokenSource) bool {
	return slices.ContainsFunc(sources, func(s tokenSource) bool { return len(s.given) > 0 || s.file != "" })
}

func hasFiles(sources []tokenSource) bool {
	return slices.ContainsFunc(sources, func(s tokenSource) bool { return s.file != "" })
}

// startTokens sets s.tokens, unless the settings have none.
func (s *server) startTokens() error {
	if !hasTokens(s.tokenSources()) {
		return nil
	}
	s.tokens = new(auth.Tokens)
	err := s.loadTokens(s.readTokens)
	if err == nil && len(s.tokensInForce) == 0 {
		return errors.New("no token is set: each token file is empty but for blank lines and # comments")
	}
	return err
}

func (s *server) reloadTokens() {
	if s.tokens == nil {
		return
	}
	if err := s.loadTokens(s.rereadTokens); err != nil {
		s.log.Error("token files not reloaded in full: a file that cannot be used keeps its old tokens", "error", err)
	} else {
		s.log.Info("token files reloaded", "tokens", len(s.tokensInForce))
	}
}

// loadTokens replaces the tokens in force. No fault keeps a token alive that has
// been taken out of a file that can be read.
func (s *server) loadTokens(read func(tokenSource) ([]auth.Token, error)) (err error) {
	old := s.tokensInForce
	var fresh []auth.Token
	for _, source := range s.tokenSources() {
		tokens, readErr := read(source)
		if readErr != nil {
			err = errors.Join(err, readErr)
			tokens = slices.DeleteFunc(slices.Clone(old), func(t auth.Token) bool { return t.Role != source.role || t.Backend != source.backend })
		}
		fresh = append(fresh, tokens...)
	}
	replace := func() error { return s.tokens.Replace(append(slices.Clip(fresh), s.dashboardToken)) }
	if conflict := replace(); conflict != nil {
		// Nobody can tell which line is the wrong one, so only the removals take effect.
		fresh = slices.DeleteFunc(old, func(was auth.Token) bool {
			return !slices.ContainsFunc(fresh, func(t auth.Token) bool {
				return t.Secret == was.Secret && t.Role == was.Role && t.Backend == was.Backend
			})
		})
		err = errors.Join(err, conflict, replace())
	}
	s.tokensInForce = fresh
	return err
}

func (s *server) rereadTokens(source tokenSource) ([]auth.Token, error) {
	if err := checkRereadable(source.file); err != nil {
		return nil, fmt.Errorf("%s: %w", source.fileSetting(), err)
	}
	return s.readTokens(source)
}

func (s *server) readTokens(source tokenSource) ([]auth.Token, error) {
	given, err := givenSecrets(source.flag(), source.given)
	if err != nil {
		return nil, err
	}
	tokens, err := source.readFile()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source.fileSetting(), err)
	}
	for _, secret := range given {
		if !slices.Contains(s.config.PlaceholderTokens, secret) || !hasFiles(s.tokenSources()) {
			tokens = append(tokens, auth.Token{Secret: secret, Role: source.role})
		}
	}
	return tokens, nil
}

func (s tokenSource) flag() string { return "--" + string(s.role) + "-token" }

func (s tokenSource) fileSetting() string {
	if s.backend != "" {
		return "token_file"
	}
	return s.flag() + "-file"
}

// readFile never quotes a line in an error, since any part of it may be the secret.
func (s tokenSource) readFile() (tokens []auth.Token, err error) {
	if s.file == "" {
		return nil, nil
	}
	lines, hasComments, err := secretLines(s.file)
	switch {
	case err != nil:
		return nil, err
	case len(lines) == 0 && !hasComments:
		// This is also how a file looks that is being written, or whose secret was not mounted.
		return nil, fmt.Errorf("%s is empty: if it is meant to hold no token, put a # comment in it", s.file)
	}
	for _, line := range lines {
		secret, name, err := splitTokenLine(line.text)
		if err != nil {
			return nil, fmt.Errorf("line %d of %s: %w", line.number, s.file, err)
		}
		tokens = append(tokens, auth.Token{Secret: secret, Role: s.role, Name: name, Backend: s.backend})
	}
	return tokens, nil
}

// splitTokenLine reads "TOKEN name # comment". Inside a name, only a # that stands
// alone begins a comment, so that "Till #2" is a name.
func splitTokenLine(line string) (secret, name string, err error) {
	words := strings.Fields(line)
	secret, words = words[0], words[1:]
	if comment := slices.Index(words, "#"); comment >= 0 {
		words = words[:comment]
	}
	if len(words) > 0 && strings.HasPrefix(words[0], "#") {
		words = nil
	}
	name = strings.Join(words, " ")
	switch {
	case !fitsHeader(secret):
		return "", "", errors.New("the token " + secretRule)
	case name != "" && strings.EqualFold(secret, "Bearer"):
		return "", "", errors.New(`the token must come first, without "Bearer"`)
	case utf8.RuneCountInString(name) > maxTokenName:
		return "", "", fmt.Errorf("the name after the token is longer than %d characters", maxTokenName)
	case strings.ContainsFunc(name, unfitForName):
		return "", "", errors.New("the name after the token must be UTF-8 without control characters")
	case name != "" && mayBeName(secret, words):
		return "", "", fmt.Errorf("the first word looks like a name: the token comes first, and with a name it must be random and at least %d characters long, as from `openssl rand -hex 16`", minNamedToken)
	}
	return secret, name, nil
}

// mayBeName reports whether the first word of a line may be its name, and a later one its token.
// A random token in base64 can fail to look it, but it has capitals, and no rival after it.
func mayBeName(first string, later []string) bool {
	rival := slices.ContainsFunc(later, func(word string) bool { return len(word) >= minNamedToken || text.LooksRandom(word) })
	return len(first) < minNamedToken || (!text.LooksRandom(first) && (rival || first == strings.ToLower(first)))
}

func unfitForName(r rune) bool {
	return r == utf8.RuneError || unicode.In(r, unicode.Cc, unicode.Bidi_Control)
}
