package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fleet"
)

func (c *cli) deploy() *cobra.Command {
	var options fleet.DeployOptions
	command := &cobra.Command{
		Use: "deploy", Short: "Roll the project out as a new release", Args: cobra.NoArgs,
		Example: "  primetime deploy\n  primetime deploy --version 1.4.1 --all-at-once",
		RunE: c.onBoth(changing, func(ctx context.Context, f *fleet.Fleet, project *config.Project, _ []string) error {
			changed, err := f.Deploy(ctx, project, options)
			return c.reportRelease(ctx, f, changed, err)
		}),
	}
	command.Flags().StringVar(&options.Version, "version", "", "the release's `VERSION` (default: the git tag, or a generated one)")
	command.Flags().BoolVar(&options.AllowDowngrade, "allow-downgrade", false, "accept a version older than the live one")
	command.Flags().BoolVar(&options.MigrateLater, "migrate-later", false, "leave app.migrate to the next command that changes the fleet")
	command.Flags().BoolVar(&options.AllAtOnce, "all-at-once", false, "skip the canary and the batches; health checks still apply")
	return command
}

func (c *cli) rollback() *cobra.Command {
	return &cobra.Command{
		Use: "rollback [VERSION]", Short: "Go back to the last good release, or to the one named", Args: cobra.MaximumNArgs(1),
		Example: "  primetime rollback\n  primetime rollback 1.4.0",
		RunE: c.onFleet(changing, func(ctx context.Context, f *fleet.Fleet, args []string) error {
			changed, err := f.Rollback(ctx, append(args, "")[0])
			return c.reportRelease(ctx, f, changed, err)
		}),
	}
}

func (c *cli) reportRelease(ctx context.Context, f *fleet.Fleet, changed bool, err error) error {
	switch {
	case err != nil:
		return err
	case c.json:
		return c.report(f.Status(ctx), nil)
	case !changed:
		return c.reportLine(nil, "Nothing to do: release %s is already live.", f.Release())
	}
	return c.reportLine(nil, "Release %s is live at %s", f.Release(), f.Inventory().Entry.URL)
}

func (c *cli) releases() *cobra.Command {
	return &cobra.Command{
		Use: "releases", Short: "List the releases that can be gone back to", Args: cobra.NoArgs,
		RunE: c.onFleet(looking, func(_ context.Context, f *fleet.Fleet, _ []string) error {
			releases := f.Releases()
			return c.report(releases, func(w io.Writer) {
				fmt.Fprintln(w, "VERSION\tFILES\tDEPLOYED\tBY\tSTATE")
				for _, r := range releases {
					state := ""
					if r.Live {
						state = "live"
					} else if r.RolledBack {
						state = "rolled back"
					}
					fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", r.Version, r.ID, r.Deployed.Local().Format(time.DateTime), r.By, state)
				}
			})
		}),
	}
}
