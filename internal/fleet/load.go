package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/primetime-cli/primetime/internal/backup"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks"
)

// Confirm asks the operator, and returns a refusal unless the answer is yes.
type Confirm func(question string) error

// Dump is SQL for one cluster.
type Dump struct {
	Shard string // empty for the main database
	Name  string
	Size  int64 // 0 if it is not known
	Read  func(ctx context.Context, use func(io.Reader) error) error
	// expect is what a backup recorded of it.
	expect *nodeapi.Contents
}

func (d Dump) cluster() topology.Group { return topology.Group{Role: topology.DB, Service: d.Shard} }

// LoadOptions are what `db import` and `db restore` can be told.
type LoadOptions struct {
	CheckOnly bool
	Discard   bool // go on even if the present data cannot be saved
	Confirm   Confirm
	// Unattended means that Confirm asks nobody, so that its refusal need not wait for the report.
	Unattended bool
}

// Loaded is the outcome of a load.
type Loaded struct {
	nodeapi.LoadReport
	Backup string `json:"backup,omitempty"` // of what it replaced
}

// cluster returns the main cluster, or the shard with a name.
func (f *Fleet) cluster(shard string) (topology.Group, error) {
	settings := f.state().Settings.Config
	cluster := topology.Group{Role: topology.DB, Service: shard}
	switch {
	case settings.Database.External:
		return cluster, fault.Usage("database.external is set, and Primetime never touches that server; use its own tools, by way of `primetime run` if need be")
	case !slices.Contains(settings.Clusters(), cluster):
		return cluster, fault.Usage("the fleet has no shard named %q; add it to database.shards and run `primetime up`", shard)
	}
	return cluster, nil
}

func dumpsOf(archive *backup.Archive) (dumps []Dump) {
	for _, label := range slices.Sorted(maps.Keys(archive.Databases)) {
		dump := Dump{Name: filepath.Base(archive.Path), expect: new(archive.Databases[label]), Read: func(_ context.Context, use func(io.Reader) error) error {
			return archive.Read(backup.DatabaseMember(label), use)
		}}
		if label != mainCluster.Label() {
			dump.Shard = label
		}
		dumps = append(dumps, dump)
	}
	return dumps
}

// RestoreDatabases loads each database that a backup holds: a file, or one that Backups lists.
func (f *Fleet) RestoreDatabases(ctx context.Context, name string, options LoadOptions) (loaded Loaded, err error) {
	s := f.state().Settings
	if name, err = f.fetchStored(ctx, &s.Config, s.Secrets, name); err != nil {
		return loaded, err
	}
	if _, err := os.Stat(name); errors.Is(err, fs.ErrNotExist) {
		if name, err = f.FetchBackup(ctx, name); err != nil {
			return loaded, err
		}
	}
	archive, err := backup.Open(name)
	if err != nil {
		return loaded, fault.Usage("%w", err)
	}
	defer archive.Close()
	if len(archive.Databases) == 0 {
		return loaded, fault.Usage("%s holds no database", name)
	} else if archive.FileCount > 0 || archive.Redis {
		f.warn("only the databases are restored; the backup's files and Redis data come back with `primetime up --restore` after a `down`")
	}
	return f.Load(ctx, dumpsOf(archive), options)
}

// Load replaces databases. The site stays open until the dumps are loaded and checked beside the live data.
func (f *Fleet) Load(ctx context.Context, dumps []Dump, options LoadOptions) (loaded Loaded, err error) {
	var clusters []topology.Group
	for _, dump := range dumps {
		cluster, err := f.cluster(dump.Shard)
		if err != nil {
			return loaded, err
		}
		clusters = append(clusters, cluster)
	}
	g := f.opening()
	g.reshapesData, g.discard = true, options.Discard
	if err = f.prepareRelease(ctx); err == nil && len(f.state().Adopting) > 0 { // what is staged must not be overwritten
		err = f.converge(ctx, g, nil)
	}
	if err != nil {
		return loaded, err
	}
	p := f.newPlanner(g, f.surveyAll(ctx))
	occupied, err := p.occupied(ctx, clusters)
	if err != nil {
		return loaded, err
	}
	confirm := func() error {
		if len(occupied) == 0 || options.CheckOnly {
			return nil
		}
		return options.Confirm(fmt.Sprintf("The %s has tables. Close the site, back them up, and replace them?", occupied[0].Title()))
	}
	if options.Unattended {
		if err := confirm(); err != nil {
			return loaded, err
		}
	}
	defer f.discardStaged(ctx, clusters)
	for _, dump := range dumps {
		p.planLoad(dump, nil, !options.CheckOnly, &loaded.LoadReport)
	}
	if err := p.execute(ctx); err != nil {
		return loaded, fmt.Errorf("%w\nThe live data is untouched", err)
	}
	for _, note := range loaded.Notes {
		f.warn("%s", note)
	}
	if err := confirm(); err != nil || options.CheckOnly {
		return loaded, err
	}
	if len(occupied) > 0 {
		saved, err := f.save(ctx, DownOptions{Discard: options.Discard}, occupied)
		if err != nil {
			return loaded, err
		}
		loaded.Backup = saved.Backup
		f.forgetCached(ctx)
	}
	if err := f.adopt(clusters...); err != nil {
		return loaded, f.backOut(ctx, err)
	}
	if err := f.converge(ctx, g, nil); err != nil {
		return loaded, fmt.Errorf("%w\nThe data is loaded; `primetime up` finishes the rest", err)
	}
	return loaded, nil
}

// occupied lists the clusters that hold tables, or may.
func (p *planner) occupied(ctx context.Context, clusters []topology.Group) (occupied []topology.Group, err error) {
	ctx, cancel := context.WithTimeout(ctx, look)
	defer cancel()
	for _, cluster := range clusters {
		if missing := p.missing(p.seen, cluster); len(missing) > 0 {
			return nil, fault.Refused("every node of the %s must take the new data, and %s does not answer; run `primetime node start %[2]s`, or `primetime node replace %[2]s`", cluster.Title(), missing[0])
		}
		tables := 1
		if name, _ := p.seen.database(cluster); name != "" {
			if tables, err = p.Host(name).Call(ctx, nodeapi.CountTables, p.settings.Config.DatabaseName()); err != nil {
				return nil, about(name, err)
			}
		} else if !p.discard {
			return nil, refuseUnserved(cluster)
		}
		if tables > 0 {
			occupied = append(occupied, cluster)
		}
	}
	return occupied, nil
}

// adopt is the point of no return: from here on, any command finishes the change.
func (f *Fleet) adopt(clusters ...topology.Group) error {
	return f.update(func(r *record) {
		for _, cluster := range clusters {
			r.Adopting = with(r.Adopting, cluster.Label())
		}
		r.Loads++
	})
}

func (f *Fleet) discardStaged(ctx context.Context, clusters []topology.Group) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), look)
	defer cancel()
	for _, cluster := range clusters {
		if !slices.Contains(f.state().Adopting, cluster.Label()) {
			_ = f.doOnEach(ctx, f.Inventory().Group(cluster), nodeapi.DiscardStaged) // the next load does it too
		}
	}
}

// forgetCached stops memcached, which the plan that follows starts empty.
func (f *Fleet) forgetCached(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, look)
	defer cancel()
	_ = wait.Each(f.Inventory().Role(topology.Memcached), func(machine stacks.Machine) error { // a dead one has nothing cached
		return f.stopUnits(ctx, machine.Name, quietly, nodeapi.MemcachedUnit)
	})
}
