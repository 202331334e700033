package fleet

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/primetime-cli/primetime/internal/backup"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/sqldump"
	"github.com/primetime-cli/primetime/internal/tail"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/tree"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks"
)

// Export writes a database as SQL that MySQL 8 and older MariaDB can load. It does not hold up the writer.
func (f *Fleet) Export(ctx context.Context, shard string, output io.Writer) (notes []string, err error) {
	cluster, err := f.cluster(shard)
	if err != nil {
		return nil, err
	}
	name := f.survey(ctx, glance, f.Inventory().Group(cluster)).bystander(cluster)
	if name == "" {
		return nil, errNoWriter
	}
	end, settings := &tail.Buffer{Limit: 32 << 10}, f.state().Settings.Config
	err = f.runStep(ctx, plan.Step{Node: name, Text: "export the " + cluster.Title(), Timeout: f.timeouts().Data.D(), Run: func(ctx context.Context, _ plan.Say) error {
		return f.Host(name).Receive(ctx, nodeapi.DumpDatabase, nodeapi.DumpRequest{Database: settings.DatabaseName(), Portable: true}, io.MultiWriter(output, end))
	}})
	for line := range strings.Lines(end.String()) {
		if note, isNote := strings.CutPrefix(line, sqldump.NotePrefix); isNote {
			notes = append(notes, strings.TrimSpace(note))
		}
	}
	return notes, err
}

// source returns the node to save a cluster from: the writer, unless the cluster was already down or never had one.
func (p *planner) source(ctx context.Context, cluster topology.Group) (string, error) {
	if name, facts := p.seen.database(cluster); name == "" {
		return "", errNoWriter
	} else if facts.Accounts == "" { // a load was killed just as the cluster was founded
		return name, nil
	}
	name, _, err := p.writer(ctx, cluster)
	return name, err
}

// planExport writes the backup, reads it back from disk, and fills in saved only if it matches the fleet.
func (p *planner) planExport(last *plan.Step, writer *backup.Writer, clusters []topology.Group, everything bool, saved *teardown) {
	then := func(text string, run func(context.Context) error) {
		last = p.gate(plan.Step{
			Node: "backup", Text: text, Needs: []*plan.Step{last}, Timeout: p.settings.Config.Timeouts.Data.D(),
			Run: func(ctx context.Context, _ plan.Say) error { return run(ctx) },
		})
	}
	for _, cluster := range clusters {
		then("export the "+cluster.Title(), func(ctx context.Context) error { return p.exportDatabase(ctx, cluster, writer) })
	}
	var redis string
	if everything {
		for _, machine := range p.Inventory().Role(topology.Redis) {
			redis = machine.Name
			then("export Redis", func(ctx context.Context) error { return p.exportRedis(ctx, redis, writer) })
		}
		then("export the files", func(ctx context.Context) error { return p.exportFiles(ctx, writer) })
	}
	then("restore it elsewhere, and compare checksums", func(ctx context.Context) error {
		if len(writer.Databases) == 0 && len(writer.Files) == 0 && !writer.Redis {
			return nil // the fleet held nothing, or all was given up
		}
		outcome := Saved{Backup: writer.Path, Files: writer.FileCount}
		err := writer.Keep(func(archive *backup.Archive) (err error) {
			if archive.Redis {
				outcome.RedisKeys, err = p.proveRedis(ctx, redis, archive)
			}
			return errors.Join(err, wait.Each(dumpsOf(archive), func(dump Dump) error {
				name, err := p.source(ctx, dump.cluster())
				if err == nil {
					_, err = p.stage(ctx, name, dump, false, quietly)
				}
				return about(name, err)
			}))
		})
		if err != nil {
			return err
		}
		for _, contents := range writer.Databases {
			for _, table := range contents.Tables {
				outcome.Tables, outcome.Rows = outcome.Tables+1, outcome.Rows+int(table.Rows)
			}
		}
		saved.Saved = outcome
		saved.Digest, err = backup.Digest(writer.Path)
		return err
	})
}

func (p *planner) exportDatabase(ctx context.Context, cluster topology.Group, writer *backup.Writer) error {
	name, err := p.source(ctx, cluster)
	if err != nil {
		return err
	}
	database := p.settings.Config.DatabaseName()
	err = writer.Add(backup.DatabaseMember(cluster.Label()), func(member io.Writer) error {
		return p.Host(name).Receive(ctx, nodeapi.DumpDatabase, nodeapi.DumpRequest{Database: database}, member)
	})
	if err != nil {
		return about(name, err)
	}
	// Summed after the dump, so that a write which slipped in during it shows as a difference.
	contents, err := p.Host(name).Call(ctx, nodeapi.Checksums, database)
	if err == nil {
		writer.Databases[cluster.Label()] = contents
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
		if err := p.stopSharing(ctx, machine.Name); err != nil {
			return nil, err
		}
		listing, err := p.Host(machine.Name).Call(ctx, nodeapi.ListFiles, nodeapi.None{})
		return listing, about(machine.Name, err)
	})
	if err != nil {
		return err
	}
	type identity struct{ path, content string }
	saved := map[identity]bool{}
	for i, machine := range machines {
		for _, folder := range []string{nodeapi.SharedFolder, nodeapi.ScratchFolder} {
			known := len(saved)
			files := listings[i].Filter(func(entry tree.Entry) bool {
				id := identity{entry.Path, entry.Content}
				if !tree.Within(entry.Path, folder) || folder == nodeapi.SharedFolder && !entry.Mode.IsDir() && saved[id] {
					return false
				}
				saved[id] = true
				return true
			})
			if len(files) == 0 || folder == nodeapi.SharedFolder && len(saved) == known {
				continue
			}
			name := backup.FilesMember(machine.Name, folder)
			err := writer.Add(name, func(member io.Writer) error {
				return p.Host(machine.Name).Receive(ctx, nodeapi.PackFiles, files, member)
			})
			if err != nil {
				return about(machine.Name, err)
			}
			writer.Files[name] = files.Digest()
			writer.FileCount += len(files.Filter(func(entry tree.Entry) bool { return !entry.Mode.IsDir() }))
		}
	}
	return nil
}
