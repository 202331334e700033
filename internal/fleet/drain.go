package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/relay"
	"github.com/primetime-cli/primetime/internal/tree"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/roles"
)

// These wait from the CLI, in short calls, so that a killed command leaves nothing waiting on a node.

func quietly(string, ...any) {}

func (f *Fleet) stopUnits(ctx context.Context, name string, say plan.Say, units ...string) error {
	return wait.Until(ctx, pollEvery, func() error {
		finishing, err := f.Host(name).Call(ctx, nodeapi.StopUnits, units)
		if err != nil || len(finishing) == 0 {
			return err
		}
		say("%s is finishing its work", strings.Join(finishing, ", "))
		return fmt.Errorf("%s has not finished its work", strings.Join(finishing, ", "))
	})
}

// haltApp lasts until the next rollout. Were a reboot to undo it, cron would repeat the old host's jobs, and a worker
// would try those in Redis without its database.
func (f *Fleet) haltApp(ctx context.Context, name string, say plan.Say) error {
	units := []string{nodeapi.CronUnit, nodeapi.AppUnits, nodeapi.WorkerUnit}
	if err := f.stopUnits(ctx, name, say, units...); err != nil {
		return err
	}
	return f.Host(name).Do(ctx, nodeapi.DisableUnits, units)
}

// halted is for a node that has a release.
func halted(facts nodeapi.Facts) bool {
	_, enabled := facts.Units[nodeapi.CronUnit]
	return !enabled
}

// finishWork ends with the node's cron jobs and due jobs done, and nothing of the app running.
func (f *Fleet) finishWork(ctx context.Context, name string, facts nodeapi.Facts, say plan.Say) error {
	if facts.Web.Generation == "" {
		return f.stopUnits(ctx, name, say, nodeapi.AppUnits)
	}
	if err := f.stopUnits(ctx, name, say, nodeapi.CronUnit); err != nil {
		return err
	}
	_, hasWorker := facts.Units[nodeapi.WorkerUnit]
	if halted(facts) { // by a closing that was killed
		hasWorker = roles.Fleet{Config: f.state().Settings.Config, Standby: f.InStandby()}.Worker() != ""
	}
	failures := 0
	noneDue := func() error {
		due, err := f.Host(name).Call(ctx, nodeapi.PendingJobs, name)
		if err != nil {
			if failures++; failures >= 3 {
				return wait.GiveUp(err)
			}
			return err
		}
		if failures = 0; due == 0 {
			return nil
		}
		say("%d jobs to go", due)
		// The worker may have been stopped: below, or by a drain that was interrupted.
		return errors.Join(fmt.Errorf("%d jobs are still due or running; see `primetime logs %s`", due, name),
			f.Host(name).Do(ctx, nodeapi.StartUnits, []string{nodeapi.WorkerUnit}))
	}
	if !hasWorker {
		return f.stopUnits(ctx, name, say, nodeapi.AppUnits)
	}
	return wait.Until(ctx, 2*time.Second, func() error {
		if err := noneDue(); err != nil {
			return err
		}
		if err := f.stopUnits(ctx, name, say, nodeapi.AppUnits, nodeapi.WorkerUnit); err != nil {
			return err
		}
		return noneDue() // one may have fallen due just as the worker stopped
	})
}

func (f *Fleet) flushMail(ctx context.Context, name string, facts nodeapi.Facts, say plan.Say) error {
	if _, configured := facts.Units[nodeapi.MailUnit]; !configured {
		return nil
	}
	if err := f.Host(name).Do(ctx, nodeapi.StartUnits, []string{nodeapi.MailUnit}); err != nil {
		return err
	}
	var retried time.Time
	return wait.Until(ctx, time.Second, func() error {
		retry := time.Since(retried) > 5*time.Second
		if retry {
			retried = time.Now()
		}
		spool, err := f.Host(name).Call(ctx, nodeapi.Spool, retry)
		if err != nil || spool.Messages == 0 {
			return err
		}
		waiting := strings.TrimSuffix(fmt.Sprintf("%d mails are waiting: %s", spool.Messages, spool.Reason), ": ")
		say("%s", waiting)
		return errors.New(waiting)
	})
}

func (f *Fleet) moveFiles(ctx context.Context, from, to string) error {
	// What replication has not delivered yet, or cannot, is moved like a scratch file.
	if err := f.stopSharing(ctx, from); err != nil {
		return err
	}
	files, err := f.Host(from).Call(ctx, nodeapi.ListFiles, nodeapi.None{})
	if err == nil {
		files, err = f.Host(to).Call(ctx, nodeapi.LackedFiles, files)
	}
	if err != nil || !slices.ContainsFunc(files, func(entry tree.Entry) bool { return !entry.Mode.IsDir() }) {
		return err
	}
	return relay.Pipe(func(w io.Writer) error {
		return f.Host(from).Receive(ctx, nodeapi.PackFiles, files, w)
	}, func(r io.Reader) error {
		entries, err := f.mergeFiles(ctx, from, to, r, true)
		if err == nil && entries != len(files) {
			return fmt.Errorf("%s took %d of %d files", to, entries, len(files))
		}
		return err
	})
}

func (f *Fleet) mergeFiles(ctx context.Context, origin, to string, archive io.Reader, reportClashes bool) (entries int, err error) {
	merged, err := f.Host(to).Send(ctx, nodeapi.MergeFiles, origin, archive)
	const shown = 5
	for i, clash := range merged.Clashes {
		if !reportClashes {
			break
		} else if i == shown {
			f.warn("%d more files from %s were kept under another name", len(merged.Clashes)-shown, origin)
			break
		}
		f.warn("%s already has another %q, so the one from %s is kept as %q", to, clash.Path, origin, clash.KeptAs)
	}
	return merged.Entries, about(to, err)
}
