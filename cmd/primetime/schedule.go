package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/internal/timetable"
)

func (c *cli) schedule() *cobra.Command {
	return parent("schedule", "Scale and tear down on time, with nobody there",
		&cobra.Command{Use: "show", Short: "Show each step, where it stands, and whether a timer is armed", Args: cobra.NoArgs, RunE: c.onFleet(looking, c.showSchedule)},
		c.runSchedule(), c.installSchedule(), c.removeSchedule(),
		&cobra.Command{
			Use: "postpone LENGTH|TIME", Short: "Move the teardown later", Args: cobra.MinimumNArgs(1),
			Example: "  primetime schedule postpone 6h\n  primetime schedule postpone 2027-03-09 09:00",
			RunE: c.onFleet(acting, func(_ context.Context, f *fleet.Fleet, args []string) error {
				until, err := f.Postpone(strings.Join(args, " "))
				if err != nil {
					return err
				}
				return c.reportLine(struct {
					Teardown time.Time `json:"teardown"`
				}{until}, "The teardown is now at %s, and is announced again before it.", until.Format(stepLayout))
			}),
		})
}

const stepLayout = "Mon 2006-01-02 15:04:05 MST"

func (c *cli) showSchedule(_ context.Context, f *fleet.Fleet, _ []string) error {
	schedule, err := f.Schedule()
	if err != nil {
		return err
	}
	if project, err := config.Load(c.file); err == nil && f.ScheduleDiffers(project) {
		c.progress.Warn("the config's event has edits that the fleet has not taken; `primetime up` takes them")
	}
	return c.report(schedule, func(w io.Writer) {
		for _, step := range schedule.Steps {
			fmt.Fprintf(w, "%s\t%s\t%s\n", step.At.Format(stepLayout), either(step.Down, "tear down", "scale to "+fmt.Sprint(step.Scale)), step.Outcome)
		}
		if auto := schedule.Autoscale; auto != nil {
			fmt.Fprintf(w, "Autoscaling keeps %d to %d web nodes.\n", auto.Min, auto.Max)
		}
		switch {
		case len(schedule.Steps) == 0 && schedule.Autoscale == nil:
			fmt.Fprintf(w, "%s has no schedule; it takes event.schedule at `primetime up`.\n", f.Name())
		case schedule.Armed:
			fmt.Fprintf(w, "\nArmed: the %s ran %s ago.\n", schedule.Timer.Who, time.Since(schedule.Timer.Heard).Round(time.Second))
		default:
			fmt.Fprintln(w, "\nNOT ARMED: no timer is running it. `primetime schedule install` arms it.")
		}
	})
}

// The callers that `schedule run --as` can be.
const (
	bySystemd = "timer"
	byGitHub  = "workflow"
)

func (c *cli) runSchedule() *cobra.Command {
	var caller string
	command := &cobra.Command{
		Use: "run", Short: "Do whatever is due, once; safe to call from anywhere at any time", Args: cobra.NoArgs,
		Example: "  primetime schedule run\n  primetime schedule run --as crontab",
		RunE: func(command *cobra.Command, _ []string) error {
			done, err := c.doWhatIsDue(command, caller)
			gone := errors.Is(err, store.ErrNoFleet)
			if gone && caller == bySystemd {
				_, err = c.disarm(command)
			} else if gone {
				err = nil
			}
			if err != nil {
				return err
			}
			return c.report(append([]timetable.Decision{}, done...), func(w io.Writer) {
				for _, d := range done {
					fmt.Fprintln(w, map[timetable.Action]string{
						timetable.Scale: fmt.Sprintf("Scaled to %d web nodes.", d.Nodes), timetable.Autoscale: fmt.Sprintf("Scaled to %d web nodes: %s.", d.Nodes, d.Reason),
						timetable.Warn: "Warned of " + fleet.Describe(d.Step) + ".", timetable.Down: "The fleet is torn down.", timetable.Defer: "Put off " + fleet.Describe(d.Step) + ": " + d.Reason + ".",
					}[d.Action])
				}
				if len(done) == 0 {
					fmt.Fprintln(w, either(gone, "Nothing to do: there is no fleet.", "Nothing is due."))
				}
			})
		},
	}
	command.Flags().StringVar(&caller, "as", "", "count as an armed timer, under this `NAME`; for your own cron or CI")
	return command
}

// doWhatIsDue opens the fleet afresh for each action, since one may make another due.
func (c *cli) doWhatIsDue(command *cobra.Command, caller string) (done []timetable.Decision, err error) {
	const mostActions = 4 // a scale step, a warning, the teardown, and finding the fleet gone
	for range mostActions {
		var d timetable.Decision
		err := c.onFleet(looking, func(ctx context.Context, f *fleet.Fleet, _ []string) (err error) {
			if caller != "" {
				err = f.NoteTimer(caller)
			}
			if err == nil {
				d, err = c.doNext(ctx, command, f)
			}
			return err
		})(command, nil)
		if err != nil || d.Action == timetable.Nothing {
			return done, err
		}
		if done = append(done, d); d.Action == timetable.Defer {
			break
		}
	}
	return done, nil
}

// doNext looks without the lock, so that a timer never stands in an operator's way, and decides again with it.
func (c *cli) doNext(ctx context.Context, command *cobra.Command, f *fleet.Fleet) (timetable.Decision, error) {
	d, err := f.Decide(ctx)
	if err == nil && d.Acts() {
		err = c.onFleet(changing, func(ctx context.Context, f *fleet.Fleet, _ []string) (err error) {
			if d, err = f.Decide(ctx); err != nil || !d.Acts() {
				return err
			}
			return f.Carry(ctx, d)
		})(command, nil)
	}
	if errors.Is(err, store.ErrLocked) {
		if d.Action == timetable.Autoscale { // which the next run thinks over again
			return timetable.Decision{Action: timetable.Nothing}, nil
		}
		d.Reason, _, _ = strings.Cut(err.Error(), ";")
		if d.Action, err = timetable.Defer, nil; time.Since(d.Step.At) < lockPatience {
			return d, nil
		}
	}
	if err == nil && d.Action == timetable.Defer {
		err = f.AlertOnce(ctx, "Put off: "+fleet.Describe(d.Step), "The reason: "+d.Reason+".\nIt is tried again at every run.")
	}
	return d, err
}

// lockPatience is how long a step waits for another command, perhaps another timer's, before anyone is told.
const lockPatience = 10 * time.Minute
