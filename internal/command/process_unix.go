//go:build unix

package command

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
)

// killGroup ignores errors: all that they can say is that nothing is left to kill.
func killGroup(leader *os.Process) {
	_ = syscall.Kill(-leader.Pid, syscall.SIGKILL)
	_ = leader.Kill() // in case it has moved to another group
}

// checkScript finds the scripts that the kernel will refuse in spite of their
// mode, with an error as unhelpful as "no such file or directory".
func checkScript(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return nil // a program can be executable without being readable
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, 512))
	if err != nil {
		return err
	}
	line, _, _ := strings.Cut(string(start), "\n")
	line, isScript := strings.CutPrefix(line, "#!")
	words := strings.Fields(line)
	switch {
	case !isScript && bytes.IndexByte(start, 0) >= 0 && !bytes.HasPrefix(start, []byte("\xff\xfe")):
		return nil // a binary, since it has NULs and is not UTF-16
	case !isScript || len(words) == 0:
		return errors.New("a script must start with a line like #!/bin/sh, in UTF-8 without a byte order mark")
	case strings.HasSuffix(line, "\r"):
		return errors.New("its lines end in CRLF: save it with Unix line endings")
	}
	if _, err := os.Stat(words[0]); err != nil {
		return fmt.Errorf("its interpreter is missing: %w", err)
	}
	return nil
}
