// Package relay carries connections and streams on to another place.
package relay

import (
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// Connect finds the other end for a connection. done, if not nil, is called once both have closed.
type Connect func(near net.Conn) (far net.Conn, done func(), err error)

// Serve relays until the listener is closed.
func Serve(listener net.Listener, connect Connect) {
	for {
		near, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(10 * time.Millisecond) // out of descriptors
			continue
		}
		go func() {
			defer near.Close()
			far, done, err := connect(near)
			if err != nil {
				return
			}
			if done != nil {
				defer done()
			}
			defer far.Close()
			var both sync.WaitGroup
			both.Go(func() { pipe(far, near) })
			pipe(near, far)
			both.Wait()
		}()
	}
}

var buffers = sync.Pool{New: func() any { return new([16 << 10]byte) }}

// pipe copies through a small buffer. Splicing would hold four more descriptors for every idle connection.
func pipe(to, from net.Conn) {
	buffer := buffers.Get().(*[16 << 10]byte)
	defer buffers.Put(buffer)
	if _, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, buffer[:]); err != nil {
		to.Close()
		return
	}
	_ = to.(interface{ CloseWrite() error }).CloseWrite()
}

// Pipe streams what produce writes into consume.
func Pipe(produce func(io.Writer) error, consume func(io.Reader) error) error {
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(produce(writer)) }()
	return consume(reader)
}
