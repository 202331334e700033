package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/backup"
	"github.com/primetime-cli/primetime/internal/bucket"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/release"
	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/userfs"
	"github.com/primetime-cli/primetime/internal/wait"
)

// DownOptions are what `down` can be told.
type DownOptions struct {
	BackupDir string // empty for the default
	Discard   bool
	DNSBack   bool // the old host has the final data
	// A scheduled teardown has a bucket, and a last word before the point of no return.
	bucket   *bucket.Bucket
	lastWord func() error
}

// Down saves the fleet's data, proves the copy, and only then destroys the fleet.
func (f *Fleet) Down(ctx context.Context, options DownOptions) (Saved, error) {
	if err := errors.Join(f.checkSaved(ctx, options), f.refuseOtherAccount(ctx)); err != nil {
		return Saved{}, err
	}
	if state := f.state(); state.Teardown == nil {
		if err := errors.Join(f.refuseOutdatedExport(options), f.refuseStrays(ctx, options.Discard)); err != nil {
			return Saved{}, err
		}
		var saved teardown
		if state.Opened {
			err := f.tidy(ctx)
			if err == nil {
				saved, err = f.save(ctx, options, nil)
			}
			if err != nil {
				return Saved{}, err
			}
			f.saveAccount(ctx, options.BackupDir, &saved.Saved)
		}
		err := f.storeOffSite(ctx, options.bucket, &saved)
		if err == nil && options.lastWord != nil {
			err = options.lastWord()
		}
		if err == nil {
			err = f.update(func(r *record) { r.Teardown = &saved })
		}
		if err != nil {
			return Saved{}, f.backOut(ctx, err)
		}
	}
	saved, published := f.state().Teardown.Saved, f.state().cutOver()
	var err error
	if saved.Parked, err = f.leaveZone(ctx, options); err != nil && options.Discard {
		f.warn("%v\nRemove the records and rules marked %s from the zone yourself", err, f.state().CDN.Site.Label)
	} else if err != nil {
		return saved, fmt.Errorf("%w\nThe data is saved and the nodes are kept, since DNS may lead to them; run `primetime down` again", err)
	}
	published = published && err == nil
	err = f.runStep(ctx, plan.Step{
		Node: "stack", Text: "destroy every node, and check that nothing is left", Timeout: f.timeouts().Build.D(),
		Run: func(ctx context.Context, _ plan.Say) error {
			if err := f.stack.Destroy(ctx); err != nil {
				f.warn("sweeping up after: %v", err)
			}
			return sweep(ctx, f.provider, f.access.Reporter, options.Discard)
		},
	})
	if err == nil && published { // a balancer may have published itself at the last moment
		_, err = f.leaveZone(ctx, options)
	}
	if err != nil {
		return saved, err
	}
	return saved, f.store.Delete()
}

// checkSaved guards a resumed teardown: the backup may have been moved or damaged since it was proved.
func (f *Fleet) checkSaved(ctx context.Context, options DownOptions) error {
	state := f.state()
	if state.Teardown == nil || state.Teardown.Backup == "" || options.Discard {
		return nil
	}
	saved := *state.Teardown
	if saved.Stored != "" {
		ctx, cancel := context.WithTimeout(ctx, f.timeouts().Data.D())
		defer cancel()
		place, name, err := openStored(&state.Settings.Config, state.Settings.Secrets, saved.Stored)
		if err == nil {
			err = compareStored(ctx, place, name, saved.Digest)
		}
		if err != nil {
			return fault.Refused("the backup that an interrupted teardown stored cannot be read back: %w; put it back, or go on with `primetime down --discard-data`", err)
		}
		return nil
	}
	if digest, _ := backup.Digest(saved.Backup); digest != saved.Digest {
		return fault.Refused("the backup that an interrupted `primetime down` proved, %s, is gone or altered; put it back, or go on with --discard-data", saved.Backup)
	}
	if err := f.storeOffSite(ctx, options.bucket, &saved); err != nil {
		return err
	}
	return f.update(func(r *record) { r.Teardown = &saved })
}

// save closes the site and writes a proved backup: of some clusters, or given none, of all that the fleet holds.
func (f *Fleet) save(ctx context.Context, options DownOptions, clusters []topology.Group) (saved teardown, err error) {
	g := f.current()
	g.discard = options.Discard
	p := f.newPlanner(g, f.surveyAll(ctx))
	everything, subject := clusters == nil, "replaced"
	if everything {
		clusters, subject = f.formedClusters(), ""
	}
	if err := p.requireData(clusters, everything); err != nil && !options.Discard {
		return saved, err
	}
	writer, err := f.createBackup(options.BackupDir, subject)
	if err != nil {
		if options.Discard {
			f.warn("%v", err)
			return saved, nil
		}
		return saved, fault.Refused("%w; nothing was changed. Make room there, or give `down` another folder with --backup-dir", err)
	}
	defer writer.Discard()
	p.planExport(p.planClosing(clusters), writer, clusters, everything, &saved)
	if err := p.execute(ctx); err != nil {
		return saved, f.backOut(ctx, err)
	}
	return saved, nil
}

// formedClusters goes by the machines, since a failed `up` may have left a shard that the settings do not name.
func (f *Fleet) formedClusters() (clusters []topology.Group) {
	for _, machine := range f.Inventory().Role(topology.DB) {
		if slices.Contains(f.state().Formed, machine.Label()) && !slices.Contains(clusters, machine.Group) {
			clusters = append(clusters, machine.Group)
		}
	}
	return clusters
}

func (f *Fleet) backupDir(dir string) (string, error) {
	dir, err := filepath.Abs(cmp.Or(dir, filepath.Join(filepath.Dir(f.access.Location.Config), release.BackupFolder)))
	if err != nil {
		return dir, err
	}
	return dir, cmp.Or(userfs.MkdirIgnored(dir, release.BackupPattern), userfs.MkdirIgnored(dir, release.AccountPattern))
}

// backupPrefix keeps staging's data from being taken for production's.
func (f *Fleet) backupPrefix() string {
	return strings.TrimSuffix(f.Name()+"."+f.access.Location.Environment, "."+store.DefaultEnvironment)
}

// createBackup takes a word for the name of a backup that is not of the whole fleet.
func (f *Fleet) createBackup(dir, subject string) (writer *backup.Writer, err error) {
	if dir, err = f.backupDir(dir); err == nil {
		path := filepath.Join(dir, backup.Name(strings.TrimSuffix(f.backupPrefix()+"-"+subject, "-"), time.Now()))
		writer, err = backup.Create(path, f.store.ID, backup.Manifest{Fleet: f.Name(), Release: f.Release()})
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write a backup in %s: %w", dir, err)
	}
	return writer, nil
}

func refuseUnserved(cluster topology.Group) error {
	return fault.Refused("no node of the %s is serving, so its data cannot be saved; bring it back with `primetime db recover`, or give it up with --discard-data", cluster.Title())
}

// requireData refuses, before the site is closed, when some of the data is out of reach.
func (p *planner) requireData(clusters []topology.Group, everything bool) (err error) {
	for _, machine := range slices.Concat(p.Inventory().Role(topology.Web), p.Inventory().Role(topology.Redis)) {
		if everything && p.seen.silent(machine.Name) {
			err = errors.Join(err, refuseSilent(machine.Name, p.seen[machine.Name].err))
		}
	}
	if everything {
		err = errors.Join(err, p.refuseUnloadedRedis())
	}
	for _, cluster := range clusters {
		if name, _ := p.seen.database(cluster); name == "" {
			err = errors.Join(err, refuseUnserved(cluster))
		}
	}
	return err
}

// planClosing returns the step after which nothing can write.
func (p *planner) planClosing(clusters []topology.Group) *plan.Step {
	var nodes []string
	for _, machine := range p.Inventory().Role(topology.Web) {
		if p.seen.answers(machine.Name) {
			nodes = append(nodes, machine.Name)
		}
	}
	closed := p.gate(plan.Step{Node: "site", Text: "close it, and finish its requests", Run: func(ctx context.Context, say plan.Say) error {
		for _, cluster := range p.formedClusters() {
			// A command that was killed has locked it, and counting jobs needs the database.
			if name, facts := p.seen.database(cluster); facts.AppLocked && !p.staysClosed() {
				if err := p.Host(name).Do(ctx, nodeapi.LockApp, false); err != nil {
					return err
				}
			}
		}
		if err := p.restartRedis(ctx); err != nil {
			return err
		}
		err := p.eachBalancer(p.seen, func(balancer string) error {
			return p.Host(balancer).Do(ctx, nodeapi.SetSwitch, nodeapi.Switch{Name: nodeapi.Teardown, On: true})
		})
		if err != nil {
			return err
		}
		return p.withdraw(ctx, p.seen, say, nodes...)
	}})
	// A cron job may queue work for any node, so all of cron ends before any worker does.
	cronStopped := []*plan.Step{p.gate(plan.Step{Node: "site", Text: "finish the running cron jobs", Needs: []*plan.Step{closed}, Run: func(ctx context.Context, say plan.Say) error {
		return wait.Each(nodes, func(name string) error { return about(name, p.stopUnits(ctx, name, say, nodeapi.CronUnit)) })
	}})}
	quiet := cronStopped
	for _, name := range nodes {
		quiet = append(quiet, p.gate(plan.Step{
			Node: name, Text: "finish its jobs and send its queued mail", Needs: cronStopped, Turns: p.turns,
			Run: func(ctx context.Context, say plan.Say) error {
				if !p.staysClosed() { // jobs that have fallen due since are in the export, and would be run twice
					if err := p.finishWork(ctx, name, p.seen[name].Facts, say); err != nil {
						return err
					}
				}
				if err := p.haltApp(ctx, name, say); err != nil {
					return err
				}
				return p.flushMail(ctx, name, p.seen[name].Facts, say)
			},
		}))
	}
	return p.gate(plan.Step{Node: "database", Text: "shut the app out", Needs: quiet, Run: func(ctx context.Context, _ plan.Say) error {
		return wait.Each(clusters, func(cluster topology.Group) error {
			name, err := p.source(ctx, cluster)
			if err != nil {
				return err
			}
			return p.Host(name).Do(ctx, nodeapi.LockApp, true)
		})
	}})
}

// backOut undoes a closing that has come to nothing, under deadlines of its own: the cause may have been a Ctrl-C.
func (f *Fleet) backOut(ctx context.Context, cause error) error {
	if f.state().Exported {
		return fault.Refused("%w\nEvery node and its data is kept, and the site stays closed after its final export. Mend the cause and run the command again", cause)
	}
	f.access.Reporter.Println("The data is not safe yet, so nothing is destroyed. Reopening the site.")
	if err := f.converge(context.WithoutCancel(ctx), f.opening(), nil); err != nil {
		return fault.Refused("%w\nEvery node and its data is kept, but the site did not reopen; run `primetime up`:\n%w", cause, err)
	}
	return fault.Refused("%w\nEvery node and its data is kept, and the site is open again. Mend the cause and run the command again", cause)
}
