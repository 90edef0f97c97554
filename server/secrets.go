package server

import (
	"fmt"
	"slices"
	"strings"

	"github.com/orderd/orderd/internal/textfile"
	"github.com/orderd/orderd/server/internal/auth"
)

// tokens returns nil if no token is set.
func (c *Config) tokens() (*auth.Tokens, error) {
	if !c.hasTokens() {
		return nil, nil
	}
	clients, err := secrets("--client-token", c.ClientTokens, c.ClientTokenFile)
	if err != nil {
		return nil, err
	}
	backends, err := secrets("--backend-token", c.BackendTokens, c.BackendTokenFile)
	if err != nil {
		return nil, err
	}
	admins, err := secrets("--admin-token", c.AdminTokens, c.AdminTokenFile)
	if err != nil {
		return nil, err
	}
	return auth.New(map[auth.Role][]string{auth.Client: clients, auth.Backend: backends, auth.Admin: admins})
}

// secrets returns those given with a flag and those in the file that the
// matching -file flag names. Its errors say where a bad one is, and never what it is.
func secrets(flag string, given []string, file string) ([]string, error) {
	const rule = "must be printable ASCII without spaces"
	var all []string
	for _, secret := range given {
		if secret = strings.TrimSpace(secret); !fitsHeader(secret) {
			return nil, fmt.Errorf("%s %s, and not empty", flag, rule)
		}
		all = append(all, secret)
	}
	if file == "" {
		return all, nil
	}
	content, err := textfile.Read(file)
	if err != nil {
		return nil, fmt.Errorf("%s-file: %w", flag, err)
	}
	var filed []string
	for i, line := range strings.Split(content, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		if !fitsHeader(line) {
			return nil, fmt.Errorf("%s-file: line %d of %s %s", flag, i+1, file, rule)
		}
		filed = append(filed, line)
	}
	if len(filed) == 0 {
		return nil, fmt.Errorf("%s-file: %s is empty but for blank lines and # comments", flag, file)
	}
	return slices.Concat(all, filed), nil
}

func fitsHeader(secret string) bool {
	return secret != "" && !strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' })
}
