// Package userfs writes private files durably. When root writes inside a user's folder, the user owns the result.
package userfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
)

// Adopt gives path the owner of the folder that holds it.
func Adopt(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	parent, err := os.Stat(filepath.Dir(path))
	if err != nil {
		return err
	}
	owner := parent.Sys().(*syscall.Stat_t)
	return os.Lchown(path, int(owner.Uid), int(owner.Gid))
}

// MkdirAll creates a folder and any missing parents.
func MkdirAll(dir string, mode fs.FileMode) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := MkdirAll(filepath.Dir(dir), mode); err != nil {
		return err
	}
	if err := os.Mkdir(dir, mode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return errors.Join(Adopt(dir), SyncDir(filepath.Dir(dir)))
}

// MkdirIgnored creates a private folder if need be, and has git ignore a pattern in it.
func MkdirIgnored(dir, pattern string) error {
	if err := MkdirAll(dir, 0o700); err != nil {
		return err
	}
	path := filepath.Join(dir, ".gitignore")
	rules, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return WriteFile(path, []byte(".gitignore\n"+pattern+"\n"))
	case err != nil || slices.Contains(strings.Fields(string(rules)), pattern):
		return err
	}
	return os.WriteFile(path, append(rules, "\n"+pattern+"\n"...), 0o600) // the user's own file keeps its mode
}

// Open opens or creates a private file.
func Open(path string, flag int) (*os.File, error) {
	file, err := os.OpenFile(path, flag|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	if err := Adopt(path); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// WriteFile replaces path atomically; the new content is on disk when it returns.
func WriteFile(path string, data []byte) error {
	return WriteStream(path, func(file io.Writer) error {
		_, err := file.Write(data)
		return err
	})
}

// WriteStream is WriteFile for content that write supplies. If that fails, path is left as it was.
func WriteStream(path string, write func(io.Writer) error) error {
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer pending.Cleanup()
	if err := Adopt(pending.Name()); err != nil {
		return err
	}
	if err := write(pending); err != nil {
		return err
	}
	if err := pending.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// SyncDir makes a folder's entries durable.
func SyncDir(dir string) error {
	handle, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer handle.Close()
	return handle.Sync()
}
