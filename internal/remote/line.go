package remote

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"io"

	"github.com/primetime-cli/primetime/internal/nodeapi"
)

// line is a running primetime-node that takes one small operation after another. Starting a shell and the
// program for each would cost more than most operations do.
type line struct {
	requests *gob.Encoder
	replies  *gob.Decoder
	hangUp   context.CancelFunc
	ended    chan struct{}
	err      error // why, once it has ended
}

func (h *Host) takeLine() *line {
	h.linesMu.Lock()
	defer h.linesMu.Unlock()
	for len(h.idle) > 0 {
		l := h.idle[len(h.idle)-1]
		h.idle = h.idle[:len(h.idle)-1]
		select {
		case <-l.ended:
		default:
			return l
		}
	}
	input, requests := io.Pipe()
	replies, output := io.Pipe()
	ctx, hangUp := context.WithCancel(context.Background())
	l := &line{requests: gob.NewEncoder(requests), replies: gob.NewDecoder(replies), hangUp: hangUp, ended: make(chan struct{})}
	go func() {
		defer input.Close()
		defer output.Close()
		defer close(l.ended)
		l.err = h.runProgram(ctx, "serve", input, output)
	}()
	return l
}

func (h *Host) exchange(ctx context.Context, request nodeapi.Request) ([]byte, error) {
	if _, err := h.Client(ctx); err != nil { // so that dialling obeys this caller's deadline
		return nil, err
	}
	l := h.takeLine()
	stop := context.AfterFunc(ctx, l.hangUp)
	var reply nodeapi.Reply
	err := l.requests.Encode(request)
	if err == nil {
		err = l.replies.Decode(&reply)
	}
	if !stop() {
		return nil, context.Cause(ctx)
	} else if err != nil {
		l.hangUp()
		<-l.ended
		return nil, cmp.Or(l.err, err)
	}
	h.linesMu.Lock()
	defer h.linesMu.Unlock()
	if h.idle = append(h.idle, l); reply.Error != "" {
		return nil, errors.New(reply.Error)
	}
	return reply.Output, nil
}
