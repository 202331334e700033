package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/stacks"
)

// layout is every machine that exists, less the retired, plus those named. Only retirement removes one.
func (f *Fleet) layout(s settings, add []topology.Node, closed ...string) stacks.Layout {
	state, inventory := f.state(), f.Inventory()
	layout := stacks.Layout{
		Network: stacks.NetworkSpec{Image: s.Image},
		Entry:   stacks.EntrySpec{Port: s.Config.Provider.Port, Forwards: s.Config.Provider.Forward},
	}
	for _, machine := range inventory.Machines {
		if !slices.Contains(state.Retired, machine.Name) {
			layout.Machines = append(layout.Machines, machine.MachineSpec)
		}
	}
	for _, node := range add {
		if _, exists := inventory.Find(node.Name); !exists {
			layout.Machines = append(layout.Machines, stacks.MachineSpec{
				Node: node, Image: s.Image, Type: s.Config.Pools()[node.Group].Size, Incarnation: state.Incarnations[node.Name],
			})
		}
	}
	slices.SortFunc(layout.Machines, func(a, b stacks.MachineSpec) int { return topology.Compare(a.Node, b.Node) })
	for _, machine := range layout.Machines {
		if machine.Role == topology.Balancer && !slices.Contains(closed, machine.Name) {
			layout.Entry.Balancers = append(layout.Entry.Balancers, machine.Node)
		}
	}
	return layout
}

func (f *Fleet) provision(ctx context.Context, s settings, add []topology.Node, closed ...string) error {
	f.engine.Lock()
	defer f.engine.Unlock()
	retired := f.state().Retired
	if err := errors.Join(f.stack.Apply(ctx, f.layout(s, add, closed...)), f.reload()); err != nil {
		return err
	}
	return f.update(func(r *record) { r.Retired = without(r.Retired, retired...) })
}

func describeChanges(changes []stacks.Change) string {
	var phrases []string
	for _, action := range []stacks.Action{stacks.Create, stacks.Update, stacks.Delete} {
		var names []string
		for _, change := range changes {
			if change.Action == action {
				names = append(names, change.Name)
			}
		}
		if slices.SortFunc(names, byPrefixThenNumber); len(names) > 0 {
			phrases = append(phrases, fmt.Sprintf("%s %s", action, strings.Join(names, ", ")))
		}
	}
	return strings.Join(phrases, "; ")
}

// byPrefixThenNumber puts web-9 before web-10.
func byPrefixThenNumber(a, b string) int {
	const digits = "0123456789"
	return cmp.Or(strings.Compare(strings.TrimRight(a, digits), strings.TrimRight(b, digits)), len(a)-len(b), strings.Compare(a, b))
}

func (p *planner) planMachines(ctx context.Context) error {
	changes, err := p.stack.Preview(ctx, p.layout(p.settings, p.staying))
	if err != nil || len(changes) == 0 {
		return err
	}
	p.provisioned = p.step(plan.Step{
		Node: "stack", Text: describeChanges(changes), Needs: []*plan.Step{p.built}, Timeout: p.settings.Config.Timeouts.Build.D(),
		Run: func(ctx context.Context, _ plan.Say) error { return p.provision(ctx, p.settings, p.staying) },
	})
	return nil
}
