package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/fleet"
)

func (c *cli) check() *cobra.Command {
	return &cobra.Command{
		Use: "check [PATH...]", Short: "Measure the running fleet, and say go or no-go", Example: "  primetime check\n  primetime check /products/kettle",
		Args: func(_ *cobra.Command, paths []string) (err error) {
			for _, path := range paths {
				err = cmp.Or(err, config.CheckPath(path, true))
			}
			return err
		},
		RunE: c.onBoth(looking, func(ctx context.Context, f *fleet.Fleet, project *config.Project, paths []string) error {
			readiness, err := f.Check(ctx, project, paths)
			if err != nil {
				return err
			}
			if err := c.report(readiness, func(w io.Writer) { printReadiness(w, readiness) }); err != nil || readiness.Go {
				return err
			}
			return fault.Passthrough(fault.ExitRefused)
		}),
	}
}

// printReadiness ends with the worst, which is what stays on the screen.
func printReadiness(w io.Writer, readiness fleet.Readiness) {
	counts := map[fleet.Grade]int{}
	for _, finding := range slices.Backward(readiness.Findings) {
		counts[finding.Grade]++
		fmt.Fprintf(w, "%s\t%s\t%s\n", either(finding.Grade == fleet.NoGo, "NO-GO", string(finding.Grade)), finding.Check, oneLine(finding.Evidence))
		if finding.Remedy != "" {
			fmt.Fprintf(w, "\t\t  -> %s\n", finding.Remedy)
		}
	}
	fmt.Fprintf(w, "\n%s, with %s and %s.\n", either(readiness.Go, "GO", "NO-GO"), plural(counts[fleet.NoGo], "fault"), plural(counts[fleet.Caution], "warning"))
}
