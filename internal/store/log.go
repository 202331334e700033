package store

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io/fs"
	"os"

	"github.com/primetime-cli/primetime/internal/userfs"
)

// Log is an append-only file of encrypted lines.
type Log struct {
	store *Store
	name  string
	file  *os.File
}

// CreateLog starts an empty log.
func (s *Store) CreateLog(name string) (*Log, error) { return s.openLog(name, os.O_TRUNC) }

// Append adds one line to a log, which any number of commands may do at once.
func (s *Store) Append(name string, value any) error {
	log, err := s.openLog(name, 0)
	if err != nil {
		return err
	}
	return errors.Join(log.Append(value), log.Close())
}

func (s *Store) openLog(name string, flag int) (*Log, error) {
	file, err := userfs.Open(s.path(name), os.O_WRONLY|os.O_APPEND|flag)
	if err != nil {
		return nil, err
	}
	return &Log{s, name, file}, userfs.SyncDir(s.location.dir())
}

// Append returns once value is on disk. It is safe for concurrent use.
func (l *Log) Append(value any) error {
	sealed, err := l.store.seal(l.name, value)
	if err != nil {
		return err
	}
	if _, err := l.file.Write(append(base64.StdEncoding.AppendEncode(nil, sealed), '\n')); err != nil {
		return err
	}
	return l.file.Sync()
}

// Close closes the log's file.
func (l *Log) Close() error { return l.file.Close() }

// ReadLog returns a log's complete lines. A last line torn by a crash was never acknowledged, and is dropped.
func ReadLog[T any](s *Store, name string) ([]T, error) {
	data, err := os.ReadFile(s.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	lines := bytes.Split(data, []byte("\n"))
	values := make([]T, len(lines)-1)
	for i := range values {
		sealed, err := base64.StdEncoding.AppendDecode(nil, lines[i])
		if err != nil {
			return nil, damaged(s.path(name))
		}
		if err := s.unseal(name, sealed, &values[i]); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// Remove deletes a file, if it exists.
func (s *Store) Remove(name string) error { return os.RemoveAll(s.path(name)) }
