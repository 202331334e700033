// Package system is the node program's access to its machine: commands, units and files.
package system

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/primetime-cli/primetime/internal/tail"
	"github.com/primetime-cli/primetime/internal/userfs"
	"github.com/primetime-cli/primetime/internal/wait"
)

// Hostname is the node's name.
func Hostname() string {
	name, _ := os.Hostname() // cannot fail on Linux
	return name
}

// Output runs a program and returns what it printed. A failure carries its complaint.
func Output(ctx context.Context, program string, args ...string) (string, error) {
	complaint := &tail.Buffer{Limit: 2000}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stderr, cmd.WaitDelay = complaint, time.Second
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", program, err, complaint)
	}
	return string(output), err
}

// Stream runs a program between two streams, either of which may be nil.
func Stream(ctx context.Context, input io.Reader, output io.Writer, program string, args ...string) error {
	complaint := &tail.Buffer{Limit: 2000}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = input, output, complaint, time.Second
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, complaint)
	}
	return nil
}

// Exists reports whether there is anything at path.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// CopyFile writes a file's content.
func CopyFile(to io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(to, file)
	return err
}

// WriteFile replaces a file atomically and durably.
func WriteFile(path string, content []byte, mode fs.FileMode) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	// Not renameio.WriteFile, which would keep the mode of the file that is there.
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithStaticPermissions(mode))
	if err != nil {
		return err
	}
	defer file.Cleanup()
	if _, err := file.Write(content); err != nil {
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return userfs.SyncDir(dir)
}

// WriteJSON replaces a file that only root may read.
func WriteJSON(path string, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return WriteFile(path, encoded, 0o600)
}

// ReadJSON reads a file that WriteJSON or the CLI wrote.
func ReadJSON[T any](path string) (value T, err error) {
	encoded, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(encoded, &value)
	}
	return value, err
}

// Link points a symbolic link at target, atomically and durably.
func Link(target, link string) error {
	if current, _ := os.Readlink(link); current == target {
		return nil
	}
	draft := filepath.Join(filepath.Dir(link), "."+rand.Text())
	if err := os.Symlink(target, draft); err != nil {
		return err
	}
	if err := os.Rename(draft, link); err != nil {
		return err
	}
	return userfs.SyncDir(filepath.Dir(link))
}

// Flush makes everything written to a folder's file system durable.
func Flush(dir string) error {
	handle, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer handle.Close()
	return unix.Syncfs(int(handle.Fd()))
}

// Lock waits for a named lock, which is held until it is closed or the process ends.
func Lock(ctx context.Context, name string) (io.Closer, error) {
	file, err := os.OpenFile("/run/primetime-"+name+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	err = wait.Until(ctx, 50*time.Millisecond, func() error {
		if syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
			return errors.New("an operation of an earlier command is still running on the node")
		}
		return nil
	})
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// HelperThreads is GOMAXPROCS for a daemon that wakes often for very little, since each spare thread spins when it does.
func HelperThreads() int { return max(1, runtime.NumCPU()/2) }
