// Package remote runs commands and node operations over SSH, with the host key pinned.
package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/singleflight"

	"github.com/primetime-cli/primetime/internal/nodebin"
)

const (
	handshakeTimeout = 30 * time.Second
	keepAliveEvery   = 5 * time.Second
	keepAliveTimeout = 30 * time.Second
)

// ErrHostKey means that something other than the node answered at its address.
var ErrHostKey = errors.New("its SSH host key is not the one that it was created with, so nothing was sent to it")

// Host is one machine. Its connection is opened at first use and shared.
type Host struct {
	Dial    func(context.Context) (net.Conn, error)
	HostKey ssh.PublicKey
	Login   ssh.Signer
	Program nodebin.Program

	dialling singleflight.Group
	client   atomic.Pointer[ssh.Client]

	linesMu sync.Mutex
	idle    []*line
}

// Client returns the open connection, for callers that need a terminal.
func (h *Host) Client(ctx context.Context) (*ssh.Client, error) {
	// Callers share one attempt, and each waits for it no longer than its own deadline.
	attempt := h.dialling.DoChan("", func() (any, error) {
		if client := h.client.Load(); client != nil {
			return client, nil
		}
		return h.connect()
	})
	select {
	case result := <-attempt:
		return result.Val.(*ssh.Client), result.Err
	case <-ctx.Done():
		return nil, fmt.Errorf("no answer over SSH: %w", context.Cause(ctx))
	}
}

func (h *Host) connect() (*ssh.Client, error) {
	ctx, cancel := context.WithTimeout(context.Background(), handshakeTimeout)
	defer cancel()
	conn, err := h.Dial(ctx)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	pinned := ssh.FixedHostKey(h.HostKey)
	connection, channels, requests, err := ssh.NewClientConn(conn, "node", &ssh.ClientConfig{
		User: "root", Auth: []ssh.AuthMethod{ssh.PublicKeys(h.Login)}, HostKeyAlgorithms: []string{h.HostKey.Type()},
		HostKeyCallback: func(name string, address net.Addr, key ssh.PublicKey) error {
			if pinned(name, address, key) != nil {
				return ErrHostKey
			}
			return nil
		},
	})
	if !stop() {
		return nil, fmt.Errorf("no answer over SSH within %s", handshakeTimeout)
	} else if err != nil {
		return nil, err
	}
	client := ssh.NewClient(connection, channels, requests)
	h.client.Store(client)
	go h.watch(client)
	return client, nil
}

// watch drops a connection whose other end has died, so that a long step does not wait out its whole deadline.
func (h *Host) watch(client *ssh.Client) {
	go func() {
		_ = client.Wait()
		h.drop(client)
	}()
	for {
		time.Sleep(keepAliveEvery)
		silence := time.AfterFunc(keepAliveTimeout, func() { h.drop(client) })
		_, _, err := client.SendRequest("keepalive@openssh.com", true, nil)
		if silence.Stop(); err != nil {
			return
		}
	}
}

func (h *Host) drop(client *ssh.Client) {
	h.client.CompareAndSwap(client, nil)
	client.Close()
}

// Close ends the connection. The next command opens another.
func (h *Host) Close() {
	if client := h.client.Load(); client != nil {
		h.drop(client)
	}
}

// Command is a shell line and its streams, any of which may be nil.
type Command struct {
	Line           string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Interruptible has the command and its children terminated when the context ends. Others run on, unheard.
	Interruptible bool
	prepare       func(*ssh.Session) error
}

// ExitError is a command that ran and failed.
type ExitError struct{ Status int }

func (e ExitError) Error() string { return fmt.Sprintf("exit status %d", e.Status) }

// Run returns when the command or ctx ends, even if the node has stopped answering.
func (h *Host) Run(ctx context.Context, command Command) error {
	client, err := h.Client(ctx)
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- run(ctx, client, command) }()
	select {
	case err = <-done:
	case <-ctx.Done():
		if command.Interruptible { // for the signal to get out
			select {
			case <-done: //nolint:errcheck // the interruption is what gets reported
			case <-time.After(2 * time.Second):
			}
		}
	}
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok && ctx.Err() == nil {
		return ExitError{exit.ExitStatus()}
	} else if _, lost := errors.AsType[*ssh.ExitMissingError](err); lost && ctx.Err() == nil {
		return errors.New("the SSH connection was lost")
	}
	return errors.Join(context.Cause(ctx), err)
}

func run(ctx context.Context, client *ssh.Client, command Command) error {
	session, err := client.NewSession()
	if err != nil {
		return fmt.Errorf("the SSH connection was lost: %w", err)
	}
	defer session.Close()
	defer context.AfterFunc(ctx, func() {
		if command.Interruptible {
			_ = session.Signal(ssh.SIGTERM) // it may have ended
		}
		session.Close()
	})()
	session.Stdout, session.Stderr = command.Stdout, command.Stderr
	if command.prepare != nil {
		if err := command.prepare(session); err != nil {
			return err
		}
	}
	input, err := session.StdinPipe()
	if err != nil {
		return err
	}
	if err := session.Start(command.Line); err != nil {
		return err
	}
	// Fed by hand: the library would wait for the end of an input that the command never reads.
	source := &failureRecorder{Reader: command.Stdin}
	go func() {
		if source.Reader != nil {
			_, _ = io.Copy(input, source) // a write fails only once the command has ended
		}
		input.Close()
	}()
	err = session.Wait()
	if failure := source.failure(); failure != nil {
		return failure // the command saw only a short input, and may have taken it for whole
	}
	return err
}

type failureRecorder struct {
	io.Reader
	mu  sync.Mutex
	err error
}

func (r *failureRecorder) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && err != io.EOF { // only a bare EOF is a clean end
		r.mu.Lock()
		defer r.mu.Unlock()
		r.err = err
	}
	return n, err
}

func (r *failureRecorder) failure() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}
