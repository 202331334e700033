package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/remote"
	"github.com/primetime-cli/primetime/internal/shell"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks"
)

func (c *cli) exec() *cobra.Command {
	return &cobra.Command{
		Use: "exec NODE|ROLE -- COMMAND...", Short: "Run a command as root on one node, or on every node of a role", Args: cobra.MinimumNArgs(2),
		Long: "Run a command as root. On one node, its input, output and exit code pass through unchanged. On a role, or on all,\n" +
			"each line starts with its node's name. A command given as one word is a shell line. Ctrl-C ends it.",
		Example: "  primetime exec shop-web-1 -- df -h\n  primetime exec web -- 'mailq | tail -1'",
		RunE: c.onFleet(acting, func(ctx context.Context, f *fleet.Fleet, args []string) error {
			line := commandLine(args[1:])
			if machine, err := f.Node(args[0]); err == nil {
				command := remote.Command{Line: line, Stdin: os.Stdin, Stdout: c.out, Stderr: os.Stderr, Interruptible: true}
				return passThrough(machine.Name, f.Host(machine.Name).Run(ctx, command))
			}
			machines, err := f.Select(args[0])
			if err != nil {
				return err
			}
			var screen sync.Mutex
			return wait.Each(machines, func(machine stacks.Machine) error {
				stdout := &prefixer{to: c.out, screen: &screen, prefix: machine.Name + ": "}
				stderr := &prefixer{to: os.Stderr, screen: &screen, prefix: stdout.prefix}
				defer stdout.endLine()
				defer stderr.endLine()
				if err := f.Host(machine.Name).Run(ctx, remote.Command{Line: line, Stdout: stdout, Stderr: stderr, Interruptible: true}); err != nil {
					return fmt.Errorf("%s: %w", machine.Name, err)
				}
				return nil
			})
		}),
	}
}

func commandLine(words []string) string {
	if len(words) == 1 {
		return words[0]
	}
	return shell.Join(words...)
}

func passThrough(node string, err error) error {
	if exit, ran := errors.AsType[remote.ExitError](err); ran {
		return fault.Passthrough(exit.Status)
	} else if err != nil {
		return fmt.Errorf("%s: %w", node, err)
	}
	return nil
}

// prefixer writes whole lines, so that nodes do not garble each other's.
type prefixer struct {
	to      io.Writer
	screen  *sync.Mutex
	prefix  string
	partial []byte
}

func (p *prefixer) Write(data []byte) (int, error) {
	const longestLine = 1 << 20
	p.screen.Lock()
	defer p.screen.Unlock()
	for piece := range bytes.Lines(data) {
		if p.partial = append(p.partial, piece...); piece[len(piece)-1] == '\n' || len(p.partial) > longestLine {
			p.flush()
		}
	}
	return len(data), nil
}

func (p *prefixer) endLine() {
	p.screen.Lock()
	defer p.screen.Unlock()
	p.flush()
}

func (p *prefixer) flush() {
	if len(p.partial) > 0 {
		fmt.Fprintf(p.to, "%s%s\n", p.prefix, bytes.TrimSuffix(p.partial, []byte("\n")))
		p.partial = p.partial[:0]
	}
}
