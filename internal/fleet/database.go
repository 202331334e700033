package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/remote"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/roles"
	"github.com/primetime-cli/primetime/stacks"
)

func (s survey) hasPrimary() bool {
	for _, seen := range s {
		if seen.Database.Primary {
			return true
		}
	}
	return false
}

func (p *planner) planDatabase() {
	members, timeouts := p.role(topology.DB), p.settings.Config.Timeouts
	var started *plan.Step
	switch {
	case p.seen.hasPrimary():
	case len(members) < p.settings.Config.Database.Nodes:
		// The missing node may hold rows that the others lack.
		p.warn("the database is down, and is not restarted while one of its nodes is missing; start them all, or run `primetime up`")
		return
	default:
		text := map[bool]string{false: "found the cluster", true: "restart the cluster from its most advanced node"}[p.record.Formed]
		started = p.step(plan.Step{
			Node: "database", Text: text, Needs: stepsOf(p.configured, members), Timeout: timeouts.Data.D(), Run: p.startCluster,
		})
	}
	var joined []*plan.Step
	for _, member := range members {
		if started != nil || !p.seen[member.Name].Database.Synced {
			joined = append(joined, p.step(plan.Step{
				Node: member.Name, Text: "sync with the cluster", Needs: []*plan.Step{p.configured[member.Name], started}, Timeout: timeouts.Data.D(),
				Run: func(ctx context.Context, _ plan.Say) error {
					return remote.Do(ctx, p.Host(member.Name), nodeapi.StartDatabase, false)
				},
			}))
		}
	}
	accounts := roles.Fleet{Config: p.settings.Config, Seed: p.record.Seed}.Accounts()
	if _, facts := p.seen.database(); facts.Accounts != nodeapi.Fingerprint(accounts) || facts.AppLocked || !facts.Writer || !p.record.Formed {
		p.databaseReady = p.step(plan.Step{
			Node: "database", Text: "open it to the app, with one writer", Needs: append(stepsOf(p.configured, members), started), After: joined,
			Run: func(ctx context.Context, _ plan.Say) error { return p.openDatabase(ctx, accounts) },
		})
	}
	if !p.record.Opened {
		p.databaseReady = p.planRestore()
	}
}

// startCluster starts the node that has got furthest. The others then join it.
func (p *planner) startCluster(ctx context.Context, say plan.Say) error {
	members := p.Inventory().Role(topology.DB)
	if p.record.Formed && p.survey(ctx, look, members).hasPrimary() {
		return nil // nodes that all lost power together can regroup by themselves
	}
	// All are stopped before any is read, so that no position can move afterwards.
	err := wait.Each(members, func(member stacks.Machine) error {
		if !p.record.Formed {
			if err := remote.Do(ctx, p.Host(member.Name), nodeapi.SeedDatabase, nodeapi.None{}); err != nil {
				return err
			}
		}
		return remote.Do(ctx, p.Host(member.Name), nodeapi.HaltDatabase, nodeapi.None{})
	})
	if err != nil {
		return err
	}
	positions, err := wait.Map(members, func(member stacks.Machine) (nodeapi.Position, error) {
		position, err := remote.Call(ctx, p.Host(member.Name), nodeapi.DatabasePosition, nodeapi.None{})
		return position, about(member.Name, err)
	})
	if err != nil {
		return err
	}
	best, err := mostAdvanced(positions)
	if err != nil && p.record.Formed {
		return err
	}
	say("starting %s, at position %d", members[best].Name, positions[best].Sequence)
	return about(members[best].Name, remote.Do(ctx, p.Host(members[best].Name), nodeapi.StartDatabase, true))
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
			"run `primetime down --discard-data`, then `primetime up --restore FILE`")
	}
	return best, nil
}

func (p *planner) openDatabase(ctx context.Context, accounts nodeapi.Accounts) error {
	var name string
	var facts nodeapi.DatabaseFacts
	err := wait.Until(ctx, pollEvery, func() error {
		members := slices.DeleteFunc(p.Inventory().Role(topology.DB), func(m stacks.Machine) bool { return p.seen.silent(m.Name) })
		if name, facts = p.survey(ctx, look, members).database(); name == "" {
			return errors.New("no node is synced")
		}
		return nil
	})
	if err != nil {
		return err
	}
	if facts.Accounts != nodeapi.Fingerprint(accounts) {
		err = remote.Do(ctx, p.Host(name), nodeapi.SetUpDatabase, accounts)
	}
	if facts.AppLocked {
		err = cmp.Or(err, remote.Do(ctx, p.Host(name), nodeapi.LockApp, false))
	}
	if err != nil {
		return about(name, err)
	}
	if _, _, err := p.writer(ctx); err != nil {
		return err
	}
	return p.update(func(r *record) { r.Formed = true })
}

// about names the node that an error came from.
func about(node string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", node, err)
}
