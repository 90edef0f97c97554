package server

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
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

// A tokenSource is the pair of flags that gives a role its tokens.
type tokenSource struct {
	role  auth.Role
	given []string
	file  string
}

func (c *Config) tokenSources() []tokenSource {
	return []tokenSource{
		{auth.Client, c.ClientTokens, c.ClientTokenFile},
		{auth.Backend, c.BackendTokens, c.BackendTokenFile},
		{auth.Viewer, c.ViewerTokens, c.ViewerTokenFile},
		{auth.Support, c.SupportTokens, c.SupportTokenFile},
		{auth.Admin, c.AdminTokens, c.AdminTokenFile},
	}
}

// hasTokens goes by the settings and not by what the files hold, so that no
// change to a file can leave the server open.
func (c *Config) hasTokens() bool {
	return c.hasTokenFiles() || slices.ContainsFunc(c.tokenSources(), func(s tokenSource) bool { return len(s.given) > 0 })
}

func (c *Config) hasTokenFiles() bool {
	return slices.ContainsFunc(c.tokenSources(), func(s tokenSource) bool { return s.file != "" })
}

// followTokens sets s.tokens, and reads their files again on each SIGHUP until stop is called.
func (s *server) followTokens() (stop func(), err error) {
	if !s.config.hasTokens() {
		return func() {}, nil
	}
	// Without a file to read, SIGHUP is left to the program that embeds the server.
	hangUps := make(chan os.Signal, 1)
	if s.config.hasTokenFiles() {
		signal.Notify(hangUps, syscall.SIGHUP)
	}
	s.tokens = new(auth.Tokens)
	inForce, err := s.loadTokens(nil, s.readTokens)
	if err == nil && len(inForce) == 0 {
		err = errors.New("no token is set: each token file is empty but for blank lines and # comments")
	}
	if err != nil {
		signal.Stop(hangUps)
		return nil, err
	}
	var reloader sync.WaitGroup
	reloader.Go(func() {
		for range hangUps {
			var err error
			if inForce, err = s.loadTokens(inForce, s.rereadTokens); err != nil {
				s.log.Error("token files not reloaded in full: a file that cannot be used keeps its old tokens", "error", err)
			} else {
				s.log.Info("token files reloaded", "tokens", len(inForce))
			}
		}
	})
	return func() {
		signal.Stop(hangUps)
		close(hangUps)
		reloader.Wait()
	}, nil
}

// loadTokens replaces the old tokens, and returns those that are then in force.
// No fault keeps a token alive that has been taken out of a file that can be read.
func (s *server) loadTokens(old []auth.Token, read func(tokenSource) ([]auth.Token, error)) (inForce []auth.Token, err error) {
	for _, source := range s.config.tokenSources() {
		tokens, readErr := read(source)
		if readErr != nil {
			err = errors.Join(err, readErr)
			tokens = slices.DeleteFunc(slices.Clone(old), func(t auth.Token) bool { return t.Role != source.role })
		}
		inForce = append(inForce, tokens...)
	}
	if conflict := s.tokens.Replace(inForce); conflict != nil {
		// Nobody can tell which line is the wrong one, so only the removals take effect.
		inForce = slices.DeleteFunc(old, func(was auth.Token) bool {
			return !slices.ContainsFunc(inForce, func(t auth.Token) bool { return t.Secret == was.Secret && t.Role == was.Role })
		})
		err = errors.Join(err, conflict, s.tokens.Replace(inForce))
	}
	return inForce, err
}

func (s *server) rereadTokens(source tokenSource) ([]auth.Token, error) {
	// Opening a pipe whose writer has gone would block for ever.
	if info, err := os.Stat(source.file); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s-file: %s is not a regular file, so it cannot be read again", source.flag(), source.file)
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
		return nil, fmt.Errorf("%s-file: %w", source.flag(), err)
	}
	for _, secret := range given {
		if !s.config.hasTokenFiles() || !slices.Contains(s.config.PlaceholderTokens, secret) {
			tokens = append(tokens, auth.Token{Secret: secret, Role: source.role})
		}
	}
	return tokens, nil
}

func (s tokenSource) flag() string { return "--" + string(s.role) + "-token" }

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
		tokens = append(tokens, auth.Token{Secret: secret, Role: s.role, Name: name})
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
