package store

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/primetime-cli/primetime/internal/userfs"
)

// The logs that a store may have.
const (
	AuditLog   = "audit"
	JournalLog = "stack.journal"
)

// folder is a shelf on this machine.
type folder string

func (f folder) path(name string) string              { return filepath.Join(string(f), name) }
func (f folder) read(name string) ([]byte, error)     { return os.ReadFile(f.path(name)) }
func (f folder) write(name string, data []byte) error { return userfs.WriteFile(f.path(name), data) }
func (f folder) remove(name string) error             { return os.RemoveAll(f.path(name)) }
func (f folder) removeLog(name string) error          { return f.remove(name) }

func (f folder) appendLine(name string, line []byte) error {
	_, absent := os.Stat(f.path(name))
	file, err := userfs.Open(f.path(name), os.O_WRONLY|os.O_APPEND)
	if err != nil {
		return err
	}
	_, err = file.Write(append(line, '\n'))
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil || absent == nil {
		return err
	}
	return userfs.SyncDir(string(f))
}

func (f folder) lines(name string) ([][]byte, error) {
	data, err := f.read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	lines := bytes.Split(data, []byte("\n"))
	return lines[:len(lines)-1], err
}

func (f folder) names() (names []string, err error) {
	entries, err := os.ReadDir(string(f))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == lockFile }), err
}

func (f folder) clear() error {
	names, err := f.names()
	for _, name := range names {
		err = errors.Join(err, f.remove(name))
	}
	return err
}

// copyTo leaves out the header, which is what makes a copy count.
func (f folder) copyTo(other shelf) error {
	names, err := f.names()
	for _, name := range names {
		var data []byte
		var lines [][]byte
		switch {
		case err != nil || name == headerFile:
		case name == AuditLog || name == JournalLog:
			for lines, err = f.lines(name); err == nil && len(lines) > 0; lines = lines[1:] {
				err = other.appendLine(name, lines[0])
			}
		default:
			if data, err = f.read(name); err == nil {
				err = other.write(name, data)
			}
		}
	}
	return err
}
