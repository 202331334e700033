package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/primetime-cli/primetime/internal/backup"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/remote"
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
	g := f.holding()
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
		return options.Confirm(fmt.Sprintf("The %s has tables. Close the site, back them up, and replace them?", titleOf(occupied[0])))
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
		return loaded, f.reopen(ctx, err)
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
			return nil, fault.Refused("every node of the %s must take the new data, and %s does not answer; run `primetime node start %[2]s`, or `primetime node replace %[2]s`", titleOf(cluster), missing[0])
		}
		tables := 1
		if name, _ := p.seen.database(cluster); name != "" {
			if tables, err = remote.Call(ctx, p.Host(name), nodeapi.CountTables, p.settings.Config.DatabaseName()); err != nil {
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

// planLoad stages a dump on one member, and if it is to be kept, on the others. It adds the outcome to total.
func (p *planner) planLoad(dump Dump, needs []*plan.Step, keep bool, total *nodeapi.LoadReport) *plan.Step {
	cluster := dump.cluster()
	timeout, loader := p.settings.Config.Timeouts.Data.D(), p.seen.bystander(cluster)
	if loader == "" {
		loader = p.group(cluster)[0].Name
	}
	staged := p.step(plan.Step{Node: loader, Text: "load " + dump.Name + " aside, and check it", Needs: needs, Timeout: timeout, Kind: plan.Gate, Run: func(ctx context.Context, say plan.Say) error {
		report, err := p.stage(ctx, loader, dump, keep, say)
		p.mu.Lock()
		defer p.mu.Unlock()
		total.Tables, total.Rows, total.Notes = total.Tables+report.Tables, total.Rows+report.Rows, append(total.Notes, report.Notes...)
		return err
	}})
	if !keep || len(p.group(cluster)) == 1 && len(p.Inventory().Group(cluster)) <= 1 {
		return staged
	}
	return p.step(plan.Step{Node: titleOf(cluster), Text: "copy it to the other nodes", Needs: []*plan.Step{staged}, Timeout: timeout, Run: func(ctx context.Context, _ plan.Say) error {
		members := p.Inventory().Group(cluster)
		source, _ := p.Inventory().Find(loader)
		handover := nodeapi.Handover{Address: source.Address, Token: rand.Text(), Takers: len(members) - 1}
		return wait.Each(members, func(member stacks.Machine) error {
			op := nodeapi.FetchStaged
			if member.Name == loader {
				op = nodeapi.OfferStaged
			}
			return about(member.Name, remote.Do(ctx, p.Host(member.Name), op, handover))
		})
	}})
}

func (p *planner) stage(ctx context.Context, node string, dump Dump, keep bool, say plan.Say) (report nodeapi.LoadReport, err error) {
	described := p.describe(node)
	staging := nodeapi.Staging{Accounts: described.Accounts(), MemoryMB: described.MemoryMB, Sum: dump.expect != nil, Keep: keep}
	err = dump.Read(ctx, func(text io.Reader) (err error) {
		report, err = remote.Send(ctx, p.Host(node), nodeapi.StageDump, staging, &meter{Reader: text, total: dump.Size, say: say})
		return err
	})
	if err == nil && dump.expect != nil {
		if differences := dump.expect.Differences(report.Contents); len(differences) > 0 {
			err = fmt.Errorf("the restored copy differs from the original: %s", strings.Join(differences, "; "))
		}
	}
	return report, err
}

// meter says now and then how much has been read.
type meter struct {
	io.Reader
	say         plan.Say
	read, total int64
	said        time.Time
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	switch m.read += int64(n); {
	case err != nil:
		m.say("all sent; building indexes and comparing checksums")
	case time.Since(m.said) < 2*time.Second:
	case m.total > 0:
		m.said = time.Now()
		m.say("%d%% of %s sent", 100*m.read/m.total, humanize.Bytes(uint64(m.total)))
	default:
		m.said = time.Now()
		m.say("%s sent", humanize.Bytes(uint64(m.read)))
	}
	return n, err
}
