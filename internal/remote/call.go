package remote

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/shell"
	"github.com/primetime-cli/primetime/internal/tail"
)

const (
	commandNotFound = 127
	inlineBytes     = 256 << 10
	errorBytes      = 6000
)

// Script runs a shell line, and returns the end of its output with any failure.
func (h *Host) Script(ctx context.Context, line string, stdin io.Reader) error {
	output := &tail.Buffer{Limit: 2000}
	if err := h.Run(ctx, Command{Line: line, Stdin: stdin, Stdout: output, Stderr: output}); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return nil
}

// Call runs an operation.
func (h *Host) Call[Request, Result any](ctx context.Context, op nodeapi.Op[Request, Result], request Request) (Result, error) {
	result, err := h.Send(ctx, op, request, nil)
	if exit, ok := errors.AsType[ExitError](err); ok && exit.Status == commandNotFound {
		if err := h.InstallProgram(ctx); err != nil {
			return result, err
		}
		return h.Send(ctx, op, request, nil)
	}
	return result, err
}

// Do runs an operation that has no result.
func (h *Host) Do[Request any](ctx context.Context, op nodeapi.Op[Request, nodeapi.None], request Request) error {
	_, err := h.Call(ctx, op, request)
	return err
}

// Send runs an operation that reads bulk input. An earlier Call must have put the node's program in place.
func (h *Host) Send[Request, Result any](ctx context.Context, op nodeapi.Op[Request, Result], request Request, bulk io.Reader) (result Result, err error) {
	output := new(bytes.Buffer)
	if sized, known := bulk.(interface{ Size() int64 }); bulk != nil && (!known || sized.Size() > inlineBytes) {
		err = h.operate(ctx, op.Name, request, bulk, output)
	} else {
		err = h.operateInline(ctx, op.Name, request, bulk, output)
	}
	if err == nil {
		err = gob.NewDecoder(output).Decode(&result)
	}
	return result, err
}

// Receive runs an operation that writes bulk output. An earlier Call must have put the node's program in place.
func (h *Host) Receive[Request any](ctx context.Context, op nodeapi.Stream[Request], request Request, bulk io.Writer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	return h.operate(ctx, op.Name, request, nil, cancelOnFailure{bulk, cancel})
}

// Converse runs an operation that reads and writes for as long as it likes. Its input cannot be sent twice, so it looks
// for the node program first, where Call just tries.
func (h *Host) Converse[Request any](ctx context.Context, op nodeapi.Stream[Request], request Request, input io.Reader, output io.Writer) error {
	if err := h.Run(ctx, Command{Line: "test -x " + h.Program.Path()}); errors.Is(err, ExitError{1}) {
		if err := h.InstallProgram(ctx); err != nil {
			return err
		}
	}
	return h.operate(ctx, op.Name, request, input, output)
}

// cancelOnFailure ends a command whose output has nowhere to go, which would otherwise block until its deadline.
type cancelOnFailure struct {
	to     io.Writer
	cancel context.CancelCauseFunc
}

func (c cancelOnFailure) Write(p []byte) (int, error) {
	n, err := c.to.Write(p)
	if err != nil {
		c.cancel(err)
	}
	return n, err
}

// encode returns an operation's input, and how long the node may take. The node gives up a little sooner than the
// caller, so that its own account of what it waited for arrives in time.
func encode(ctx context.Context, request any, bulk io.Reader) (input io.Reader, allowed time.Duration, err error) {
	deadline, bounded := ctx.Deadline()
	if !bounded {
		return nil, 0, errors.New("an operation was given no deadline")
	}
	allowed = time.Until(deadline)
	encoded := new(bytes.Buffer)
	err = gob.NewEncoder(encoded).Encode(request)
	if input = encoded; bulk != nil {
		input = io.MultiReader(encoded, bulk)
	}
	return input, allowed - min(allowed/10, 3*time.Second), err
}

func (h *Host) operateInline(ctx context.Context, name string, request any, bulk io.Reader, output *bytes.Buffer) error {
	input, allowed, err := encode(ctx, request, bulk)
	if err != nil {
		return err
	}
	whole, err := io.ReadAll(input)
	if err != nil {
		return err
	}
	reply, err := h.exchange(ctx, nodeapi.Request{Name: name, Allowed: allowed, Input: whole})
	output.Write(reply)
	return err
}

// operate gives an operation a process of its own, whose standard streams carry its bulk.
func (h *Host) operate(ctx context.Context, name string, request any, bulk io.Reader, output io.Writer) error {
	input, allowed, err := encode(ctx, request, bulk)
	if err != nil {
		return err
	}
	return h.runProgram(ctx, shell.Join("op", name, allowed.String()), input, output)
}

func (h *Host) runProgram(ctx context.Context, args string, input io.Reader, output io.Writer) error {
	complaint := &tail.Buffer{Limit: errorBytes}
	err := h.Run(ctx, Command{Line: "exec " + h.Program.Path() + " " + args, Stdin: input, Stdout: output, Stderr: complaint})
	if exit, ok := errors.AsType[ExitError](err); ok && exit.Status != commandNotFound && complaint.String() != "" {
		return errors.New(complaint.String())
	}
	return err
}

// InstallProgram puts this CLI's primetime-node on the host. Call does so by itself when it is missing.
func (h *Host) InstallProgram(ctx context.Context) error {
	// A cut-off upload fails gzip's check, and so is never renamed.
	script := fmt.Sprintf(`mkdir -p %s && new=$(mktemp %[2]s.XXXXXX) && { gzip -d >"$new" && chmod 755 "$new" && sync "$new" && mv "$new" %[2]s || { rm -f "$new"; false; }; }`,
		nodeapi.ProgramsDir, h.Program.Path())
	if err := h.Script(ctx, script, bytes.NewReader(h.Program.Gzipped)); err != nil {
		return fmt.Errorf("install primetime-node: %w", err)
	}
	return nil
}
