package remote

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/crypto/ssh"
	"golang.org/x/term"
)

// Attach runs a line, or a login shell if it is empty, on this process's own streams. It asks for a terminal if
// both input and output are one.
func (h *Host) Attach(ctx context.Context, line string) error {
	line = cmp.Or(line, `exec "$SHELL" -l`)
	input, output := int(os.Stdin.Fd()), int(os.Stdout.Fd())
	if !term.IsTerminal(input) || !term.IsTerminal(output) {
		return h.Run(ctx, Command{Line: line, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr})
	}
	if _, err := h.Client(ctx); err != nil { // while Ctrl-C still works
		return err
	}
	before, err := term.MakeRaw(input)
	if err != nil {
		return err
	}
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer func() {
		signal.Stop(resized)
		close(resized)
	}()
	err = h.Run(ctx, Command{Line: line, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, prepare: func(session *ssh.Session) error {
		go func() {
			for range resized {
				width, height, _ := term.GetSize(output)
				_ = session.WindowChange(height, width)
			}
		}()
		width, height, _ := term.GetSize(output)
		return session.RequestPty(cmp.Or(os.Getenv("TERM"), "xterm"), height, width, nil)
	}})
	return errors.Join(err, term.Restore(input, before))
}
