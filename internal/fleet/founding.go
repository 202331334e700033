package fleet

import (
	"context"
	"slices"
	"uuid"

	"golang.org/x/sync/errgroup"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks"
)

// startCluster starts the node that has got furthest. The others then join it.
func (p *planner) startCluster(ctx context.Context, cluster topology.Group, say plan.Say) error {
	members, state := p.Inventory().Group(cluster), p.state()
	switch label := cluster.Label(); {
	case slices.Contains(state.Adopting, label):
		if err := p.doOnEach(ctx, members, nodeapi.HaltDatabase); err != nil {
			return err
		}
		if err := p.doOnEach(ctx, members, nodeapi.AdoptStaged); err != nil {
			return err
		}
		if err := p.update(func(r *record) { r.Adopting, r.Formed = without(r.Adopting, label), with(r.Formed, label) }); err != nil {
			return err
		}
	case !slices.Contains(state.Formed, label):
		if err := p.doOnEach(ctx, members, nodeapi.SeedDatabase); err != nil {
			return err
		}
	case p.survey(ctx, look, members).hasPrimary(cluster):
		return nil // nodes that all lost power together can regroup by themselves
	}
	positions, best, err := p.haltAndCompare(ctx, members)
	if err != nil {
		return err
	}
	if len(members) > 1 && len(slices.Compact(slices.Clone(positions))) == 1 {
		return p.convene(ctx, members)
	}
	say("starting %s, at position %d", members[best].Name, positions[best].Sequence)
	return about(members[best].Name, p.Host(members[best].Name).Do(ctx, nodeapi.StartDatabase, true))
}

// convene starts members that all hold the same data, all at once.
func (f *Fleet) convene(ctx context.Context, members []stacks.Machine) error {
	var ids []string
	for range members {
		ids = append(ids, uuid.New().String())
	}
	err := wait.Each(members, func(member stacks.Machine) error {
		return about(member.Name, f.Host(member.Name).Do(ctx, nodeapi.ConveneDatabase, nodeapi.Founding{Members: ids, Self: slices.Index(members, member)}))
	})
	if err != nil {
		return err
	}
	starting, ctx := errgroup.WithContext(ctx) // the rest would wait for ever for one that fails
	for _, member := range members {
		starting.Go(func() error {
			return about(member.Name, f.Host(member.Name).Do(ctx, nodeapi.StartDatabase, false))
		})
	}
	return starting.Wait()
}

// haltAndCompare stops all members before it reads any, so that no position can move afterwards.
func (f *Fleet) haltAndCompare(ctx context.Context, members []stacks.Machine) (positions []nodeapi.Position, best int, err error) {
	if err := f.doOnEach(ctx, members, nodeapi.HaltDatabase); err != nil {
		return nil, 0, err
	}
	positions, err = wait.Map(members, func(member stacks.Machine) (nodeapi.Position, error) {
		position, err := f.Host(member.Name).Call(ctx, nodeapi.DatabasePosition, nodeapi.None{})
		return position, about(member.Name, err)
	})
	if err != nil {
		return nil, 0, err
	}
	best, err = mostAdvanced(positions)
	return positions, best, err
}

func mostAdvanced(positions []nodeapi.Position) (best int, err error) {
	for i, position := range positions {
		switch {
		case position.Cluster == "":
		case positions[best].Cluster != "" && positions[best].Cluster != position.Cluster:
			return 0, fault.Refused("the nodes hold data of different clusters, so none was started; look at each with `primetime logs db`")
		case positions[best].Cluster == "" || position.Sequence > positions[best].Sequence:
			best = i
		}
	}
	if positions[best].Cluster == "" {
		return 0, fault.Refused("no node holds the cluster's data, and an empty one is never started in its place; " +
			"choose from `primetime db backups`, and run `primetime db restore BACKUP --discard-data`")
	}
	return best, nil
}
