package fleet

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/health"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/stacks"
)

// leader returns the node that leads cron, as far as the survey shows.
func (s survey) leader() string {
	var looks health.Fleet
	for _, name := range slices.Sorted(maps.Keys(s)) {
		looks = append(looks, health.Look{Name: name, Group: s[name].group, Facts: s[name].Facts})
	}
	leader, _ := looks.Leader()
	return leader
}

// planLeader keeps cron on a node that is in rotation.
func (p *planner) planLeader() {
	candidates, external := p.mainInRotation(), p.settings.Config.Database.External
	leads := func(leader string) bool {
		return slices.ContainsFunc(candidates, func(node topology.Node) bool { return node.Name == leader })
	}
	known, _ := p.seen.database(mainCluster)
	if len(candidates) == 0 || leads(p.seen.leader()) && !p.refounding || !external && known == "" && p.dataReady == nil {
		return
	}
	successor := candidates[max(0, slices.IndexFunc(candidates, func(node topology.Node) bool { return !p.stale(node.Name) }))].Name
	step := plan.Step{Node: successor, Text: "lead cron", Needs: []*plan.Step{p.dataReady, p.activated[successor]}}
	if external && p.seen.leader() == "" {
		step.Kind = plan.Optional // a hung node that may be the leader must not hold up a hotfix
	} else if !external && known == "" && p.record.Opened {
		step.Text = "lead cron, unless another node does"
	}
	step.Run = func(ctx context.Context, _ plan.Say) error {
		if !external {
			if _, facts, err := p.writer(ctx, mainCluster); err != nil || leads(facts.Leader) {
				return err
			}
		}
		return p.appoint(ctx, successor)
	}
	p.leaderChosen = p.step(step)
}

func (f *Fleet) appoint(ctx context.Context, name string) error {
	if !f.state().Settings.Config.Database.External {
		writer, _, err := f.writer(ctx, mainCluster)
		if err != nil {
			return err
		}
		return f.Host(writer).Do(ctx, nodeapi.SetLeader, name)
	}
	// With no cluster to settle it, the old leader must be known to have stopped.
	seen := f.survey(ctx, look, f.Inventory().Group(mainWeb))
	old := seen.leader()
	for other, sighting := range seen {
		if old == "" && sighting.err != nil && !errors.Is(sighting.err, stacks.ErrPoweredOff) {
			return fault.Refused("%s does not answer, and may still be leading cron; cut its power with `primetime node kill %[1]s`, and then run `primetime leader %s`", other, name)
		}
	}
	if old != "" && old != name {
		if err := f.Host(old).Do(ctx, nodeapi.LeadCron, false); err != nil {
			return about(old, err)
		}
	}
	return f.Host(name).Do(ctx, nodeapi.LeadCron, true)
}

// Leader returns the node that runs cron.
func (f *Fleet) Leader(ctx context.Context) (leader string, err error) {
	if f.state().Settings.Config.Database.External {
		leader = f.survey(ctx, glance, f.Inventory().Group(mainWeb)).leader()
	} else {
		var facts nodeapi.DatabaseFacts
		_, facts, err = f.writer(ctx, mainCluster)
		leader = facts.Leader
	}
	if err == nil && leader == "" {
		err = errors.New("cron has no leader; `primetime leader NODE` appoints one")
	}
	return leader, err
}

// MoveLeader hands cron to a web node. Jobs that the old leader is running finish there.
func (f *Fleet) MoveLeader(ctx context.Context, name string) (string, error) {
	machine, err := f.webNode(name)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, f.timeouts().Step.D())
	defer cancel()
	seen := f.survey(ctx, look, []stacks.Machine{machine})[machine.Name]
	switch state := f.state(); {
	case seen.err != nil:
		return "", fault.Refused("%s cannot lead cron: %v", machine.Name, seen.err)
	case seen.Units[nodeapi.CronUnit] != nodeapi.Running || slices.Contains(state.Drained, machine.Name) || machine.Index > state.Web || machine.Group != mainWeb:
		return "", fault.Refused("%s cannot lead cron, because it is not in service; see `primetime status`", machine.Name)
	}
	return machine.Name, f.appoint(ctx, machine.Name)
}
