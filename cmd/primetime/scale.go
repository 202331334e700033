package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fleet"
)

func (c *cli) scale() *cobra.Command {
	var web int
	var discard bool
	command := &cobra.Command{
		Use: "scale N", Short: "Set the number of web nodes", Example: "  primetime scale 20",
		Args: cobra.MatchAll(cobra.ExactArgs(1), func(_ *cobra.Command, args []string) (err error) {
			if web, err = strconv.Atoi(args[0]); err != nil || web < 1 || web > config.MaxWebNodes {
				return fmt.Errorf("%q is not a number of web nodes from 1 to %d; `primetime down` removes them all", args[0], config.MaxWebNodes)
			}
			return nil
		}),
		RunE: c.onFleet(changing, func(ctx context.Context, f *fleet.Fleet, _ []string) error {
			if err := f.Scale(ctx, web, discard); err != nil {
				return err
			}
			return c.reportFleet(ctx, f)
		}),
	}
	discardFlag(command, &discard)
	return command
}
