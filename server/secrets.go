package server

import (
	"fmt"
	"strings"

	"github.com/orderd/orderd/internal/textfile"
)

const secretRule = "must be printable ASCII without spaces"

// secrets returns those given with a flag and those in the file that the
// matching -file flag names. Its errors say where a bad one is, and never what it is.
func secrets(flag string, given []string, file string) ([]string, error) {
	all, err := givenSecrets(flag, given)
	if err != nil {
		return nil, err
	}
	filed, err := secretsIn(file)
	if err != nil {
		return nil, fmt.Errorf("%s-file: %w", flag, err)
	}
	return append(all, filed...), nil
}

// secretsIn returns one or more secrets, or none if no file is named.
func secretsIn(file string) (all []string, err error) {
	if file == "" {
		return nil, nil
	}
	lines, _, err := secretLines(file)
	if err != nil {
		return nil, err
	}
	if len(lines) == 0 {
		return nil, fmt.Errorf("%s is empty but for blank lines and # comments", file)
	}
	for _, line := range lines {
		if !fitsHeader(line.text) {
			return nil, fmt.Errorf("line %d of %s %s", line.number, file, secretRule)
		}
		all = append(all, line.text)
	}
	return all, nil
}

func givenSecrets(flag string, given []string) (trimmed []string, err error) {
	for _, secret := range given {
		if secret = strings.TrimSpace(secret); !fitsHeader(secret) {
			return nil, fmt.Errorf("%s %s, and not empty", flag, secretRule)
		}
		trimmed = append(trimmed, secret)
	}
	return trimmed, nil
}

type secretLine struct {
	number int
	text   string
}

// secretLines returns the lines of a file that are neither blank nor # comments.
func secretLines(file string) (lines []secretLine, hasComments bool, err error) {
	content, err := textfile.Read(file)
	for i, text := range strings.Split(content, "\n") {
		if text = strings.TrimSpace(text); strings.HasPrefix(text, "#") {
			hasComments = true
		} else if text != "" {
			lines = append(lines, secretLine{i + 1, text})
		}
	}
	return lines, hasComments, err
}

func fitsHeader(secret string) bool {
	return secret != "" && !strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' })
}
