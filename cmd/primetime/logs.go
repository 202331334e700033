package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/fleet"
)

func (c *cli) logs() *cobra.Command {
	var options fleet.LogOptions
	command := &cobra.Command{
		Use: "logs [NODE|ROLE]", Short: "Show the nodes' logs, merged by time", Args: cobra.MaximumNArgs(1),
		Example: "  primetime logs web --service app --follow\n  primetime logs shop-db-1 --lines 500",
		RunE: c.onFleet(looking, func(ctx context.Context, f *fleet.Fleet, args []string) error {
			machines, err := f.Select(append(args, "all")[0])
			if err != nil {
				return err
			}
			return f.Logs(ctx, machines, options, func(line fleet.LogLine) {
				if line.Message = c.progress.Redact(line.Message); c.json {
					_ = json.NewEncoder(c.out).Encode(line) // a closed pipe ends the process by itself
				} else {
					fmt.Fprintf(c.out, "%s %s %s: %s\n", line.Time.Format("Jan 02 15:04:05"), line.Node, line.Source, line.Message)
				}
			})
		}),
	}
	command.Flags().IntVarP(&options.Lines, "lines", "n", 100, "how many lines from each node")
	command.Flags().BoolVar(&options.Follow, "follow", false, "keep showing new lines")
	command.Flags().StringVarP(&options.Service, "service", "s", "", "only this `NAME`: "+strings.Join(fleet.LogServices(), ", "))
	return command
}
