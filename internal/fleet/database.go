package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/roles"
	"github.com/primetime-cli/primetime/stacks"
)

// mainCluster is the database behind DATABASE_URL. A shard is a cluster with a name.
var mainCluster = topology.Group{Role: topology.DB}

func (p *planner) group(group topology.Group) []topology.Node {
	return slices.DeleteFunc(slices.Clone(p.staying), func(node topology.Node) bool { return node.Group != group })
}

// planData ends with dataReady, after which the app may run.
func (p *planner) planData() {
	ready := slices.Concat(stepsOf(p.configured, p.role(topology.Redis)), stepsOf(p.configured, p.role(topology.Memcached)), p.planBuckets())
	for _, cluster := range p.settings.Config.Clusters() {
		ready = append(ready, p.planCluster(cluster))
	}
	switch ready = slices.DeleteFunc(ready, func(step *plan.Step) bool { return step == nil }); {
	case !p.record.Opened:
		p.dataReady = p.planOpening(ready)
	case len(ready) == 1:
		p.dataReady = ready[0]
	case len(ready) > 1:
		p.dataReady = p.step(plan.Step{Node: "data", Text: "is ready for the app", Needs: ready, Run: func(context.Context, plan.Say) error { return nil }})
	}
}

// planCluster returns the step after which the cluster has a writer, or nil if it has one or cannot get one.
func (p *planner) planCluster(cluster topology.Group) *plan.Step {
	members, title, timeout := p.group(cluster), cluster.Title(), p.settings.Config.Timeouts.Data.D()
	formed, restored := slices.Contains(p.record.Formed, cluster.Label()), p.planRestore(cluster)
	replacing := restored != nil || slices.Contains(p.record.Adopting, cluster.Label())
	p.refounding = p.refounding || replacing && cluster == mainCluster
	var started *plan.Step
	switch {
	case p.seen.hasPrimary(cluster) && !replacing:
	case len(p.missing(p.seen, cluster)) > 0 && restored != nil: // or the fleet would open without its data
		return p.step(plan.Step{Node: title, Text: "take the restored data on every node", Run: func(context.Context, plan.Say) error {
			return fault.Refused("%s does not answer; run `primetime node kill %[1]s`, and then `primetime up`", p.missing(p.seen, cluster)[0])
		}})
	case len(p.missing(p.seen, cluster)) > 0: // such a node may hold rows that the others lack
		p.warn("the %s is down, and is not restarted while one of its nodes is missing; start them all, or see `primetime db recover`", title)
		return nil
	default:
		text := "restart the cluster from its most advanced node"
		if replacing {
			text = "found the cluster on the loaded data"
		} else if !formed {
			text = "found the cluster"
		}
		started = p.step(plan.Step{
			Node: title, Text: text, Needs: append(stepsOf(p.configured, members), restored), Timeout: timeout,
			Run: func(ctx context.Context, say plan.Say) error { return p.startCluster(ctx, cluster, say) },
		})
	}
	var joined []*plan.Step
	for _, member := range members {
		if started == nil && p.seen[member.Name].Database.Synced {
			continue
		}
		step := plan.Step{
			Node: member.Name, Text: "sync with the cluster", Needs: []*plan.Step{p.configured[member.Name], started}, Timeout: timeout,
			Run: func(ctx context.Context, _ plan.Say) error {
				return p.Host(member.Name).Do(ctx, nodeapi.StartDatabase, false)
			},
		}
		if started == nil { // one at a time, so that those without the data never outnumber those with it
			step.After = slices.Clone(joined)
		}
		joined = append(joined, p.step(step))
	}
	joined = p.planBinlog(cluster, joined, started != nil)
	p.synced[cluster] = joined
	accounts := roles.Fleet{Config: p.settings.Config, Seed: p.record.Seed}.Accounts()
	if _, facts := p.seen.database(cluster); started == nil && formed && facts.Accounts == nodeapi.Fingerprint(accounts) && !facts.AppLocked && facts.Writer {
		return nil
	}
	opening := plan.Step{
		Node: title, Text: "open it to the app, with one writer", Needs: append(stepsOf(p.configured, members), started), After: joined,
		Run: func(ctx context.Context, _ plan.Say) error { return p.openCluster(ctx, cluster, accounts) },
	}
	if p.staysClosed() {
		opening.Text, opening.Run = "wait for its writer, with the app shut out", func(ctx context.Context, _ plan.Say) error {
			return wait.Until(ctx, pollEvery, func() error {
				_, _, err := p.writer(ctx, cluster)
				return err
			})
		}
	}
	return p.step(opening)
}

// planBinlog restarts the members one by one, the writer last, when a running cluster gets its first replicas.
func (p *planner) planBinlog(cluster topology.Group, earlier []*plan.Step, restarting bool) []*plan.Step {
	if restarting || !p.reshapesData || !(roles.Fleet{Config: p.settings.Config}).FeedsReplicas(cluster) {
		return earlier
	}
	for _, writers := range []bool{false, true} {
		for _, member := range p.group(cluster) {
			if facts := p.seen[member.Name].Database; facts.Synced && !facts.Binlog && facts.Writer == writers {
				earlier = append(earlier, p.step(plan.Step{
					Node: member.Name, Text: "restart with a binary log, for the replicas", Timeout: p.settings.Config.Timeouts.Data.D(),
					Needs: append(slices.Clone(earlier), p.configured[member.Name]),
					Run: func(ctx context.Context, _ plan.Say) error {
						return p.Host(member.Name).Do(ctx, nodeapi.RestartDatabase, nodeapi.None{})
					},
				}))
			}
		}
	}
	return earlier
}

// missing lists the members that exist and do not answer.
func (f *Fleet) missing(seen survey, cluster topology.Group) (names []string) {
	for _, machine := range f.Inventory().Group(cluster) {
		if seen.silent(machine.Name) {
			names = append(names, machine.Name)
		}
	}
	return names
}

func (f *Fleet) doOnEach(ctx context.Context, machines []stacks.Machine, op nodeapi.Op[nodeapi.None, nodeapi.None]) error {
	return wait.Each(machines, func(machine stacks.Machine) error {
		return about(machine.Name, f.Host(machine.Name).Do(ctx, op, nodeapi.None{}))
	})
}

func (p *planner) openCluster(ctx context.Context, cluster topology.Group, accounts nodeapi.Accounts) error {
	var name string
	var facts nodeapi.DatabaseFacts
	err := wait.Until(ctx, pollEvery, func() error {
		members := slices.DeleteFunc(p.Inventory().Group(cluster), func(m stacks.Machine) bool { return p.seen.silent(m.Name) })
		if name, facts = p.survey(ctx, look, members).database(cluster); name == "" {
			return errors.New("no node is synced")
		}
		return nil
	})
	if err != nil {
		return err
	}
	if facts.Accounts != nodeapi.Fingerprint(accounts) {
		err = p.Host(name).Do(ctx, nodeapi.SetUpDatabase, accounts)
	}
	if facts.AppLocked {
		err = cmp.Or(err, p.Host(name).Do(ctx, nodeapi.LockApp, false))
	}
	if err != nil {
		return about(name, err)
	}
	if _, _, err := p.writer(ctx, cluster); err != nil {
		return err
	}
	return p.update(func(r *record) { r.Formed = with(r.Formed, cluster.Label()) })
}

// planEmptyDatabase has members leave one at a time, so that the rest stay a majority.
func (p *planner) planEmptyDatabase(machine stacks.Machine) (*plan.Step, error) {
	cluster, formed := machine.Group, slices.Contains(p.record.Formed, machine.Label())
	if p.counts()[cluster] == 0 {
		if formed && !p.discard {
			return nil, fault.Refused("the %s is no longer in the config, and its nodes hold its data; put it back, or save it with "+
				"`primetime db export --shard %s` and then give it up with `primetime up --discard-data`", cluster.Title(), cluster.Service)
		}
		return p.committed, nil
	}
	// No flag gets round this gate: the other members' copies are all there is.
	if formed && !slices.ContainsFunc(p.group(cluster), func(other topology.Node) bool { return p.seen[other.Name].Database.Synced }) {
		return nil, fault.Refused("no other node of its cluster is synced, so %s may hold the only copy of the data; bring the cluster back with `primetime db recover`", machine.Name)
	}
	if !p.seen.answers(machine.Name) {
		return p.committed, nil
	}
	left := p.step(plan.Step{
		Node: machine.Name, Text: "leave the cluster", Timeout: p.settings.Config.Timeouts.Drain.D(),
		Needs: slices.Concat(p.synced[cluster], slices.Collect(maps.Values(p.configured)), []*plan.Step{p.dataReady, p.committed}),
		Run: func(ctx context.Context, say plan.Say) error {
			if kept, _ := p.Host(machine.Name).Call(ctx, nodeapi.ListBackups, nodeapi.None{}); len(kept) > 0 {
				p.warn("the scheduled backups on %s go with it; the next is taken on another node", machine.Name)
			}
			// All that leave resign together, so that the role moves only once.
			members := slices.DeleteFunc(p.Inventory().Group(cluster), func(other stacks.Machine) bool { return p.seen.silent(other.Name) })
			err := wait.Each(members, func(member stacks.Machine) error {
				return about(member.Name, p.Host(member.Name).Do(ctx, nodeapi.Resign, !slices.Contains(p.staying, member.Node)))
			})
			if err != nil {
				return err
			}
			return p.stopUnits(ctx, machine.Name, say, nodeapi.DatabaseUnit)
		},
	})
	p.synced[cluster] = append(p.synced[cluster], left)
	return left, nil
}

// about names the node that an error came from.
func about(node string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", node, err)
}
