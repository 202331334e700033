package fleet

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/primetime-cli/primetime/internal/backup"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/remote"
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
	if !state.Opened {
		if err = archive.Check(); err == nil {
			return archive, nil
		}
		err = fault.Usage("%w", err)
	} else if state.Restore == nil || state.Restore.ID != archive.ID {
		err = fault.Refused("the fleet has been open to the app, so a restore could overwrite data; run `primetime down`, and then `primetime up --restore %s`", path)
	}
	archive.Close()
	return nil, err
}

// planRestore returns the step after which the app may write. Nothing is ever restored after it.
func (p *planner) planRestore() *plan.Step {
	needs := []*plan.Step{p.databaseReady}
	if p.archive != nil {
		timeout := p.settings.Config.Timeouts.Data.D()
		if p.archive.Database != nil {
			needs = append(needs, p.step(plan.Step{
				Node: "database", Text: "restore it, and compare checksums", Needs: []*plan.Step{p.databaseReady}, Timeout: timeout, Run: p.restoreDatabase,
			}))
		}
		for _, node := range p.role(topology.Web) {
			if len(p.archive.Files) > 0 {
				needs = append(needs, p.step(plan.Step{
					Node: node.Name, Text: "restore files", Needs: []*plan.Step{p.configured[node.Name]}, Timeout: timeout,
					Run: func(ctx context.Context, _ plan.Say) error { return p.restoreFiles(ctx, node.Name) },
				}))
			}
		}
	}
	return p.step(plan.Step{Node: "database", Text: "guard its data from here on", Needs: needs, Run: func(context.Context, plan.Say) error {
		if p.archive == nil && p.state().Restore != nil {
			return fault.Refused("an interrupted restore is not finished; run `primetime up` first")
		}
		return p.update(func(r *record) { r.Opened = true })
	}})
}

func (p *planner) restoreDatabase(ctx context.Context, _ plan.Say) error {
	writer, _, err := p.writer(ctx)
	if err != nil {
		return err
	}
	return p.loadAndCompare(ctx, writer, nodeapi.LoadDatabase, p.archive)
}

func (p *planner) loadAndCompare(ctx context.Context, node string, op nodeapi.Op[string, nodeapi.Contents], archive *backup.Archive) error {
	return about(node, archive.Read(backup.DatabaseMember, func(dump io.Reader) error {
		loaded, err := remote.Send(ctx, p.Host(node), op, p.settings.Config.DatabaseName(), dump)
		if differences := archive.Database.Differences(loaded); err == nil && len(differences) > 0 {
			return fmt.Errorf("the restored copy differs from the original: %s", strings.Join(differences, "; "))
		}
		return err
	}))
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
			Node: heir, Text: "take over the jobs of " + queue.Name, Needs: []*plan.Step{p.databaseReady, p.activated[heir]},
			Run: func(ctx context.Context, _ plan.Say) error {
				return remote.Do(ctx, p.Host(heir), nodeapi.MoveJobs, nodeapi.JobMove{From: queue.Name, To: heir})
			},
		})
	}
}
