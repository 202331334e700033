package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/topology"
)

func upFlags(command *cobra.Command, options *fleet.UpOptions) *cobra.Command {
	command.Flags().StringVar(&options.Restore, "restore", "", "start from the backup `FILE` that down wrote, or from one at s3://")
	discardFlag(command, &options.Discard)
	return command
}

func (c *cli) plan() *cobra.Command {
	var options fleet.UpOptions
	return upFlags(&cobra.Command{
		Use: "plan", Short: "Show what up would do, and change nothing", Args: cobra.NoArgs,
		Long:    "Show the steps that up would run, and the price. With nodes powered off, it stops at powering them on.",
		Example: "  primetime plan\n  primetime plan --json",
		RunE: c.onProject(looking, func(ctx context.Context, f *fleet.Fleet, project *config.Project) error {
			planned, err := f.Plan(ctx, project, options)
			if err != nil {
				return err
			}
			cost, err := f.Quote(ctx, project)
			if err != nil {
				c.progress.Warn("the price is unknown: " + err.Error())
			}
			return c.report(struct {
				Steps []*plan.Step `json:"steps"`
				Cost  fleet.Cost   `json:"cost,omitzero"`
			}{append([]*plan.Step{}, planned.Steps...), cost}, func(w io.Writer) {
				if len(planned.Steps) == 0 {
					fmt.Fprintf(w, "Nothing to do: %s matches its config.\n", f.Name())
				}
				for _, step := range planned.Steps {
					fmt.Fprintln(w, step)
				}
				if cost.Currency != "" {
					fmt.Fprintln(w)
					printCost(w, cost)
				}
			})
		}),
	}, &options)
}

func (c *cli) up() *cobra.Command {
	var options fleet.UpOptions
	return upFlags(&cobra.Command{
		Use: "up", Short: "Create the fleet, or make it match the config", Args: cobra.NoArgs,
		Long:    "Create the fleet, or make it match the project. It also powers on dead nodes, and restarts a crashed cluster.",
		Example: "  primetime up\n  primetime up --restore backups/shop-20270308-150000.primetime.zip",
		RunE: c.onProject(changing, func(ctx context.Context, f *fleet.Fleet, project *config.Project) error {
			options.Confirm = c.asker(ctx)
			changed, err := f.Up(ctx, project, options)
			if err != nil {
				return err
			}
			if !changed {
				c.progress.Println("Nothing to do.")
			}
			return c.reportFleet(ctx, f)
		}),
	}, &options)
}

// reportFleet closes a command that has changed the fleet.
func (c *cli) reportFleet(ctx context.Context, f *fleet.Fleet) error {
	if c.json {
		return c.report(f.Status(ctx), nil)
	}
	if f.InEmergency() {
		c.progress.Warn("the emergency page is on; `primetime emergency off` ends it")
	}
	if f.InStandby() {
		c.progress.Warn("the fleet is in standby: " + standbyMeans)
	}
	inventory := f.Inventory()
	return c.reportLine(nil, "%s is up at %s with %d balancer, %d web and %d db nodes.", f.Name(), inventory.Entry.URL,
		len(inventory.Role(topology.Balancer)), inventory.Count(topology.Group{Role: topology.Web}), inventory.Count(topology.Group{Role: topology.DB}))
}

const standbyMeans = "no cron job or worker runs, and mail is caught. `primetime go-live` ends that."

func (c *cli) reopen() *cobra.Command {
	return &cobra.Command{
		Use: "reopen", Short: "Open a site that a final export or an interrupted command has left closed", Args: cobra.NoArgs,
		Example: "  primetime reopen",
		RunE: c.onFleet(changing, func(ctx context.Context, f *fleet.Fleet, _ []string) error {
			if err := f.Reopen(ctx); err != nil {
				return err
			}
			return c.reportFleet(ctx, f)
		}),
	}
}

func (c *cli) goLive() *cobra.Command {
	return &cobra.Command{
		Use: "go-live", Short: "End standby: start cron and the workers, and let mail out", Args: cobra.NoArgs,
		RunE: c.onFleet(changing, func(ctx context.Context, f *fleet.Fleet, _ []string) error {
			if f.InStandby() {
				if err := c.confirm(ctx, "Have the old host's cron jobs and workers stopped? If both run, customers may be charged twice."); err != nil {
					return err
				}
			}
			if err := f.GoLive(ctx); err != nil {
				return err
			}
			return c.reportFleet(ctx, f)
		}),
	}
}
