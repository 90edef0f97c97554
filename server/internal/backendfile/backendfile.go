// Package backendfile reads the YAML file that --backends names. It checks the
// file's form, and tells those who check its meaning which line a key is on.
package backendfile

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/orderd/orderd/internal/textfile"
)

// File is a backends file. Its zero value has no backends and no steps.
type File struct {
	Backends map[string]Backend `yaml:"backends"`
	Steps    []Step             `yaml:"steps"`

	name, dir string
	root      *yaml.Node
}

// Backend is one entry of "backends". A pointer is nil if its key was left out.
type Backend struct {
	URL     string `yaml:"url"`
	Command string `yaml:"command"`
	GRPC    string `yaml:"grpc"`
	Fetch   bool   `yaml:"fetch"`

	CallbackTimeout  *time.Duration `yaml:"callback_timeout"`
	HeartbeatTimeout *time.Duration `yaml:"heartbeat_timeout"`
	Timeout          *time.Duration `yaml:"timeout"`
	MaxAttempts      *Count         `yaml:"max_attempts"`
	TokenFile        string         `yaml:"token_file"`

	SecretFile    string `yaml:"secret_file"`
	StrictReplies *bool  `yaml:"strict_replies"`

	TLSCA      string `yaml:"tls_ca"`
	Plaintext  *bool  `yaml:"plaintext"`
	BearerFile string `yaml:"bearer_file"`
}

// Count is a whole number. Into a plain int, the YAML library would read 1.000 as 1.
type Count int

// UnmarshalYAML refuses a number with a point.
func (c *Count) UnmarshalYAML(node *yaml.Node) error {
	if node.ShortTag() != "!!int" {
		return fmt.Errorf("line %d: expected %s", node.Line, expected["int"])
	}
	return node.Decode((*int)(c))
}

// Step is one entry of "steps".
type Step struct {
	Name     string            `yaml:"name"`
	Backend  string            `yaml:"backend"`
	Undo     string            `yaml:"undo"`
	Accounts map[string]string `yaml:"accounts"`
}

// Read returns the file, or the first fault in its form.
func Read(name string) (*File, error) {
	content, err := textfile.Read(name)
	if err != nil {
		return nil, err
	}
	f := &File{name: name, root: new(yaml.Node)}
	if f.dir, err = filepath.Abs(filepath.Dir(name)); err != nil {
		return nil, err
	}
	// The file is decoded twice, because only nodes know their lines, and only a decoder refuses unknown keys.
	if err := yaml.Unmarshal([]byte(content), f.root); err != nil {
		return nil, f.reword(err)
	}
	if len(f.root.Content) == 0 {
		return nil, fmt.Errorf("%s is empty but for blank lines and # comments", name)
	}
	f.root = f.root.Content[0]
	if err := f.refuseBlanks(f.root, "the file"); err != nil {
		return nil, err
	}
	decoder := yaml.NewDecoder(strings.NewReader(content))
	decoder.KnownFields(true)
	if err := decoder.Decode(f); err != nil {
		return nil, f.reword(err)
	}
	var rest yaml.Node
	switch err := decoder.Decode(&rest); {
	case errors.Is(err, io.EOF):
		return f, nil
	case err != nil:
		return nil, f.reword(err)
	default:
		return nil, fmt.Errorf("%s: a second document begins here, and only one is read", f.line(rest.Line))
	}
}

// refuseBlanks catches what a template leaves of a variable that is not set. Once decoded, it would look left out.
func (f *File) refuseBlanks(node *yaml.Node, what string) error {
	if node.Kind == yaml.ScalarNode && (node.Value == "" || node.ShortTag() == "!!null") {
		return fmt.Errorf("%s: %s is empty: give it a value, or leave it out", f.line(node.Line), what)
	}
	for i, child := range node.Content {
		what := "an entry"
		if node.Kind == yaml.MappingNode && i%2 == 1 {
			what = strconv.Quote(node.Content[i-1].Value)
		}
		if err := f.refuseBlanks(child, what); err != nil {
			return err
		}
	}
	return nil
}

var (
	yamlFault  = regexp.MustCompile(`line (\d+): (.*)`)
	unknownKey = regexp.MustCompile(`^field (.*) not found in type .*`)
	wrongType  = regexp.MustCompile(`^cannot unmarshal .* into (\S+)$`)
	// expected says what a value of each Go type looks like in the file.
	expected = map[string]string{
		"time.Duration": "a duration, such as 90s or 8h", "int": "a whole number", "bool": "true or false",
		"string": "a single value", "[]backendfile.Step": "a list of steps, each after a dash",
	}
)

// reword turns the YAML library's first complaint, which speaks of Go types, into one about the file.
func (f *File) reword(err error) error {
	fault := yamlFault.FindStringSubmatch(err.Error())
	if fault == nil {
		return fmt.Errorf("%s: %w", f.name, err)
	}
	line, _ := strconv.Atoi(fault[1])
	problem := unknownKey.ReplaceAllString(fault[2], `unknown key "$1"`)
	if strings.Contains(problem, "cannot start any token") {
		problem += ": indent with spaces and not tabs, and quote a value that begins with a symbol"
	}
	if wrong := wrongType.FindStringSubmatch(problem); wrong != nil {
		problem = "expected keys with values, such as {key: value}"
		if form, ok := expected[wrong[1]]; ok {
			problem = "expected " + form
		}
	}
	return fmt.Errorf("%s: %s", f.line(line), problem)
}

// Path returns where a path in the file leads. An empty one stays empty.
func (f *File) Path(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(f.dir, path)
}

// Locate names the line of a value, given the keys and list indexes that lead to it.
// If the value is not written out, that is the line of the nearest one around it.
func (f *File) Locate(keys ...string) string {
	node, line := f.root, f.root.Line
	for _, key := range keys {
		start, value := child(node, key)
		if value == nil {
			break
		}
		node, line = value, start.Line
	}
	return f.line(line)
}

// child returns an entry of a map or a list, and the node with which that entry starts.
func child(parent *yaml.Node, key string) (start, value *yaml.Node) {
	for i, node := range parent.Content {
		switch {
		case parent.Kind == yaml.SequenceNode && strconv.Itoa(i) == key:
			return node, node
		case parent.Kind == yaml.MappingNode && i%2 == 0 && node.Value == key:
			return node, parent.Content[i+1]
		}
	}
	return nil, nil
}

func (f *File) line(number int) string { return fmt.Sprintf("line %d of %s", number, f.name) }
