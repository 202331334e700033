// Package tail keeps the end of a command's output, in bounded memory.
package tail

import (
	"strings"
	"sync"
)

// Buffer is a writer that remembers its last Limit bytes. It is safe for concurrent use.
type Buffer struct {
	Limit int

	mu      sync.Mutex
	data    []byte
	written int
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.written += len(p)
	if b.data = append(b.data, p...); len(b.data) > 2*b.Limit {
		b.data = append(b.data[:0], b.data[len(b.data)-b.Limit:]...)
	}
	return len(p), nil
}

// String returns what was kept, from the start of a line if the rest was dropped.
func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	text := strings.TrimRight(string(b.data[max(0, len(b.data)-b.Limit):]), " \r\n")
	if b.written <= b.Limit {
		return text
	}
	return "[...]\n" + text[strings.IndexByte(text, '\n')+1:]
}
