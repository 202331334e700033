package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/fleet"
)

func (c *cli) emergency() *cobra.Command {
	var atCDN bool
	turn := func(on bool, use, short, outcome string) *cobra.Command {
		return &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: c.onFleet(acting, func(ctx context.Context, f *fleet.Fleet, _ []string) error {
			if err := f.Emergency(ctx, on, atCDN); err != nil {
				return err
			}
			return c.reportLine(struct {
				Emergency bool `json:"emergency"`
			}{on}, "%s", outcome)
		})}
	}
	on := turn(true, "on", "Answer every request with the emergency page", "The emergency page is on. It stops neither workers nor cron. `emergency bypass` lets you past it.")
	on.Example = "  primetime emergency on"
	on.Flags().BoolVar(&atCDN, "cdn", false, "show the CDN's page even though DNS leads to the old host")
	return parent("emergency", "Show every visitor the emergency page, or stop",
		on, turn(false, "off", "Let visitors through again", "The emergency page is off."),
		&cobra.Command{
			Use: "bypass", Short: "Print a secret link that lets your browser past the page and the waiting room for an hour", Args: cobra.NoArgs,
			RunE: c.onFleet(looking, func(_ context.Context, f *fleet.Fleet, _ []string) error {
				link := f.BypassLink()
				return c.reportLine(struct {
					URL string `json:"url"`
				}{link}, "%s", link)
			}),
		})
}
