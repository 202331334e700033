package main

import (
	"context"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/dashboard"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/health"
)

func (c *cli) dashboard() *cobra.Command {
	var port int
	command := &cobra.Command{
		Use: "dashboard", Short: "Serve a live page of the fleet on this machine, until Ctrl-C", Args: cobra.NoArgs,
		Example: "  primetime dashboard --port 8800",
		PreRunE: func(*cobra.Command, []string) error {
			if port < 0 || port > math.MaxUint16 {
				return fault.Usage("--port takes 1 to %d, or 0 for a free one", math.MaxUint16)
			}
			return nil
		},
		RunE: c.onFleet(looking, func(ctx context.Context, f *fleet.Fleet, _ []string) error {
			books := c.runbooks()
			d, err := dashboard.Listen(f, port, func(symptom health.Symptom) string { return strings.TrimSpace(suggestFor(books, symptom).arguments()) })
			if err != nil {
				return err
			}
			err = c.reportLine(struct {
				URL     string `json:"url"`
				Metrics string `json:"metrics"`
			}{d.URL(), d.MetricsURL()}, "%s", d.URL())
			if err != nil {
				return err
			}
			c.progress.Println("Whoever has that address on this machine can close the site. Prometheus can read " + d.MetricsURL())
			return d.Serve(ctx)
		}),
	}
	command.Flags().IntVar(&port, "port", 0, "the `PORT` on 127.0.0.1 (default: a free one)")
	return command
}
