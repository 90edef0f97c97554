package server

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"unicode"
	"unicode/utf8"

	"github.com/orderd/orderd/server/internal/auth"
)

const (
	maxTokenName = 100 // characters
	// shortToken is the length below which the first word of a line may well not be meant as a token.
	shortToken = 16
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
	count, err := s.loadTokens()
	if err == nil && count == 0 {
		err = errors.New("no token is set: each token file is empty but for blank lines and # comments")
	}
	if err != nil {
		signal.Stop(hangUps)
		return nil, err
	}
	var reloader sync.WaitGroup
	reloader.Go(func() {
		for range hangUps {
			if count, err := s.reloadTokens(); err != nil {
				s.log.Error("token files not reloaded: all the old tokens stay in force", "error", err)
			} else {
				s.log.Info("token files reloaded", "tokens", count)
			}
		}
	})
	return func() {
		signal.Stop(hangUps)
		close(hangUps)
		reloader.Wait()
	}, nil
}

func (s *server) reloadTokens() (count int, err error) {
	for _, source := range s.config.tokenSources() {
		// Opening a pipe whose writer has gone would block for ever.
		if info, err := os.Stat(source.file); err == nil && !info.Mode().IsRegular() {
			return 0, fmt.Errorf("%s-file: %s is not a regular file, so it cannot be read again", source.flag(), source.file)
		}
	}
	return s.loadTokens()
}

// loadTokens replaces the tokens of all roles, or of none.
func (s *server) loadTokens() (count int, err error) {
	var all []auth.Token
	for _, source := range s.config.tokenSources() {
		given, err := givenSecrets(source.flag(), source.given)
		if err != nil {
			return 0, err
		}
		for _, secret := range given {
			all = append(all, auth.Token{Secret: secret, Role: source.role})
		}
		filed, err := source.readFile(s.log)
		if err != nil {
			return 0, fmt.Errorf("%s-file: %w", source.flag(), err)
		}
		all = append(all, filed...)
	}
	return len(all), s.tokens.Replace(all)
}

func (s tokenSource) flag() string { return "--" + string(s.role) + "-token" }

// readFile never quotes a line in an error or the log, since any part of it may be the secret.
func (s tokenSource) readFile(log *slog.Logger) (tokens []auth.Token, err error) {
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
	case len(lines) == 0:
		log.Warn("a token file holds no token", "file", s.file)
	}
	for _, line := range lines {
		secret, name, err := splitTokenLine(line.text)
		if err != nil {
			return nil, fmt.Errorf("line %d of %s: %w", line.number, s.file, err)
		}
		if name != "" && len(secret) < shortToken {
			log.Warn("a named token is short enough to guess: a line's first word is the token, and the rest its name", "file", s.file, "line", line.number)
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
	if name = strings.Join(words, " "); strings.HasPrefix(name, "#") {
		name = ""
	}
	switch {
	case !fitsHeader(secret):
		return "", "", errors.New("the token " + secretRule)
	case name != "" && strings.EqualFold(secret, "Bearer"):
		return "", "", errors.New(`the token must come first, without "Bearer"`)
	case utf8.RuneCountInString(name) > maxTokenName:
		return "", "", fmt.Errorf("the name after the token is longer than %d characters", maxTokenName)
	case strings.ContainsFunc(name, unfitForName):
		return "", "", errors.New("the name after the token must be UTF-8 without control characters")
	}
	return secret, name, nil
}

func unfitForName(r rune) bool {
	return r == utf8.RuneError || unicode.In(r, unicode.Cc, unicode.Bidi_Control)
}
