package store

import (
	"bytes"
	"errors"
	"testing"
)

func TestALogOutlivesATornLine(t *testing.T) {
	for before, want := range map[string]string{"": "next", "to": "next", "whole\n": "whole next", "whole\nto": "whole next"} {
		f := folder(t.TempDir())
		err := errors.Join(f.write(AuditLog, []byte(before)), f.appendLine(AuditLog, []byte("next")))
		lines, readErr := f.lines(AuditLog)
		if got := string(bytes.Join(lines, []byte(" "))); got != want || err != nil || readErr != nil {
			t.Errorf("after %q: got %q, %v, %v", before, got, err, readErr)
		}
	}
}
