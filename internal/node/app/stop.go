package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/primetime-cli/primetime/internal/wait"
)

var caughtSignals = regexp.MustCompile(`SigCgt:\s+(\w+)`)

// Stop asks an app command to finish, and waits until it has. Signalling the shell that runs it would not reach
// it, and signalling everything would also kill the programs that its current job has started.
func Stop(ctx context.Context, mainPID string) error {
	main, err := strconv.Atoi(mainPID)
	if err != nil {
		return nil // it has ended by itself
	}
	read := func(pid int, name string) string {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name)) // a process may end at any moment
		return string(text)
	}
	targets := []int{main}
	var caught uint64
	if match := caughtSignals.FindStringSubmatch(read(main, "status")); match != nil {
		caught, _ = strconv.ParseUint(match[1], 16, 64)
	}
	if strings.HasPrefix(read(main, "cmdline"), "/bin/sh\x00-c\x00") && caught&(1<<(syscall.SIGTERM-1)) == 0 { // a shell with a trap has its own plan
		for child := range strings.FieldsSeq(read(main, fmt.Sprintf("task/%d/children", main))) {
			if pid, err := strconv.Atoi(child); err == nil {
				targets = append(targets, pid)
			}
		}
	}
	for _, pid := range targets {
		_ = syscall.Kill(pid, syscall.SIGTERM)
	}
	return wait.Until(ctx, 50*time.Millisecond, func() error {
		if slices.ContainsFunc(targets, func(pid int) bool { return read(pid, "cmdline") != "" }) {
			return errors.New("it is still running")
		}
		return nil
	})
}
