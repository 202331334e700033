package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/stacks"
)

// Recover restarts every cluster that has lost its majority, from its most advanced node. With discard it does
// without the members that do not answer, and deletes them: one that came back would have another history.
func (f *Fleet) Recover(ctx context.Context, discard bool, confirm Confirm) (recovered bool, err error) {
	if _, err := f.cluster(""); err != nil {
		return false, err
	}
	if err := f.prepare(ctx); err != nil {
		return false, err
	}
	seen, settings := f.surveyAll(ctx), f.state().Settings
	for _, cluster := range settings.Config.Clusters() {
		recovered = recovered || !seen.hasPrimary(cluster)
		if missing := f.missing(seen, cluster); !seen.hasPrimary(cluster) && len(missing) > 0 {
			if err := f.giveUp(ctx, cluster, missing, discard, confirm); err != nil {
				return false, err
			}
		}
	}
	return recovered, f.converge(ctx, f.holding(), nil)
}

func (f *Fleet) giveUp(ctx context.Context, cluster topology.Group, missing []string, discard bool, confirm Confirm) error {
	names := strings.Join(missing, " and ")
	answering := slices.DeleteFunc(f.Inventory().Group(cluster), func(m stacks.Machine) bool { return slices.Contains(missing, m.Name) })
	if !discard || len(answering) == 0 {
		return fault.Refused("the %s is not restarted without %s, which may hold rows that no other node has; bring each back with "+
			"`primetime node start NODE`. If one is gone for good and another answers, add --discard-data", titleOf(cluster), names)
	}
	if err := confirm(fmt.Sprintf("Delete %s, and lose any rows that no other node has?", names)); err != nil {
		return err
	}
	err := f.runStep(ctx, plan.Step{Node: titleOf(cluster), Text: "check that another node has the data", Timeout: f.timeouts().Data.D(), Run: func(ctx context.Context, _ plan.Say) error {
		_, _, err := f.haltAndCompare(ctx, answering)
		return err
	}})
	for _, name := range missing {
		if machine, _ := f.Inventory().Find(name); err == nil {
			err = f.retire(machine)
		}
	}
	if err != nil {
		return err
	}
	return f.prepare(ctx)
}
