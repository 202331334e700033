package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks"
)

// Recover restarts every cluster that has lost its majority, from its most advanced node. With discard it does
// without the members that do not answer, and deletes them: one that came back would have another history.
func (f *Fleet) Recover(ctx context.Context, discard bool, confirm Confirm) (recovered bool, err error) {
	if _, err := f.cluster(""); err != nil {
		return false, err
	}
	if err := f.tidy(ctx); err != nil {
		return false, err
	}
	seen, settings := f.surveyAll(ctx), f.state().Settings
	var lost []stacks.Machine
	var names []string
	checks := &plan.Plan{}
	for _, cluster := range settings.Config.Clusters() {
		missing, members := f.missing(seen, cluster), f.Inventory().Group(cluster)
		if recovered = recovered || !seen.hasPrimary(cluster); seen.hasPrimary(cluster) || len(missing) == 0 {
			continue
		}
		if !discard || len(missing) == len(members) {
			err = errors.Join(err, refuseWithout(cluster, missing, len(missing) < len(members)))
		}
		answering := slices.DeleteFunc(slices.Clone(members), func(m stacks.Machine) bool { return seen.silent(m.Name) })
		lost, names = append(lost, slices.DeleteFunc(members, func(m stacks.Machine) bool { return seen.answers(m.Name) })...), append(names, missing...)
		checks.Add(plan.Step{Node: cluster.Title(), Text: "check that another node has the data", Timeout: f.timeouts().Data.D(), Run: func(ctx context.Context, _ plan.Say) error {
			_, _, err := f.haltAndCompare(ctx, answering)
			return err
		}})
	}
	if err == nil && len(lost) > 0 {
		err = confirm(fmt.Sprintf("Delete %s, and lose any rows that no other node has?", strings.Join(names, " and ")))
	}
	if err == nil {
		err = f.run(ctx, checks)
	}
	if err == nil {
		err = wait.Each(lost, func(machine stacks.Machine) error { return f.retire(machine, lost) })
	}
	if err == nil {
		err = f.tidy(ctx)
	}
	if err != nil {
		return false, err
	}
	return recovered, f.converge(ctx, f.holding(), nil)
}

func refuseWithout(cluster topology.Group, missing []string, othersAnswer bool) error {
	lastResort := "If all are gone for good, run `primetime down --discard-data`, and start again from a backup"
	if othersAnswer {
		lastResort = "If one is gone for good, add --discard-data"
	}
	return fault.Refused("the %s is not restarted without %s, which may hold rows that no other node has; bring each back with `primetime node start NODE`. %s",
		cluster.Title(), strings.Join(missing, " and "), lastResort)
}
