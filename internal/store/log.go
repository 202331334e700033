package store

import "encoding/base64"

// Append adds an encrypted line to a log, and returns once it is durable. Any number of commands may do so at once.
func (s *Store) Append(name string, value any) error {
	sealed, err := s.seal(name, value)
	if err != nil {
		return err
	}
	return s.shelf.appendLine(name, base64.StdEncoding.AppendEncode(nil, sealed))
}

// ReadLog returns a log's lines.
func ReadLog[T any](s *Store, name string) ([]T, error) {
	lines, err := s.shelf.lines(name)
	if err != nil {
		return nil, err
	}
	values := make([]T, len(lines))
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

// RemoveLog deletes a log, if it exists.
func (s *Store) RemoveLog(name string) error { return s.shelf.removeLog(name) }
