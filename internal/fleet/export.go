package fleet

import (
	"context"
	"errors"
	"slices"

	"github.com/primetime-cli/primetime/internal/backup"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/remote"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/tree"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks"
)

// source returns the database node to export from: the writer, unless the cluster was already down.
func (p *planner) source(ctx context.Context) (string, error) {
	if name, _ := p.seen.database(); name == "" {
		return "", errNoWriter
	}
	name, _, err := p.writer(ctx)
	return name, err
}

// planExport writes the backup, reads it back from disk, and calls proved only if it matches the fleet.
func (p *planner) planExport(closed *plan.Step, writer *backup.Writer, proved func() error) {
	timeout := p.settings.Config.Timeouts.Data.D()
	database := p.gate(plan.Step{Node: "backup", Text: "export the database", Needs: []*plan.Step{closed}, Timeout: timeout, Run: func(ctx context.Context, _ plan.Say) error {
		return p.exportDatabase(ctx, writer)
	}})
	files := p.gate(plan.Step{Node: "backup", Text: "export the files", Needs: []*plan.Step{database}, Timeout: timeout, Run: func(ctx context.Context, _ plan.Say) error {
		return p.exportFiles(ctx, writer)
	}})
	p.gate(plan.Step{Node: "backup", Text: "restore it elsewhere, and compare checksums", Needs: []*plan.Step{files}, Timeout: timeout, Run: func(ctx context.Context, _ plan.Say) error {
		if writer.Database == nil && len(writer.Files) == 0 {
			return errors.New("nothing could be saved")
		}
		archive, err := writer.Finish()
		if err != nil {
			return err
		}
		defer archive.Close()
		if err := archive.Check(); err != nil {
			return err
		}
		if archive.Database != nil {
			name, err := p.source(ctx)
			if err != nil {
				return err
			}
			if err := p.loadAndCompare(ctx, name, nodeapi.RehearseLoad, archive); err != nil {
				return err
			}
		}
		if err := writer.Keep(); err != nil {
			return err
		}
		return proved()
	}})
}

func (p *planner) exportDatabase(ctx context.Context, writer *backup.Writer) error {
	name, err := p.source(ctx)
	if err != nil {
		return err
	}
	member, err := writer.Member(backup.DatabaseMember)
	if err != nil {
		return err
	}
	database := p.settings.Config.DatabaseName()
	if err := remote.Receive(ctx, p.Host(name), nodeapi.DumpDatabase, database, member); err != nil {
		return about(name, err)
	}
	// Summed after the dump, so that a write which slipped in during it shows as a difference.
	contents, err := remote.Call(ctx, p.Host(name), nodeapi.Checksums, database)
	if err == nil {
		writer.Database = &contents
	}
	return about(name, err)
}

// exportFiles saves a shared file once, however many nodes have it.
func (p *planner) exportFiles(ctx context.Context, writer *backup.Writer) error {
	machines := p.Inventory().Role(topology.Web)
	for _, machine := range machines {
		writer.WebNodes = append(writer.WebNodes, machine.Node)
	}
	machines = slices.DeleteFunc(machines, func(machine stacks.Machine) bool { return p.seen.silent(machine.Name) })
	listings, err := wait.Map(machines, func(machine stacks.Machine) (tree.Manifest, error) {
		listing, err := remote.Call(ctx, p.Host(machine.Name), nodeapi.ListFiles, nodeapi.None{})
		return listing, about(machine.Name, err)
	})
	if err != nil {
		return err
	}
	type identity struct{ path, content string }
	saved := map[identity]bool{}
	for i, machine := range machines {
		for _, folder := range []string{nodeapi.SharedFolder, nodeapi.ScratchFolder} {
			files := listings[i].Filter(func(entry tree.Entry) bool {
				id := identity{entry.Path, entry.Content}
				if !tree.Within(entry.Path, folder) || folder == nodeapi.SharedFolder && !entry.Mode.IsDir() && saved[id] {
					return false
				}
				saved[id] = true
				return true
			})
			if len(files) == 0 {
				continue
			}
			name := backup.FilesMember(machine.Name, folder)
			member, err := writer.Member(name)
			if err != nil {
				return err
			}
			if err := remote.Receive(ctx, p.Host(machine.Name), nodeapi.PackFiles, files, member); err != nil {
				return about(machine.Name, err)
			}
			writer.Files[name] = files.Digest()
			writer.FileCount += len(files.Filter(func(entry tree.Entry) bool { return !entry.Mode.IsDir() }))
		}
	}
	return nil
}
