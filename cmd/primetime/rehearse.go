package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/load"
	"github.com/primetime-cli/primetime/internal/report"
	"github.com/primetime-cli/primetime/internal/userfs"
)

func (c *cli) rehearse() *cobra.Command {
	var options fleet.RehearseOptions
	var output string
	command := &cobra.Command{
		Use: "rehearse", Short: "Send the expected crowd at the fleet, and find what it can take",
		Example: "  primetime rehearse\n  primetime rehearse --rate 200 --hold 5m",
		Args: cobra.MatchAll(cobra.NoArgs, func(command *cobra.Command, _ []string) error {
			if given := command.Flags().Changed("rate"); given && !(options.Rate >= 0.2 && options.Rate <= config.MaxVisitorsPerSecond) {
				return fmt.Errorf("--rate takes 0.2 to %d visitors a second", config.MaxVisitorsPerSecond)
			} else if options.Ramp < 0 || options.Hold < 4*time.Second || options.Ramp+options.Hold > 15*time.Minute {
				return errors.New("--hold takes 4s or more, and with --ramp at most 15m")
			}
			options.Ramp, options.Hold = options.Ramp.Round(time.Second), options.Hold.Round(time.Second)
			return nil
		}),
		RunE: c.onBoth(changing, func(ctx context.Context, f *fleet.Fleet, project *config.Project, _ []string) error {
			path, err := pagePath(f, output, "rehearsal.html")
			if err != nil {
				return err
			}
			options.Confirm = c.asker(ctx)
			verdict, err := f.Rehearse(ctx, project, options)
			if err != nil {
				return err
			}
			if err := userfs.WriteStream(path, report.Rehearsal{Verdict: verdict, Name: f.Name(), Written: time.Now()}.Write); err != nil {
				return err
			}
			err = c.report(struct {
				load.Verdict
				Report string `json:"report"`
			}{verdict, path}, func(w io.Writer) { printVerdict(w, verdict, path) })
			if err == nil && !verdict.Holds {
				return fault.Passthrough(fault.ExitRefused)
			}
			return err
		}),
	}
	command.Flags().Float64Var(&options.Rate, "rate", 0, "try one burst of `N` visitors a second, in place of the search")
	command.Flags().DurationVar(&options.Ramp, "ramp", 30*time.Second, "how long the burst takes to reach its rate")
	command.Flags().DurationVar(&options.Hold, "hold", 30*time.Second, "how long it stays there")
	command.Flags().StringSliceVar(&options.From, "from", nil, "the `NODES` or roles that send the crowd (default: an idle one, and more as needed)")
	outputFlag(command, &output)
	return command
}

func printVerdict(w io.Writer, v load.Verdict, path string) {
	fmt.Fprintf(w, "%s\n\n", v.Summary())
	row := func(when bool, label, format string, args ...any) {
		if when {
			fmt.Fprintf(w, label+"\t"+format+"\n", args...)
		}
	}
	row(v.Capacity > 0, "Capacity", "%.0f requests a second, with 95%% answered within %.0f ms", v.Requests, v.TargetMS)
	row(v.Bottleneck != "", "First bottleneck", "%s: %s", v.Bottleneck, v.Evidence)
	row(v.Nodes > 0, "Web nodes needed", "%d", v.Nodes)
	row(v.Nodes == 0 && v.Target == 0, "Web nodes needed", "set rehearsal.audience to find out")
	row(v.Admission != "", "Admission rate", "%s", v.Admission)
	if v.Burst != nil {
		row(true, "The burst", "to %.1f visitors a second: %s", v.Burst.Rate, v.Burst)
	}
	row(true, "Report", "%s", path)
	for _, note := range v.Notes {
		fmt.Fprintf(w, "\n%s\n", note)
	}
}
