package store

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/primetime-cli/primetime/internal/userfs"
)

// The logs that a store may have.
const (
	AuditLog    = "audit"
	JournalLog  = "stack.journal"
	TimelineLog = "timeline" // what the runbooks have done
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
	file, err := userfs.Open(f.path(name), os.O_RDWR|os.O_APPEND)
	if err != nil {
		return err
	}
	if err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err == nil {
		err = dropTornLine(file)
	}
	if err == nil {
		_, err = file.Write(append(line, '\n'))
	}
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil || absent == nil {
		return err
	}
	return userfs.SyncDir(string(f))
}

// dropTornLine cuts off what a full disk or a power cut left unfinished, which would spoil the next line too.
func dropTornLine(file *os.File) error {
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil || size == 0 {
		return err
	}
	last := make([]byte, 1)
	if _, err := file.ReadAt(last, size-1); err != nil || last[0] == '\n' {
		return err
	}
	data, err := os.ReadFile(file.Name())
	if err != nil {
		return err
	}
	return file.Truncate(int64(bytes.LastIndexByte(data, '\n') + 1))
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
		case name == AuditLog || name == JournalLog || name == TimelineLog:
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
