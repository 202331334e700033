package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/fleet"
)

func (c *cli) status() *cobra.Command {
	return &cobra.Command{
		Use: "status", Short: "Show every node's health", Args: cobra.NoArgs,
		RunE: c.onFleet(looking, func(ctx context.Context, f *fleet.Fleet, _ []string) error {
			status := f.Status(ctx)
			return c.report(status, func(w io.Writer) { printStatus(w, status) })
		}),
	}
}

func printStatus(w io.Writer, status fleet.Status) {
	fmt.Fprintf(w, "%s at %s, release %s\n", status.Name, cmp.Or(status.URL, "no address yet"), status.Release)
	if status.Emergency {
		fmt.Fprintln(w, "THE EMERGENCY PAGE IS ON. `primetime emergency off` ends it.")
	}
	if status.Standby {
		fmt.Fprintln(w, "THE FLEET IS IN STANDBY:", standbyMeans)
	}
	fmt.Fprintln(w, "\nNODE\tROLE\tHEALTH\tRELEASE\tNOTES")
	for _, node := range status.Nodes {
		var notes []string
		note := func(when bool, text string) {
			if when {
				notes = append(notes, text)
			}
		}
		note(node.CronLeader, "cron leader")
		note(node.Writer, "writer")
		note(node.Drained, "drained")
		note(node.Requests > 0, plural(node.Requests, "request")+" in flight")
		note(!node.Healthy, node.Problem)
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", node.Name, node.Role, either(node.Healthy, "healthy", "DOWN"), node.Release, strings.Join(notes, ", "))
	}
	for _, warning := range status.Warnings {
		fmt.Fprintf(w, "\nNote: %s.\n", warning)
	}
}
