package fleet

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/primetime-cli/primetime/internal/backup"
	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/release"
	"github.com/primetime-cli/primetime/internal/remote"
	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/userfs"
	"github.com/primetime-cli/primetime/internal/wait"
)

// DownOptions are what `down` can be told.
type DownOptions struct {
	BackupDir string // empty for the default
	Discard   bool
}

// Down saves the fleet's data, proves the copy, and only then destroys the fleet.
func (f *Fleet) Down(ctx context.Context, options DownOptions) (Saved, error) {
	if err := f.checkSaved(options.Discard); err != nil {
		return Saved{}, err
	}
	if state := f.state(); state.Teardown == nil {
		saved := &teardown{}
		if state.Opened {
			if err := f.prepare(ctx); err != nil {
				return Saved{}, err
			}
			if err := f.save(ctx, options, saved); err != nil {
				return Saved{}, err
			}
		}
		if err := f.update(func(r *record) { r.Teardown = saved }); err != nil {
			return Saved{}, f.reopen(ctx, err)
		}
	}
	saved := f.state().Teardown.Saved
	err := f.runStep(ctx, plan.Step{
		Node: "stack", Text: "destroy every node and the network", Timeout: f.timeouts().Build.D(),
		Run: func(ctx context.Context, _ plan.Say) error {
			if err := f.stack.Destroy(ctx); err != nil {
				f.warn("sweeping up after: %v", err)
			}
			return f.provider.Sweep(ctx)
		},
	})
	if err != nil {
		return saved, err
	}
	return saved, f.store.Delete()
}

// checkSaved guards a resumed teardown: the backup may have been moved or damaged since it was proved.
func (f *Fleet) checkSaved(discard bool) error {
	saved := f.state().Teardown
	if saved == nil || saved.Backup == "" || discard {
		return nil
	}
	if digest, _ := backup.Digest(saved.Backup); digest != saved.Digest {
		return fault.Refused("the backup that an interrupted `primetime down` proved, %s, is gone or altered; put it back, or go on with --discard-data", saved.Backup)
	}
	return nil
}

func (f *Fleet) save(ctx context.Context, options DownOptions, saved *teardown) error {
	g := f.current()
	g.discard = options.Discard
	p := f.newPlanner(g, f.surveyAll(ctx))
	if err := p.requireData(); err != nil && !options.Discard {
		return err
	}
	path, writer, err := f.createBackup(options.BackupDir)
	if err != nil {
		if options.Discard {
			f.warn("%v", err)
			return nil
		}
		return fault.Refused("%w; nothing was changed. Choose another folder with --backup-dir", err)
	}
	defer writer.Discard()
	p.planExport(p.planClosing(), writer, func() (err error) {
		saved.Backup, saved.Files = path, writer.FileCount
		if writer.Database != nil {
			for _, table := range writer.Database.Tables {
				saved.Tables, saved.Rows = saved.Tables+1, saved.Rows+int(table.Rows)
			}
		}
		saved.Digest, err = backup.Digest(path)
		return err
	})
	if err := p.execute(ctx); err != nil {
		return f.reopen(ctx, err)
	}
	return nil
}

func (f *Fleet) createBackup(dir string) (string, *backup.Writer, error) {
	if dir == "" {
		dir = filepath.Join(filepath.Dir(f.access.Location.Config), release.BackupFolder)
	}
	name := fmt.Sprintf("%s-%s.primetime.zip", f.Name(), time.Now().UTC().Format("20060102-150405"))
	path, err := filepath.Abs(filepath.Join(dir, name))
	if err == nil {
		err = userfs.MkdirIgnored(dir, release.BackupPattern)
	}
	var writer *backup.Writer
	if err == nil {
		writer, err = backup.Create(path, f.store.ID, backup.Manifest{Fleet: f.Name(), Release: f.state().Settings.Release.Version})
	}
	if err != nil {
		return "", nil, fmt.Errorf("cannot write a backup in %s: %w", dir, err)
	}
	return path, writer, nil
}

// requireData refuses, before the site is closed, when some of the data is out of reach.
func (p *planner) requireData() (err error) {
	for _, machine := range p.Inventory().Role(topology.Web) {
		if p.seen.silent(machine.Name) {
			err = errors.Join(err, refuseSilent(machine.Name, p.seen[machine.Name].err))
		}
	}
	if name, _ := p.seen.database(); name == "" {
		err = errors.Join(err, fault.Refused("no database node is serving, so the data cannot be saved; bring the cluster back with `primetime up`, or give it up with --discard-data"))
	}
	return err
}

// planClosing returns the step after which nothing can write.
func (p *planner) planClosing() *plan.Step {
	var nodes []string
	for _, machine := range p.Inventory().Role(topology.Web) {
		if p.seen.answers(machine.Name) {
			nodes = append(nodes, machine.Name)
		}
	}
	closed := p.gate(plan.Step{Node: "site", Text: "close it, and finish its requests", Run: func(ctx context.Context, say plan.Say) error {
		if name, facts := p.seen.database(); facts.AppLocked { // by a `down` that was killed; counting jobs needs the database
			if err := remote.Do(ctx, p.Host(name), nodeapi.LockApp, false); err != nil {
				return err
			}
		}
		return p.eachBalancer(p.seen, func(balancer string) error {
			if err := remote.Do(ctx, p.Host(balancer), nodeapi.SetSwitch, nodeapi.Switch{Name: nodeapi.Teardown, On: true}); err != nil {
				return err
			}
			return p.awaitQuiet(ctx, balancer, say, nodes...)
		})
	}})
	// A cron job may queue work for any node, so all of cron ends before any worker does.
	cronStopped := []*plan.Step{p.gate(plan.Step{Node: "site", Text: "finish the running cron jobs", Needs: []*plan.Step{closed}, Run: func(ctx context.Context, say plan.Say) error {
		return wait.Each(nodes, func(name string) error { return about(name, p.stopUnits(ctx, name, say, nodeapi.CronUnit)) })
	}})}
	quiet := cronStopped
	for _, name := range nodes {
		quiet = append(quiet, p.gate(plan.Step{
			Node: name, Text: "finish its jobs and send its queued mail", Needs: cronStopped,
			Run: func(ctx context.Context, say plan.Say) error {
				if err := p.finishWork(ctx, name, p.seen[name].Facts, say); err != nil {
					return err
				}
				return p.flushMail(ctx, name, p.seen[name].Facts, say)
			},
		}))
	}
	return p.gate(plan.Step{Node: "database", Text: "shut the app out", Needs: quiet, Run: func(ctx context.Context, _ plan.Say) error {
		name, err := p.source(ctx)
		if err != nil {
			return err
		}
		return remote.Do(ctx, p.Host(name), nodeapi.LockApp, true)
	}})
}

// reopen undoes a teardown that failed, under deadlines of its own: the cause may have been a Ctrl-C.
func (f *Fleet) reopen(ctx context.Context, cause error) error {
	f.access.Reporter.Println("The data is not safe yet, so nothing is destroyed. Reopening the site.")
	if err := f.converge(context.WithoutCancel(ctx), f.holding(), nil); err != nil {
		return fault.Refused("%w\nEvery node and its data is kept, but the site did not reopen; run `primetime up`:\n%w", cause, err)
	}
	return fault.Refused("%w\nEvery node and its data is kept, and the site is open again. Mend the cause and run `primetime down` again", cause)
}

// DestroyLost destroys a fleet whose store has been deleted. Nothing can be saved: its keys went with the store.
func DestroyLost(ctx context.Context, access Access, lost *store.LostError) error {
	platform, err := access.Platform(config.ProviderKind(lost.Provider))
	if err != nil {
		return err
	}
	if err := platform.Fleet(lost.ID, nil).Sweep(ctx); err != nil {
		return err
	}
	return store.Forget(access.Location.Home, lost.ID)
}
