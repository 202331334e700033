package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/primetime-cli/primetime/internal/backup"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/report"
	"github.com/primetime-cli/primetime/internal/shell"
	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/internal/userfs"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/runbooks"
	"github.com/primetime-cli/primetime/stacks"
)

// Note adds to the timeline.
func (f *Fleet) Note(entry runbooks.Entry) error {
	entry.Who, entry.Text = store.NewHolder("").Who, f.access.Reporter.Redact(entry.Text)
	return f.store.Append(store.TimelineLog, entry)
}

// Timeline returns it, the oldest first.
func (f *Fleet) Timeline() ([]runbooks.Entry, error) {
	return store.ReadLog[runbooks.Entry](f.store, store.TimelineLog)
}

// Report gathers the event so far. It does without the traffic if no lookout answers.
func (f *Fleet) Report(ctx context.Context) (report.Event, error) {
	state, cost := f.state(), f.Cost()
	event := report.Event{Name: f.Name(), Zone: state.Settings.Config.Zone(), Written: time.Now(), Cost: cost.SoFar, Currency: cost.Currency}
	moments, err := f.History(ctx)
	if event.Moments = moments; err != nil {
		f.warn("the report has no traffic: %v", err)
	}
	for _, s := range state.History {
		event.Releases = append(event.Releases, report.Line{Time: s.Time, Who: s.Who, What: s.Version, Outcome: map[bool]string{true: "rolled back"}[s.RolledBack]})
	}
	audit, err := f.Audit()
	for _, entry := range audit {
		if entry.Time.Equal(f.acting) {
			entry.Outcome = "wrote this report"
		}
		event.Actions = append(event.Actions, report.Line{Time: entry.Time, Who: entry.Who, What: entry.Command, Outcome: entry.Outcome})
	}
	timeline, timelineErr := f.Timeline()
	for _, entry := range timeline {
		if entry.Outcome == runbooks.Started || entry.Outcome == runbooks.Skipped { // the audit log has the commands
			continue
		}
		event.Actions = append(event.Actions, report.Line{Time: entry.Time, Who: entry.Who, What: "runbook " + entry.Runbook + ": " + entry.Text, Outcome: string(entry.Outcome)})
	}
	return event, errors.Join(err, timelineErr)
}

// ReportPath is where a file of a kind goes by default: beside the backups, where git and releases leave it alone.
func (f *Fleet) ReportPath(dir, kind string) (string, error) {
	dir, err := f.backupDir(dir)
	return filepath.Join(dir, strings.TrimSuffix(backup.Name(f.backupPrefix(), time.Now()), ".zip")+"-"+kind), err
}

// saveAccount keeps the report and the nodes' logs. Neither is worth stopping a teardown for.
func (f *Fleet) saveAccount(ctx context.Context, dir string, saved *Saved) {
	steps := &plan.Plan{}
	save := func(what, kind string, path *string, write func(context.Context, io.Writer) error) {
		steps.Add(plan.Step{Node: "backup", Text: "save the " + what, Kind: plan.Optional, Timeout: f.timeouts().Drain.D(), Run: func(ctx context.Context, _ plan.Say) error {
			name, err := f.ReportPath(dir, kind)
			if err == nil {
				err = userfs.WriteStream(name, func(file io.Writer) error { return write(ctx, file) })
			}
			if err == nil {
				*path = name
			}
			return err
		}})
	}
	save("report", "report.html", &saved.Report, func(ctx context.Context, file io.Writer) error {
		event, err := f.Report(ctx)
		return errors.Join(err, event.Write(file))
	})
	save("logs", "logs.txt.gz", &saved.Logs, f.writeLogs)
	_ = f.run(ctx, steps) // an interruption stops the next step too
}

func (f *Fleet) writeLogs(ctx context.Context, file io.Writer) error {
	var mu sync.Mutex
	packed, machines := gzip.NewWriter(file), f.Inventory().Machines
	seen := f.survey(ctx, glance, machines)
	err := wait.Each(machines, func(machine stacks.Machine) error {
		if seen.silent(machine.Name) {
			return nil
		}
		return about(machine.Name, f.readJournal(ctx, machine.Name, shell.Join(journalCommand(LogOptions{Lines: maxLogLines})...), func(line LogLine) {
			text := f.access.Reporter.Redact(line.Message)
			mu.Lock()
			defer mu.Unlock()
			fmt.Fprintf(packed, "%s %s %s: %s\n", line.Time.UTC().Format("2006-01-02T15:04:05.000Z"), line.Node, line.Source, text) // Close reports a failure
		}))
	})
	if err != nil {
		f.warn("some logs are cut short: %v", err)
	}
	return packed.Close()
}
