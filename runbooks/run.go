package runbooks

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/wait"
)

// Outcome is how a step ended.
type Outcome string

// Started alone is left by a run that was killed.
const (
	Started Outcome = "started"
	Done    Outcome = "done"
	Skipped Outcome = "skipped"
	Stopped Outcome = "stopped"
	Undone  Outcome = "undone"
)

// Entry is a line of the timeline. It is stored.
type Entry struct {
	Time    time.Time `json:"time"`
	Who     string    `json:"who"`
	Runbook string    `json:"runbook"`
	Text    string    `json:"text"`
	Outcome Outcome   `json:"outcome"`
}

// Progress is how far a run has got. It is stored.
type Progress struct {
	// Values are as they were at the start, so that "twice the nodes" means the same after an interruption.
	Values map[string]string `json:"values"`
	Began  time.Time         `json:"began"`
	// Passed and Acted hold steps' titles, which outlast a mended script. Acted is those that undo applies to.
	Passed   []string `json:"passed"`
	Acted    []string `json:"acted"`
	Finished bool     `json:"finished"`
	// Left has some of the variables as they were when the run stopped.
	Left map[string]string `json:"left,omitempty"`
}

// Runner runs one runbook.
type Runner struct {
	*Runbook
	Progress
	// Shell runs a script with the inputs in its environment.
	Shell func(ctx context.Context, script string, inputs map[string]string, quiet bool) error
	Ask   func(question string) error
	Say   func(text string)
	// Record saves the progress, and adds to the timeline.
	Record func(Progress, Entry)
	// Patience is how long a verification may take to come true.
	Patience time.Duration
}

func (r *Runner) note(text string, outcome Outcome) {
	r.Record(r.Progress, Entry{Time: time.Now().UTC(), Runbook: r.Name, Text: text, Outcome: outcome})
}

// fill is for showing. Scripts get their inputs as variables, never as text.
func (r *Runner) fill(text string) string {
	return variable.ReplaceAllStringFunc(text, func(reference string) string {
		if value, known := r.Values[strings.Trim(reference, "${}")]; known {
			return value
		}
		return reference
	})
}

var variable = regexp.MustCompile(`\$(\w+|\{\w+\})`)

func (r *Runner) announce(index int) {
	r.Say(strings.TrimRight(fmt.Sprintf("\n%d of %d: %s\n%s", index+1, len(r.Steps), r.Steps[index].Title, r.fill(r.Steps[index].Prose)), "\n"))
}

func (r *Runner) show(block Block) {
	r.Say(fmt.Sprintf("  %-7s %s", block.Kind, strings.ReplaceAll(r.fill(block.Text), "\n", "\n          ")))
}

// Describe is the dry run. It runs nothing, not even a check.
func (r *Runner) Describe() {
	for i, step := range r.Steps {
		if !slices.Contains(r.Passed, r.key(i)) {
			r.announce(i)
			for _, block := range step.Blocks {
				r.show(block)
			}
		}
	}
}

func (r *Runner) key(index int) string { return fmt.Sprintf("%d. %s", index+1, r.Steps[index].Title) }

// HasUsed reports whether a step that has acted, and passed, names a variable.
func (r *Runner) HasUsed(name string) bool {
	for i, step := range r.Steps {
		if slices.Contains(r.Passed, r.key(i)) && slices.Contains(r.Acted, r.key(i)) && step.names(name) {
			return true
		}
	}
	return false
}

// Overtaken reports whether a variable that the runbook names has changed since the run stopped.
func (r *Runner) Overtaken(now map[string]string) bool {
	for name, left := range r.Left {
		if now[name] != left && slices.ContainsFunc(r.Steps, func(step Step) bool { return step.names(name) }) {
			return true
		}
	}
	return false
}

func (s Step) names(variable string) bool {
	reference := regexp.MustCompile(`\$\{?` + regexp.QuoteMeta(variable) + `\b`)
	return slices.ContainsFunc(s.Blocks, func(block Block) bool { return reference.MatchString(block.Text) })
}

// Run carries on from the first step that has not passed.
func (r *Runner) Run(ctx context.Context) error {
	for i := range r.Steps {
		if slices.Contains(r.Passed, r.key(i)) {
			continue
		}
		r.announce(i)
		outcome, err := r.step(ctx, i)
		if err = cmp.Or(context.Cause(ctx), err); err != nil {
			r.note(r.key(i)+": "+err.Error(), Stopped)
			return fmt.Errorf("%s stopped at step %s: %w\nRun it again to go on from there, or take it back with `primetime runbook undo %[1]s`", r.Name, r.key(i), err)
		}
		r.Passed, r.Finished = append(r.Passed, r.key(i)), i == len(r.Steps)-1
		r.note(r.key(i), outcome)
	}
	return nil
}

func (r *Runner) step(ctx context.Context, index int) (Outcome, error) {
	begun := slices.Contains(r.Acted, r.key(index))
	for _, block := range r.Steps[index].Blocks {
		run := func(quiet bool) error { return r.Shell(ctx, block.Text, r.Values, quiet) }
		var err error
		switch block.Kind {
		case Undo:
		case When:
			if !begun && run(true) != nil { // half of its own work may have made the condition false
				r.Say("  not needed")
				return Skipped, nil
			}
		case Confirm:
			err = r.Ask(r.fill(block.Text))
		case Check:
			if r.show(block); run(false) != nil {
				err = fault.Refused("its check has failed")
			}
		case Run:
			if r.show(block); !slices.Contains(r.Acted, r.key(index)) {
				r.Acted = append(r.Acted, r.key(index))
			}
			r.note(r.key(index)+": "+r.fill(block.Text), Started)
			err = run(false)
		case Verify:
			r.show(block)
			patience, cancel := context.WithTimeout(ctx, r.Patience)
			if err = wait.Until(patience, 3*time.Second, func() error { return run(true) }); err != nil && ctx.Err() == nil && run(false) != nil {
				err = fmt.Errorf("it did not come true within %s", r.Patience)
			} else {
				err = nil
			}
			cancel()
		}
		if err != nil {
			return Stopped, err
		}
	}
	return Done, nil
}

// Undo takes back the steps that have acted, the last first, and returns how many had something to take back.
func (r *Runner) Undo(ctx context.Context) (undone int, err error) {
	for i, step := range slices.Backward(r.Steps) {
		at := slices.Index(r.Acted, r.key(i))
		if at < 0 {
			continue
		}
		blocks := slices.DeleteFunc(slices.Clone(step.Blocks), func(block Block) bool { return block.Kind != Undo })
		if len(blocks) == 0 {
			r.Say(r.key(i) + ": this has no undo, and stays as it is")
			continue
		}
		r.Say(r.key(i))
		for _, block := range blocks {
			r.show(block)
			if err := r.Shell(ctx, block.Text, r.Values, false); err != nil {
				r.note("undo "+r.key(i)+": "+err.Error(), Stopped)
				return undone, fmt.Errorf("undo step %s: %w", r.key(i), err)
			}
		}
		r.Acted, undone = slices.Delete(r.Acted, at, at+1), undone+1
		r.note(r.key(i), Undone)
	}
	r.Finished = true
	r.note("the run", Undone)
	return undone, nil
}
