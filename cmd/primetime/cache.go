package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fleet"
)

func (c *cli) cache() *cobra.Command {
	paths := func(withQuery bool) cobra.PositionalArgs {
		return func(_ *cobra.Command, args []string) error {
			for _, path := range args {
				if err := config.CheckPath(path, withQuery); err != nil {
					return err
				}
			}
			return nil
		}
	}
	return parent("cache", "Empty or fill the page caches",
		&cobra.Command{
			Use: "purge [PATH...]", Short: "Drop cached pages from every layer", Args: paths(false),
			Example: "  primetime cache purge\n  primetime cache purge / '/events/*'",
			RunE: c.onFleet(acting, func(ctx context.Context, f *fleet.Fleet, args []string) error {
				purged, err := f.Purge(ctx, args)
				if err != nil {
					return err
				}
				return c.reportLine(purged, "Purged on %s and %s%s.", plural(purged.Nodes, "web node"), plural(purged.Balancers, "balancer"), either(purged.CDN, ", and at the CDN", ""))
			}),
		},
		&cobra.Command{
			Use: "warm [PATH...]", Short: "Fetch pages into the caches of every web node and balancer",
			Example: "  primetime cache warm\n  primetime cache warm /products/kettle",
			Args:    paths(true),
			RunE: c.onFleet(acting, func(ctx context.Context, f *fleet.Fleet, args []string) error {
				warmed, err := f.Warm(ctx, args)
				if err != nil {
					return err
				}
				err = c.report(warmed, func(w io.Writer) {
					fmt.Fprintf(w, "Stored %s on %s and %s.\n", plural(warmed.Stored, "URL"), plural(warmed.Nodes, "web node"), plural(warmed.Balancers, "balancer"))
					for _, url := range slices.Sorted(maps.Keys(warmed.Refused)) {
						fmt.Fprintf(w, "Not %s: %s.\n", url, warmed.Refused[url])
					}
				})
				if err == nil && len(warmed.Refused) > 0 {
					err = fmt.Errorf("%s cannot be cached", plural(len(warmed.Refused), "URL"))
				}
				return err
			}),
		})
}
