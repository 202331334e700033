package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/fleet"
)

func (c *cli) cost() *cobra.Command {
	return &cobra.Command{
		Use: "cost", Short: "Show what the fleet has cost so far, and will until its teardown", Args: cobra.NoArgs,
		RunE: c.onFleet(looking, func(_ context.Context, f *fleet.Fleet, _ []string) error {
			cost := f.Cost()
			if cost.Currency == "" && len(cost.Unpriced) == 0 {
				return c.reportLine(cost, "%s has no machine that Primetime is billed for.", f.Name())
			}
			return c.report(cost, func(w io.Writer) { printCost(w, cost) })
		}),
	}
}

func printCost(w io.Writer, cost fleet.Cost) {
	fmt.Fprintf(w, "Each hour:\t%.3f %s\nSo far:\t%.2f %[2]s\n", cost.Hourly, cost.Currency, cost.SoFar)
	if cost.Teardown.IsZero() {
		fmt.Fprintf(w, "Each day:\t%.2f %s, until `primetime down`\n", 24*cost.Hourly, cost.Currency)
	} else {
		fmt.Fprintf(w, "In all:\t%.2f %s, by the teardown on %s\n", cost.SoFar+cost.Ahead, cost.Currency, cost.Teardown.Format("2006-01-02 15:04 MST"))
	}
	fmt.Fprintln(w, "These are list prices, without tax, traffic, snapshots and builders.")
	if len(cost.Unpriced) > 0 {
		fmt.Fprintf(w, "Not counted, because the provider gave no price: %s.\n", strings.Join(cost.Unpriced, ", "))
	}
}
