package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/fleet"
)

func (c *cli) node() *cobra.Command {
	verb := func(name, short string, level reach, run func(*fleet.Fleet, context.Context, string) error) *cobra.Command {
		return &cobra.Command{Use: name + " NODE", Short: short, Example: "  primetime node " + name + " web-2", Args: cobra.ExactArgs(1), RunE: c.onFleet(level, func(ctx context.Context, f *fleet.Fleet, args []string) error {
			if err := run(f, ctx, args[0]); err != nil {
				return err
			}
			if c.json {
				return c.report(f.Status(ctx), nil)
			}
			return c.reportLine(nil, "%s %s.", args[0], map[string]string{
				"kill": "is powered off", "start": "is running", "drain": "is out of rotation", "undrain": "is back in rotation", "replace": "is a fresh clone",
			}[name])
		})}
	}
	var discard bool
	replace := verb("replace", "Empty a node, delete it, and clone another under its name", changing, func(f *fleet.Fleet, ctx context.Context, name string) error {
		return f.Replace(ctx, name, discard)
	})
	replace.Long = replace.Short + ".\nReplacing the only balancer, a replica, Redis or memcached interrupts what uses it."
	discardFlag(replace, &discard)
	return parent("node", "Kill, start, drain or replace one node",
		verb("kill", "Cut a node's power", acting, (*fleet.Fleet).Kill),
		verb("start", "Power a node on, and bring it back into service", changing, (*fleet.Fleet).Start),
		verb("drain", "Take a web node out of rotation; its worker carries on, and up leaves it so", changing, (*fleet.Fleet).Drain),
		verb("undrain", "Put a web node back in rotation", changing, (*fleet.Fleet).Undrain),
		replace, c.nodeJobs())
}

func (c *cli) nodeJobs() *cobra.Command {
	var heir string
	command := &cobra.Command{
		Use: "jobs NODE", Short: "Count the jobs due on a node's queue, even a dead one's, or move them", Args: cobra.ExactArgs(1),
		Example: "  primetime node jobs shop-web-3 --move-to shop-web-1",
		RunE: c.onFleet(acting, func(ctx context.Context, f *fleet.Fleet, args []string) error {
			queue, due, err := f.Jobs(ctx, args[0], heir)
			if err != nil {
				return err
			}
			outcome := ""
			if heir != "" {
				outcome = " The queue's jobs now belong to " + heir + "; scratch files were not moved."
			}
			return c.reportLine(struct {
				Queue   string `json:"queue"`
				Due     int    `json:"due"`
				MovedTo string `json:"moved_to,omitempty"`
			}{queue, due, heir}, "%s: %s due or running.%s", queue, plural(due, "job"), outcome)
		}),
	}
	command.Flags().StringVar(&heir, "move-to", "", "hand the queue's jobs to this `NODE`")
	return command
}
