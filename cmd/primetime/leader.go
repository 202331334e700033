package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/fleet"
)

func (c *cli) leader() *cobra.Command {
	return &cobra.Command{
		Use: "leader [NODE]", Short: "Show which web node runs cron, or move it to another", Args: cobra.MaximumNArgs(1),
		Example: "  primetime leader\n  primetime leader web-2",
		RunE: func(command *cobra.Command, args []string) error {
			level := looking
			if len(args) > 0 {
				level = changing
			}
			return c.onFleet(level, func(ctx context.Context, f *fleet.Fleet, args []string) (err error) {
				var result struct {
					Leader string `json:"leader"`
				}
				if len(args) > 0 {
					result.Leader, err = f.MoveLeader(ctx, args[0])
				} else {
					result.Leader, err = f.Leader(ctx)
				}
				if err != nil {
					return err
				}
				return c.reportLine(result, "%s", result.Leader)
			})(command, args)
		},
	}
}
