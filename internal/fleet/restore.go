package fleet

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"

	"github.com/primetime-cli/primetime/internal/backup"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/topology"
)

// openRestore returns the backup that has yet to be loaded, if any: the one named, or the one that an
// interrupted `up --restore` was loading.
func openRestore(state record, path string) (*backup.Archive, error) {
	if path == "" && state.Restore != nil && !state.Opened {
		path = state.Restore.Path
	}
	if path == "" {
		return nil, nil
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	archive, err := backup.Open(path)
	if err != nil {
		return nil, fault.Usage("%w", err)
	}
	if !state.Opened && state.Restore != nil && state.Restore.ID != archive.ID {
		err = fault.Refused("the restore of %s was begun, and the two backups' files would be mixed; run `primetime down` first", state.Restore.Path)
	} else if !state.Opened {
		if err = archive.Check(); err == nil {
			return archive, nil
		}
		err = fault.Usage("%w", err)
	} else if state.Restore == nil || state.Restore.ID != archive.ID {
		err = fault.Refused("the fleet has been open to the app, so a restore could overwrite data; run `primetime db restore %s` for its databases, or `primetime down` first for all of it", path)
	}
	archive.Close()
	return nil, err
}

// checkRoom refuses a backup with data that the config has no place for.
func (f *Fleet) checkRoom(g goal) (err error) {
	complain := func(what, remedy string) {
		if g.discard {
			f.warn("the backup's %s is left out", what)
		} else {
			err = errors.Join(err, fault.Refused("the backup holds a %s, and the config has no place for it; %s, or leave it out with --discard-data", what, remedy))
		}
	}
	clusters := g.settings.Config.Clusters()
	for _, dump := range dumpsOf(g.archive) {
		if cluster := dump.cluster(); cluster == mainCluster && len(clusters) == 0 {
			complain("database", "remove database.external")
		} else if !slices.Contains(clusters, cluster) {
			complain(cluster.Title(), "add it to database.shards")
		}
	}
	for _, cluster := range clusters {
		if _, held := g.archive.Databases[cluster.Label()]; !held {
			f.warn("the backup does not hold the %s, which starts empty", cluster.Title())
		}
	}
	if g.archive.Redis && g.settings.Config.Redis.Nodes == 0 {
		complain("Redis snapshot", "add redis: {nodes: 1}")
	}
	return err
}

// planRestore returns the step after which a cluster has the backup's data to adopt, if the backup has any for it.
func (p *planner) planRestore(cluster topology.Group) *plan.Step {
	if p.archive == nil {
		return nil
	}
	dumps := dumpsOf(p.archive)
	at := slices.IndexFunc(dumps, func(dump Dump) bool { return dump.cluster() == cluster })
	if at < 0 {
		return nil
	}
	mark := func(text string, adopting bool, needs ...*plan.Step) *plan.Step {
		return p.step(plan.Step{Node: cluster.Title(), Text: text, Needs: needs, Run: func(context.Context, plan.Say) error {
			return p.update(func(r *record) {
				if r.Adopting = without(r.Adopting, cluster.Label()); adopting {
					r.Adopting = append(r.Adopting, cluster.Label())
				}
			})
		}})
	}
	needs := stepsOf(p.configured, p.group(cluster))
	if slices.Contains(p.record.Adopting, cluster.Label()) {
		needs = append(needs, mark("drop the restore that was interrupted", false))
	}
	return mark("take the restored data", true, p.planLoad(dumps[at], needs, true, &nodeapi.LoadReport{}))
}

// planOpening returns the step after which the app may write. No backup is restored unasked after it.
func (p *planner) planOpening(needs []*plan.Step) *plan.Step {
	for _, node := range p.role(topology.Web) {
		if p.archive != nil && len(p.archive.Files) > 0 {
			needs = append(needs, p.step(plan.Step{
				Node: node.Name, Text: "restore files", Needs: []*plan.Step{p.configured[node.Name]}, Timeout: p.settings.Config.Timeouts.Data.D(),
				Run: func(ctx context.Context, _ plan.Say) error { return p.restoreFiles(ctx, node.Name) },
			}))
		}
	}
	return p.step(plan.Step{Node: "data", Text: "guard it from here on", Needs: needs, Run: func(context.Context, plan.Say) error {
		if p.archive == nil && p.state().Restore != nil {
			return fault.Refused("an interrupted restore is not finished; run `primetime up` first")
		}
		return p.update(func(r *record) { r.Opened = true })
	}})
}

// restoreFiles gives a node everyone's shared files, and the scratch files of the queues that it will serve.
func (p *planner) restoreFiles(ctx context.Context, name string) error {
	nodes := p.role(topology.Web)
	for _, origin := range p.archive.WebNodes {
		for _, folder := range []string{nodeapi.SharedFolder, nodeapi.ScratchFolder} {
			member, inherits := backup.FilesMember(origin.Name, folder), heirOf(origin, nodes) == name
			if p.archive.Files[member] == "" || folder == nodeapi.ScratchFolder && !inherits {
				continue
			}
			err := p.archive.Read(member, func(files io.Reader) error {
				_, err := p.mergeFiles(ctx, origin.Name, name, files, inherits)
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// planRestoredJobs hands on the queues of nodes that the backup had and this fleet has not.
func (p *planner) planRestoredJobs(targets []topology.Node) {
	var queues []topology.Node
	if p.archive != nil {
		queues = p.archive.WebNodes
	} else if p.record.Restore != nil {
		queues = p.record.Restore.Queues
	}
	for _, queue := range queues {
		if len(targets) == 0 || p.settings.Config.App.MoveJobs == "" || slices.Contains(p.staying, queue) || p.seen.silent(queue.Name) || p.seen.answers(queue.Name) {
			continue
		}
		heir := heirOf(queue, targets)
		p.step(plan.Step{
			Node: heir, Text: "take over the jobs of " + queue.Name, Needs: []*plan.Step{p.dataReady, p.activated[heir]},
			Run: func(ctx context.Context, _ plan.Say) error {
				return p.Host(heir).Do(ctx, nodeapi.MoveJobs, nodeapi.JobMove{From: queue.Name, To: heir})
			},
		})
	}
}
