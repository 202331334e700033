package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/fleet"
)

func (c *cli) db() *cobra.Command {
	return parent("db", "Work with the database", &cobra.Command{
		Use: "shell [-- CLIENT-OPTION...]", Short: "Run SQL from standard input on the writer, as the app's user",
		Example: "  primetime db shell\n  echo 'SELECT COUNT(*) FROM orders' | primetime db shell -- --skip-column-names",
		RunE: c.onFleet(acting, func(ctx context.Context, f *fleet.Fleet, args []string) error {
			node, line, err := f.DatabaseShell(ctx, args)
			if err != nil {
				return err
			}
			return passThrough(node, f.Host(node).Attach(ctx, line))
		}),
	})
}
