//go:build drills

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"time"
)

// killWhen cuts a command off once something has happened.
func (f *fleet) killWhen(what string, happened func() bool, args ...string) {
	f.t.Helper()
	cmd, progress := f.command(args...), must(os.Create(f.progressFile()))
	defer progress.Close()
	cmd.Stderr = progress
	check(f.t, cmd.Start())
	for deadline := time.Now().Add(2 * time.Minute); !happened(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Errorf("%v did not get as far as %s:\n%s", args, what, must(os.ReadFile(progress.Name())))
			break
		}
	}
	check(f.t, cmd.Process.Kill())
	if _ = cmd.Wait(); cmd.ProcessState.Exited() {
		f.t.Fatalf("%v ended before it was killed at %s", args, what)
	}
}

// killAfter kills a command once it has reported a step.
func (f *fleet) killAfter(step string, args ...string) {
	f.t.Helper()
	f.killWhen(step, func() bool { return strings.Contains(string(must(os.ReadFile(f.progressFile()))), step) }, args...)
}

// killAtDestruction kills a command as soon as one of the fleet's nodes is gone.
func (f *fleet) killAtDestruction(nodes int, args ...string) {
	f.t.Helper()
	machines := filepath.Join(localRoot(), "fleets", f.rememberID(), "machines/[^.]*")
	f.killWhen("a node to go", func() bool { return len(must(filepath.Glob(machines))) < nodes }, args...)
}

func (f *fleet) progressFile() string { return filepath.Join(filepath.Dir(f.dir), "progress") }
