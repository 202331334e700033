package app

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
)

// get looks like a visitor's request that came in over HTTPS, which apps neither reject nor redirect. It fails at
// the given status or above.
func (s slot) get(ctx context.Context, process int, path string, failAt int) error {
	answer, err := system.Fetch(ctx, system.Direct, http.MethodGet, fmt.Sprintf("http://127.0.0.1:%d%s", nodeapi.Port(s.number, process), path),
		http.Header{"Host": {s.app.Host}, "X-Forwarded-Proto": {"https"}})
	switch {
	case err != nil:
		return fmt.Errorf("nothing answers on 127.0.0.1:$PORT (%w)", err)
	case answer.Code >= failAt:
		return fmt.Errorf("GET %s with Host: %s answered %d: %s", path, s.app.Host, answer.Code, answer.Start())
	}
	return nil
}

func (s slot) healthy(ctx context.Context, process int) error {
	if path := s.app.Processes[process].Health; path != "" {
		return s.get(ctx, process, path, http.StatusBadRequest)
	}
	return s.get(ctx, process, "/", http.StatusInternalServerError)
}

// smoke catches a release that is healthy and broken, even while there are no visitors to show it.
func (s slot) smoke(ctx context.Context, paths []string) error {
	view := func(on slot, path string) error { // each has its own time, or a page that hangs would use up the old release's
		ctx, cancel := context.WithTimeout(ctx, s.app.BootTimeout)
		defer cancel()
		return on.get(ctx, 0, path, http.StatusInternalServerError)
	}
	old := s.other()
	for _, path := range paths {
		if err := view(s, path); err != nil && old.running() && view(old, path) == nil {
			return fmt.Errorf("it is healthy, but fails a page that the old release serves: %w", err)
		}
	}
	return nil
}

const (
	threadedConcurrency = 64
	blockedFor          = 400 * time.Millisecond
)

// concurrency finds out whether a process takes one request at a time. Throttling a threaded one by mistake
// would be costly, so it must show that twice.
func (s slot) concurrency(ctx context.Context, process int) int {
	for range 2 {
		if !s.blocks(ctx, process) {
			return threadedConcurrency
		}
	}
	return 1
}

// blocks holds one request half sent, and reports whether a second is answered only after it.
func (s slot) blocks(ctx context.Context, process int) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	held, err := (&net.Dialer{}).DialContext(ctx, "tcp", fmt.Sprintf("127.0.0.1:%d", nodeapi.Port(s.number, process)))
	if err != nil {
		return false
	}
	defer context.AfterFunc(ctx, func() { held.Close() })()
	defer held.Close()
	fmt.Fprintf(held, "GET %s HTTP/1.1\r\nHost: %s\r\nX-Forwarded-Proto: https\r\nConnection: close\r\n", cmp.Or(s.app.Processes[process].Health, "/"), s.app.Host)
	second := make(chan time.Time, 1)
	go func() {
		_ = s.healthy(ctx, process)
		second <- time.Now()
	}()
	answered := false
	select {
	case <-second:
		answered = true
	case <-time.After(blockedFor):
	}
	fmt.Fprint(held, "\r\n")
	reader := bufio.NewReader(held)
	_, err = reader.Peek(1)
	first := time.Now()
	_, _ = io.Copy(io.Discard, reader)
	return !answered && err == nil && (<-second).After(first)
}
