package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/health"
	"github.com/primetime-cli/primetime/internal/operator"
	"github.com/primetime-cli/primetime/internal/shell"
	"github.com/primetime-cli/primetime/runbooks"
)

// resumableFor keeps last week's half-done run from being taken for tonight's.
const resumableFor = 12 * time.Hour

func (c *cli) runRunbook() *cobra.Command {
	var dry, restart, resume, discard bool
	command := &cobra.Command{
		Use: "run RUNBOOK [INPUT=VALUE...]", Short: "Follow a runbook, or go on with one that stopped", Args: cobra.MinimumNArgs(1),
		Example: "  primetime runbook run site-overloaded --dry-run\n  primetime runbook run web-node-lost NODE=web-3",
		RunE: c.onFleet(looking, func(ctx context.Context, f *fleet.Fleet, args []string) error {
			r, err := c.runner(ctx, f, args[0])
			if err != nil {
				return err
			}
			given, err := givenInputs(f, r.Runbook, args[1:])
			if err != nil {
				return err
			}
			if err := c.startOrResume(ctx, f, r, given, restart, resume); err != nil {
				return err
			}
			maps.Copy(r.Values, given)
			r.Values["DISCARD_DATA"] = either(discard, "--discard-data", "")
			for _, input := range r.Inputs {
				if r.Values[input.Name] == "" {
					return fault.Usage("%s needs %s=VALUE: %s", r.Name, input.Name, input.Meaning)
				}
			}
			if dry {
				r.Say = func(text string) { fmt.Fprintln(c.out, c.progress.Redact(withoutPassword(text))) }
				r.Say(r.Title)
				r.Describe()
				return nil
			}
			c.progress.Println(r.Title)
			if err := r.Run(ctx); err != nil {
				return err
			}
			return c.reportLine(struct {
				Runbook string   `json:"runbook"`
				Acted   []string `json:"acted"`
			}{r.Name, append([]string{}, r.Acted...)}, "%s is done.", r.Name)
		}),
	}
	command.Flags().BoolVar(&dry, "dry-run", false, "show the steps, and run nothing")
	command.Flags().BoolVar(&restart, "restart", false, "start from the first step, even if a run has stopped halfway")
	command.Flags().BoolVar(&resume, "resume", false, "go on with a run that has stopped, however old it is")
	command.MarkFlagsMutuallyExclusive("restart", "resume")
	discardFlag(command, &discard)
	return command
}

// startOrResume takes a stopped run up only if it is of the same incident.
func (c *cli) startOrResume(ctx context.Context, f *fleet.Fleet, r *runbooks.Runner, given map[string]string, restart, resume bool) error {
	marks, err := f.RunbookMarks()
	if err != nil {
		return err
	}
	unfinished := !restart && !r.Finished && r.Values != nil
	stopped := unfinished && (resume || time.Since(r.Began) < resumableFor && !r.Overtaken(marks))
	if moves := slices.Contains(r.Treats, health.MoveIn) || slices.Contains(r.Treats, health.MoveBack); moves && unfinished && !stopped && len(r.Acted) > 0 {
		return fault.Refused("the run of %s has acted, and is not finished. To go on from where it stopped, pass --resume. "+
			"--restart loads the data again, over any order that its target has taken since", r.Began.Local().Format(time.DateTime))
	}
	status, node := f.Diagnosis(ctx), given["NODE"]
	for _, symptom := range status.Symptoms {
		if slices.Contains(r.Treats, symptom.Subject) && given["NODE"] == "" && (node == "" || stopped && symptom.Node == r.Values["NODE"]) {
			node = symptom.Node
		}
	}
	if !stopped || cmp.Or(node, r.Values["NODE"]) != r.Values["NODE"] {
		r.Progress = runbooks.Progress{Began: time.Now(), Values: f.RunbookInputs(status, node)}
		return nil
	}
	for name, value := range given {
		if value != r.Values[name] && r.HasUsed(name) {
			return fault.Usage("the run that stopped has already used another %s; leave it out to go on, or pass --restart", name)
		}
	}
	c.progress.Println(fmt.Sprintf("Going on with the run of %s; --restart starts afresh.", r.Began.Local().Format(time.TimeOnly)))
	return nil
}

func (c *cli) undoRunbook() *cobra.Command {
	return &cobra.Command{
		Use: "undo RUNBOOK", Short: "Take back what a runbook's last run did, the last step first", Args: cobra.ExactArgs(1),
		Example: "  primetime runbook undo site-overloaded",
		RunE: c.onFleet(looking, func(ctx context.Context, f *fleet.Fleet, args []string) error {
			r, err := c.runner(ctx, f, args[0])
			if err == nil && len(r.Acted) > 0 {
				err = c.confirm(ctx, fmt.Sprintf("Take back the run of %s?", r.Began.Local().Format(time.DateTime)))
			}
			undone := 0
			if err == nil && r.Values != nil {
				undone, err = r.Undo(ctx)
			}
			if err != nil {
				return err
			}
			return c.reportLine(struct {
				Undone int `json:"undone"`
			}{undone}, "%s taken back.", plural(undone, "step"))
		}),
	}
}

func givenInputs(f *fleet.Fleet, book *runbooks.Runbook, args []string) (map[string]string, error) {
	given, names := map[string]string{}, []string{"NODE"}
	for _, input := range book.Inputs {
		names = append(names, input.Name)
	}
	for _, arg := range args {
		name, value, assigns := strings.Cut(arg, "=")
		if !assigns || !slices.Contains(names, name) {
			return nil, fault.Usage("%q is not an input of %s; write NAME=VALUE, with one of: %s", name, book.Name, strings.Join(slices.Compact(names), ", "))
		}
		if given[name] = value; name == "NODE" {
			machine, err := f.Node(value)
			if given[name] = machine.Name; err != nil {
				return nil, err
			}
		}
	}
	return given, nil
}

func (c *cli) runner(ctx context.Context, f *fleet.Fleet, name string) (*runbooks.Runner, error) {
	book, err := c.findRunbook(name)
	if err != nil {
		return nil, err
	}
	self, err := c.selfOnFleet()
	progress, progressErr := f.RunbookProgress(book.Name)
	return &runbooks.Runner{
		Runbook: book, Progress: progress, Patience: 2 * time.Minute, Ask: c.asker(ctx), Say: func(text string) { c.progress.Println(withoutPassword(text)) },
		Record: func(progress runbooks.Progress, entry runbooks.Entry) {
			if entry.Text = withoutPassword(entry.Text); f.Gone() {
				return
			}
			if err := errors.Join(f.SaveRunbookProgress(book.Name, progress, entry.Outcome), f.Note(entry)); err != nil {
				c.progress.Warn("the timeline was not written: " + err.Error()) // which must not stop the cure
			}
		},
		Shell: func(ctx context.Context, script string, values map[string]string, quiet bool) error {
			// The function is what makes `primetime` mean this program and this fleet.
			cmd := operator.Command(ctx, "sh", "-ec", "primetime() { "+shell.Join(self...)+` "$@"; }`+"\n"+script)
			cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, 10*time.Second
			for name, value := range values {
				cmd.Env = append(cmd.Env, name+"="+value)
			}
			if !quiet {
				cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
			}
			if onTerminal() && !quiet {
				cmd.Stdin = os.Stdin
			}
			err := cmd.Run()
			if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == fault.ExitRefused {
				return fault.Refused("a command was refused")
			}
			return err
		},
	}, errors.Join(err, progressErr)
}
