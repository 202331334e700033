package fleet

import (
	"context"
	"errors"
	"slices"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/remote"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/stacks"
)

// planLeader keeps cron on a node that is in rotation.
func (p *planner) planLeader() {
	candidates := p.mainInRotation()
	leads := func(leader string) bool {
		return slices.ContainsFunc(candidates, func(node topology.Node) bool { return node.Name == leader })
	}
	known, facts := p.seen.database()
	if len(candidates) == 0 || leads(facts.Leader) || known == "" && p.databaseReady == nil {
		return
	}
	successor := candidates[max(0, slices.IndexFunc(candidates, func(node topology.Node) bool { return !p.stale(node.Name) }))].Name
	step := plan.Step{Node: successor, Text: "lead cron", Needs: []*plan.Step{p.databaseReady, p.activated[successor]}}
	if known == "" && p.record.Opened {
		step.Text = "lead cron, unless another node does"
	}
	step.Run = func(ctx context.Context, _ plan.Say) error {
		writer, facts, err := p.writer(ctx)
		if err != nil || leads(facts.Leader) {
			return err
		}
		return remote.Do(ctx, p.Host(writer), nodeapi.SetLeader, successor)
	}
	p.leaderChosen = p.step(step)
}

// Leader returns the node that runs cron.
func (f *Fleet) Leader(ctx context.Context) (string, error) {
	_, facts, err := f.writer(ctx)
	if err == nil && facts.Leader == "" {
		err = errors.New("cron has no leader yet; `primetime up` appoints one")
	}
	return facts.Leader, err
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
	writer, _, err := f.writer(ctx)
	if err != nil {
		return "", err
	}
	return machine.Name, remote.Do(ctx, f.Host(writer), nodeapi.SetLeader, machine.Name)
}
