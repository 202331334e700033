package fleet

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/primetime-cli/primetime/internal/backup"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks"
)

func (f *Fleet) exportRedis(ctx context.Context, name string, writer *backup.Writer) error {
	err := writer.Add(backup.RedisMember, func(member io.Writer) error {
		return f.Host(name).Receive(ctx, nodeapi.SaveRedis, nodeapi.None{}, member)
	})
	writer.Redis = err == nil
	return about(name, err)
}

func (f *Fleet) proveRedis(ctx context.Context, name string, archive *backup.Archive) (keys int, err error) {
	err = archive.Read(backup.RedisMember, func(snapshot io.Reader) (err error) {
		keys, err = f.Host(name).Send(ctx, nodeapi.CheckRedis, nodeapi.None{}, snapshot)
		return err
	})
	return keys, about(name, err)
}

// planEmptyRedis saves the node's data in a backup, from which its replacement, if it has one, starts.
func (p *planner) planEmptyRedis(machine stacks.Machine) (*plan.Step, error) {
	if seen := p.seen[machine.Name]; seen.err != nil && !p.discard && p.record.Opened {
		return nil, refuseSilent(machine.Name, seen.err)
	} else if _, hasRun := seen.Units[nodeapi.RedisUnit]; !hasRun {
		return p.committed, nil
	}
	return p.gate(plan.Step{
		Node: machine.Name, Text: "save its data in a backup", Needs: []*plan.Step{p.committed}, Timeout: p.settings.Config.Timeouts.Data.D(),
		Run: func(ctx context.Context, _ plan.Say) error {
			writer, err := p.createBackup("", "redis")
			if err != nil {
				return err
			}
			defer writer.Discard()
			if err = p.exportRedis(ctx, machine.Name, writer); err == nil {
				err = writer.Keep(func(archive *backup.Archive) error {
					_, err := p.proveRedis(ctx, machine.Name, archive)
					return err
				})
			}
			if err != nil { // the node stays
				ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), look)
				defer cancel()
				return errors.Join(err, p.Host(machine.Name).Do(ctx, nodeapi.StartUnits, []string{nodeapi.RedisUnit}))
			}
			p.access.Reporter.Println("Redis's data is saved in " + writer.Path)
			if !p.counts().Includes(machine.Node) {
				return nil
			}
			return p.update(func(r *record) { r.RedisBackup = writer.Path })
		},
	}), nil
}

// primeRedis runs before Redis starts, so that the app never writes to an empty one.
func (p *planner) primeRedis(ctx context.Context, name string) (err error) {
	archive := p.archive
	if path := p.state().RedisBackup; path != "" {
		if archive, err = backup.Open(path); err != nil {
			return err
		}
		defer archive.Close()
	}
	if archive == nil || !archive.Redis {
		return nil
	}
	err = archive.Read(backup.RedisMember, func(snapshot io.Reader) error {
		_, err := p.Host(name).Send(ctx, nodeapi.LoadRedis, !p.record.Opened, snapshot)
		return err
	})
	if err != nil {
		return err
	}
	return p.update(func(r *record) { r.RedisBackup = "" })
}

// refuseUnloadedRedis is for a replacement that has stopped between the old node and the new.
func (p *planner) refuseUnloadedRedis() error {
	for _, node := range p.role(topology.Redis) {
		if _, hasRun := p.seen[node.Name].Units[nodeapi.RedisUnit]; !hasRun && p.record.RedisBackup != "" {
			return fault.Refused("the replacement of %s is not finished, and its data is only in %s; finish it with `primetime up`, or go on with --discard-data and keep that file",
				node.Name, p.record.RedisBackup)
		}
	}
	return nil
}

// restartRedis undoes an export that was killed, for jobs that the workers have yet to finish.
func (p *planner) restartRedis(ctx context.Context) error {
	return wait.Each(p.role(topology.Redis), func(node topology.Node) error {
		if !slices.Contains(p.seen[node.Name].Down(), nodeapi.RedisUnit) {
			return nil
		}
		return about(node.Name, p.Host(node.Name).Do(ctx, nodeapi.StartUnits, []string{nodeapi.RedisUnit}))
	})
}
