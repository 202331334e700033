package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/fleet"
)

func (c *cli) run() *cobra.Command {
	var node string
	command := &cobra.Command{
		Use: "run -- COMMAND...", Short: "Run a task or a console in the live release, with the app's environment", Args: cobra.MinimumNArgs(1),
		Long:    "Run a task or a console in the live release, as the app, with a terminal if you have one. A command given as one\nword is a shell line.",
		Example: "  primetime run -- bin/rails console\n  primetime run --node web-2 -- 'ls incoming | wc -l'",
		RunE: c.onFleet(acting, func(ctx context.Context, f *fleet.Fleet, args []string) error {
			name, line, err := f.Task(ctx, node, commandLine(args))
			if err != nil {
				return err
			}
			return passThrough(name, f.Host(name).Attach(ctx, line))
		}),
	}
	command.Flags().StringVar(&node, "node", "", "the web `NODE` to run on (default: the first that has the live release)")
	return command
}
