package fleet

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/stacks"
)

// discardPatience bounds each wait once the operator has accepted losing what is stuck.
const discardPatience = 15 * time.Second

// gate adds a step that keeps data from being lost. With --discard-data it is still tried, but stops nothing.
func (p *planner) gate(step plan.Step) *plan.Step {
	step.Kind = plan.Gate
	if step.Timeout == 0 {
		step.Timeout = p.settings.Config.Timeouts.Drain.D()
		if p.discard {
			step.Timeout = min(step.Timeout, discardPatience)
		}
	}
	if p.discard {
		step.Kind = plan.Optional
	}
	return p.plan.Add(step)
}

func refuseSilent(name string, cause error) error {
	return fault.Refused("%s does not answer (%v), so the data on it cannot be saved; "+
		"bring it back with `primetime node start %[1]s`, or give it up with --discard-data", name, cause)
}

func (p *planner) planRetirement() error {
	var names []string
	var emptied []*plan.Step
	next := p.successors()
	after := append(slices.Clone(p.settled), p.planArchiving(next.heirs))
	for _, machine := range p.leaving {
		last, err := p.planEmpty(machine, next)
		if err != nil {
			return err
		}
		names = append(names, machine.Name)
		emptied = append(emptied, p.step(plan.Step{
			Node: machine.Name, Text: "retire", Needs: []*plan.Step{last}, After: after,
			Run: func(context.Context, plan.Say) error { return p.retire(machine, p.leaving) },
		}))
	}
	p.planDeletion(p.plan, names, append(emptied, p.provisioned))
	return nil
}

func (p *planner) planEmpty(machine stacks.Machine, next successors) (*plan.Step, error) {
	switch machine.Role {
	case topology.Web:
		return p.planEmptyWeb(machine, next)
	case topology.Balancer:
		return p.planEmptyBalancer(machine), nil
	case topology.DB:
		return p.planEmptyDatabase(machine)
	case topology.Redis:
		return p.planEmptyRedis(machine)
	default: // a replica or a cache holds nothing of its own
		return p.committed, nil
	}
}

func (f *Fleet) retire(machine stacks.Machine, leaving []stacks.Machine) error {
	groupStays := slices.ContainsFunc(f.Inventory().Group(machine.Group), func(other stacks.Machine) bool { return !slices.Contains(leaving, other) })
	return f.update(func(r *record) {
		if !slices.Contains(r.Retired, machine.Name) {
			r.Spent.Add(machine.Price, time.Since(machine.Created))
		}
		r.Retired, r.Drained = with(r.Retired, machine.Name), without(r.Drained, machine.Name)
		r.Incarnations[machine.Name] = machine.Incarnation + 1
		if machine.Role == topology.DB && !groupStays && !slices.Contains(r.Settings.Config.Clusters(), machine.Group) {
			r.Formed = without(r.Formed, machine.Label())
		}
	})
}

// planDeletion deletes whichever nodes have been retired by the time it runs.
func (f *Fleet) planDeletion(p *plan.Plan, expected []string, after []*plan.Step) {
	if len(expected) == 0 {
		return
	}
	p.Add(plan.Step{
		Node: "stack", Text: "delete " + strings.Join(expected, ", "), After: after, Timeout: f.timeouts().Build.D(),
		Run: func(ctx context.Context, _ plan.Say) error {
			if len(f.state().Retired) == 0 {
				return errors.New("none of them is empty yet, so they are all kept")
			}
			return f.provision(ctx, f.state().Settings, nil)
		},
	})
}

// heirOf spreads leaving nodes over the candidates, the same way each time.
func heirOf(node topology.Node, candidates []topology.Node) string {
	if slices.Contains(candidates, node) {
		return node.Name
	}
	return candidates[(node.Index-1)%len(candidates)].Name
}

// successors are the web nodes that can take over from those that leave, and the steps that make them ready.
type successors struct {
	heirs []topology.Node
	ready []*plan.Step
}

func (p *planner) successors() successors {
	heirs := slices.DeleteFunc(p.mainInRotation(), func(node topology.Node) bool { return p.stale(node.Name) })
	if len(heirs) == 0 {
		heirs = p.mainInRotation()
	}
	return successors{heirs, append(stepsOf(p.admitted, p.inRotation()), stepsOf(p.configured, p.role(topology.Balancer))...)}
}

func (p *planner) planEmptyWeb(machine stacks.Machine, next successors) (*plan.Step, error) {
	name, seen, heirs := machine.Name, p.seen[machine.Name], next.heirs
	switch {
	case seen.err != nil && !p.discard && p.record.Opened:
		return nil, refuseSilent(name, seen.err)
	case len(heirs) == 0:
		return nil, fault.Refused("no other web node is in service to take over from %s; start or undrain one first", name)
	}
	heir := heirOf(machine.Node, heirs)
	last := p.gate(plan.Step{
		Node: name, Text: "finish its requests", Needs: []*plan.Step{p.activated[heir], p.admitted[heir], p.committed},
		After: next.ready,
		Run:   func(ctx context.Context, say plan.Say) error { return p.withdraw(ctx, p.seen, say, name) },
	})
	if seen.err == nil {
		last = p.gate(plan.Step{
			Node: name, Text: "finish its cron jobs and jobs", Needs: []*plan.Step{last, p.leaderChosen}, Turns: p.turns,
			Run: func(ctx context.Context, say plan.Say) error { return p.finishWork(ctx, name, seen.Facts, say) },
		})
	}
	last = p.gate(plan.Step{
		Node: name, Text: "move its files and later jobs to " + heir, Needs: []*plan.Step{last}, Timeout: p.settings.Config.Timeouts.Data.D(),
		Run: func(ctx context.Context, _ plan.Say) error { return p.bequeath(ctx, name, heir) },
	})
	if seen.err == nil {
		last = p.gate(plan.Step{
			Node: name, Text: "send its queued mail", Needs: []*plan.Step{last},
			Run: func(ctx context.Context, say plan.Say) error {
				if err := p.flushMail(ctx, name, seen.Facts, say); err != nil { // a copy that stood still would later bring deleted files back
					return errors.Join(err, p.resume(ctx, name, nodeapi.SharedUnit))
				}
				return nil
			},
		})
	}
	return last, nil
}

// bequeath moves the files first, so that no job arrives before its file.
func (p *planner) bequeath(ctx context.Context, name, heir string) (err error) {
	if p.seen.answers(name) {
		p.refreshShared(ctx, name)
		err = p.moveFiles(ctx, name, heir)
	}
	if err == nil || p.discard {
		err = errors.Join(err, about(heir, p.Host(heir).Do(ctx, nodeapi.MoveJobs, nodeapi.JobMove{From: name, To: heir})))
	}
	if err != nil && p.seen.answers(name) { // the node stays, and so do its jobs
		err = errors.Join(err, p.resume(ctx, name, nodeapi.WorkerUnit, nodeapi.SharedUnit))
	}
	return err
}

// resume starts those of some units that a node has, after a step has failed or been interrupted.
func (p *planner) resume(ctx context.Context, name string, units ...string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), look)
	defer cancel()
	had := slices.DeleteFunc(slices.Collect(maps.Keys(p.seen[name].Units)), func(unit string) bool { return !slices.Contains(units, unit) })
	return p.Host(name).Do(ctx, nodeapi.StartUnits, had)
}

func (p *planner) planEmptyBalancer(machine stacks.Machine) *plan.Step {
	var closed []string
	for _, other := range p.leaving {
		closed = append(closed, other.Name)
	}
	return p.step(plan.Step{
		Node: machine.Name, Text: "finish its connections", Timeout: p.settings.Config.Timeouts.Drain.D(),
		Needs: append(stepsOf(p.configured, p.role(topology.Balancer)), p.provisioned), After: stepsOf(p.admitted, p.inRotation()),
		Run: func(ctx context.Context, say plan.Say) error {
			if err := p.unpublish(ctx, machine.Name, say); err != nil || !p.seen.answers(machine.Name) {
				return err
			}
			if err := p.provision(ctx, p.settings, nil, closed...); err != nil {
				return err
			}
			return p.stopUnits(ctx, machine.Name, say, nodeapi.BalancerUnit)
		},
	})
}
