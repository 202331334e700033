package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/fleet"
)

func (c *cli) audit() *cobra.Command {
	return &cobra.Command{
		Use: "audit", Short: "Show who did what to the fleet", Args: cobra.NoArgs,
		RunE: c.onFleet(looking, func(_ context.Context, f *fleet.Fleet, _ []string) error {
			entries, err := f.Audit()
			if err != nil {
				return err
			}
			return c.report(entries, func(w io.Writer) {
				fmt.Fprintln(w, "TIME\tWHO\tRELEASE\tCOMMAND\tOUTCOME")
				for _, entry := range entries {
					fmt.Fprintf(w, "%s\t%s\t%s\t%.60s\t%s\n", entry.Time.Local().Format(time.DateTime), entry.Who, entry.Release, oneLine(entry.Command), entry.Outcome)
				}
			})
		}),
	}
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
