// Package fault classifies errors by the exit code they earn.
package fault

import (
	"errors"
	"fmt"
)

// The exit codes that scripts rely on.
const (
	ExitFailed  = 1
	ExitUsage   = 2
	ExitRefused = 3
)

type coded struct {
	error
	code int
}

func (c coded) Unwrap() error { return c.error }

// Usage reports bad arguments or a bad config.
func Usage(format string, args ...any) error {
	return coded{fmt.Errorf(format, args...), ExitUsage}
}

// Refused reports that a safety gate stopped the command.
func Refused(format string, args ...any) error {
	return coded{fmt.Errorf(format, args...), ExitRefused}
}

// Passthrough is a remote command's exit code, which the CLI repeats without a message of its own.
type Passthrough int

func (p Passthrough) Error() string { return fmt.Sprintf("exit status %d", int(p)) }

// ExitCode returns the process exit code for err.
func ExitCode(err error) int {
	if err == nil {
		return 0
	}
	if c, ok := errors.AsType[coded](err); ok {
		return c.code
	}
	if p, ok := errors.AsType[Passthrough](err); ok {
		return int(p)
	}
	return ExitFailed
}
