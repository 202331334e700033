package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/fleet"
)

func (c *cli) emergency() *cobra.Command {
	turn := func(on bool, use, short, outcome string) *cobra.Command {
		return &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: c.onFleet(acting, func(ctx context.Context, f *fleet.Fleet, _ []string) error {
			if err := f.Emergency(ctx, on); err != nil {
				return err
			}
			return c.reportLine(struct {
				Emergency bool `json:"emergency"`
			}{on}, "%s", outcome)
		})}
	}
	return parent("emergency", "Show every visitor the emergency page, or stop",
		turn(true, "on", "Answer every request with the emergency page", "The emergency page is on. Workers and cron keep running."),
		turn(false, "off", "Let visitors through again", "The emergency page is off."))
}
