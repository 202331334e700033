package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/primetime-cli/primetime/internal/dashboard"
	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/health"
	"github.com/primetime-cli/primetime/internal/report"
	"github.com/primetime-cli/primetime/internal/topology"
)

func (c *cli) status() *cobra.Command {
	var watch, metrics bool
	command := &cobra.Command{
		Use: "status", Short: "Show every node's health", Args: cobra.NoArgs,
		Long:    "Show every node's health, from one SSH round. It exits 0 whatever it finds.",
		Example: "  primetime status\n  primetime status --watch",
		RunE: c.onFleet(looking, func(ctx context.Context, f *fleet.Fleet, _ []string) error {
			if watch {
				return f.Watch(ctx, 2*time.Second, c.redraw)
			}
			status := f.Status(ctx)
			if metrics {
				return dashboard.WriteMetrics(c.out, status)
			}
			return c.report(status, func(w io.Writer) { printStatus(w, status) })
		}),
	}
	command.Flags().BoolVarP(&watch, "watch", "w", false, "show it again every two seconds, until Ctrl-C")
	command.Flags().BoolVar(&metrics, "prometheus", false, "print it as Prometheus metrics")
	return command
}

// redraw fits a terminal's height, at the cost of the nodes that are well.
func (c *cli) redraw(status fleet.Status) {
	if c.json {
		_ = json.NewEncoder(c.out).Encode(status) // a closed pipe ends the process by itself
		return
	}
	hidden := 0
	if _, height, err := term.GetSize(int(os.Stdout.Fd())); err == nil {
		fmt.Fprint(c.out, "\x1b[H\x1b[2J")
		for i := len(status.Nodes) - 1; i >= 0 && len(status.Nodes) > height-10-2*len(status.Warnings); i-- {
			if node := status.Nodes[i]; node.Kind == topology.Web && node.Healthy && len(node.Flags) == 0 {
				status.Nodes, hidden = slices.Delete(status.Nodes, i, i+1), hidden+1
			}
		}
	}
	_ = c.report(nil, func(w io.Writer) {
		fmt.Fprint(w, time.Now().Format(time.TimeOnly+"  "))
		printStatus(w, status)
		fmt.Fprintln(w, either(hidden > 0, fmt.Sprintf("and %d more web nodes, all healthy", hidden), ""))
	})
}

func healthWord(node fleet.NodeStatus) string {
	switch {
	case node.Problem == health.Stopped:
		return "closed"
	case !node.Healthy:
		return "DOWN"
	case len(node.Flags) > 0:
		return "FLAGGED"
	}
	return "healthy"
}

func printStatus(w io.Writer, status fleet.Status) {
	fmt.Fprintf(w, "%s at %s, release %s\n", status.Name, cmp.Or(status.URL, "no address yet"), status.Release)
	if status.Emergency {
		fmt.Fprintln(w, "THE EMERGENCY PAGE IS ON. `primetime emergency off` ends it.")
	}
	if status.Standby {
		fmt.Fprintln(w, "THE FLEET IS IN STANDBY:", standbyMeans)
	}
	if t := status.Traffic; t.Known {
		fmt.Fprintf(w, "%s requests and %s errors a second, %.0f%% cached; the app takes %s ms, with %s queueing; %s and %s waiting\n",
			report.Number(t.Requests), report.Number(t.Errors), 100*t.HitRate(), report.Number(t.LatencyMS), report.Number(t.Queued), plural(t.Jobs, "job"), plural(t.Mail, "mail"))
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
		notes = append(notes, node.Flags...)
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", node.Name, node.Role, healthWord(node), node.Release, strings.Join(notes, ", "))
	}
	if len(status.Symptoms) > 0 {
		fmt.Fprintf(w, "\nMost urgent: %s. See `primetime runbook suggest`.\n", status.Symptoms[0])
	}
	for _, warning := range status.Warnings {
		fmt.Fprintf(w, "\nNote: %s.\n", warning)
	}
}
