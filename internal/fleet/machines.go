package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks"
)

// missingSpecs describes those of the nodes that have no machine yet.
func (f *Fleet) missingSpecs(s settings, nodes []topology.Node) (specs []stacks.MachineSpec) {
	state, inventory, pools := f.state(), f.Inventory(), s.Config.Pools()
	for _, node := range nodes {
		if _, exists := inventory.Find(node.Name); !exists {
			specs = append(specs, stacks.MachineSpec{Node: node, Image: s.Image, Type: pools[node.Group].Size, Incarnation: state.Incarnations[node.Name]})
		}
	}
	return specs
}

// layout is every machine that exists, less the retired, plus those named. Only retirement removes one.
func (f *Fleet) layout(s settings, add []topology.Node, closed ...string) stacks.Layout {
	specs := f.missingSpecs(s, add)
	for _, machine := range f.billed() {
		specs = append(specs, machine.MachineSpec)
	}
	return layoutOf(s, specs, closed...)
}

func layoutOf(s settings, specs []stacks.MachineSpec, closed ...string) stacks.Layout {
	layout := stacks.Layout{
		Network:  stacks.NetworkSpec{Image: s.Image, Members: s.Config.Provider.Members()},
		Machines: slices.SortedFunc(slices.Values(specs), func(a, b stacks.MachineSpec) int { return topology.Compare(a.Node, b.Node) }),
		Entry:    stacks.EntrySpec{Port: s.Config.Provider.Port, Forwards: s.Config.Provider.Forward},
	}
	for _, machine := range layout.Machines {
		if machine.Role != topology.Balancer {
			continue
		}
		if layout.Entry.Addresses++; !slices.Contains(closed, machine.Name) {
			layout.Entry.Balancers = append(layout.Entry.Balancers, machine.Node)
		}
	}
	for _, host := range s.Config.Provider.Hosts {
		if host.Role == string(topology.Balancer) {
			layout.Entry.Given = append(layout.Entry.Given, host.Public)
		}
	}
	layout.Entry.Addresses = max(layout.Entry.Addresses, s.Config.Balancer.Nodes)
	return layout
}

func (f *Fleet) provision(ctx context.Context, s settings, add []topology.Node, closed ...string) error {
	return f.provisionTelling(ctx, nil, s, add, closed...)
}

func (f *Fleet) provisionTelling(ctx context.Context, arrived func(string), s settings, add []topology.Node, closed ...string) error {
	f.engine.Lock()
	defer f.engine.Unlock()
	f.arrived = arrived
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

// checkRoomFor is a command's first call to a cloud, and so says if that is slow.
func (f *Fleet) checkRoomFor(ctx context.Context, adding []stacks.MachineSpec) error {
	defer time.AfterFunc(5*time.Second, func() { f.access.Reporter.Println("The provider is slow to answer; still trying.") }).Stop()
	ctx, cancel := context.WithTimeoutCause(ctx, f.timeouts().Step.D(), errors.New("the provider has not answered within timeouts.step"))
	defer cancel()
	return f.provider.Admit(ctx, f.Inventory().Machines, adding)
}

// arrivals lets each node be set up as soon as its own machine, and all that every node must know of, are made.
type arrivals struct {
	made   map[string]chan struct{}
	common []string
	ended  chan struct{}
	failed bool
}

func (a *arrivals) await(ctx context.Context, node string) bool {
	for _, name := range append(slices.Clip(a.common), node) {
		if made := a.made[name]; made != nil {
			select {
			case <-made:
			case <-a.ended: // an adopted machine is not announced
				if a.failed && !closed(made) {
					return false
				}
			case <-ctx.Done():
			}
		}
	}
	return true
}

func closed(signal chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func (p *planner) planMachines(ctx context.Context) error {
	adding := p.missingSpecs(p.settings, p.staying)
	if len(adding) == 0 && p.proposal != nil && !p.proposal.bake && !p.prunesData { // a hotfix must not depend on a cloud's API
		return nil
	}
	if err := p.checkRoomFor(ctx, adding); err != nil {
		return err
	}
	changes, err := p.stack.Preview(ctx, p.layout(p.settings, p.staying))
	if err != nil {
		return err
	}
	abandoned := slices.DeleteFunc(slices.Clone(p.record.Ordered), func(spec stacks.MachineSpec) bool {
		_, recorded := p.Inventory().Find(spec.Name)
		return recorded || slices.Contains(p.staying, spec.Node)
	})
	if len(changes)+len(abandoned) == 0 {
		return nil
	}
	a, fleet := &p.arrivals, p.fleet()
	a.made, a.ended = map[string]chan struct{}{}, make(chan struct{})
	for _, change := range changes {
		a.made[change.Name] = make(chan struct{})
		if !slices.ContainsFunc(adding, func(spec stacks.MachineSpec) bool { return spec.Name == change.Name && !fleet.Named(spec.Node) }) {
			a.common = append(a.common, change.Name)
		}
	}
	for _, spec := range abandoned {
		changes = append(changes, stacks.Change{Action: stacks.Delete, Name: spec.Name})
	}
	p.provisioned = p.step(plan.Step{
		Node: "stack", Text: describeChanges(changes), Needs: []*plan.Step{p.built}, Timeout: p.settings.Config.Timeouts.Build.D(),
		Run: func(ctx context.Context, _ plan.Say) error {
			defer close(a.ended)
			err := p.update(func(r *record) { r.Ordered = slices.Concat(abandoned, adding) })
			if err == nil {
				err = p.provisionTelling(ctx, func(name string) {
					if made := a.made[name]; made != nil {
						close(made)
					}
				}, p.settings, p.staying)
			}
			if a.failed = err != nil; a.failed {
				return err
			}
			return p.cancelOrders(ctx, abandoned)
		},
	})
	return nil
}

// cancelOrders deletes the machines that an interrupted command ordered, and this one does not want.
func (f *Fleet) cancelOrders(ctx context.Context, abandoned []stacks.MachineSpec) error {
	if err := wait.Each(abandoned, func(spec stacks.MachineSpec) error { return about(spec.Name, f.provider.Machines().Delete(ctx, spec)) }); err != nil {
		f.warn("these may still be billed, until the next `primetime scale` or `primetime up`: %v", err)
		return nil
	}
	return f.update(func(r *record) { r.Ordered = nil })
}

// refuseOtherAccount keeps an empty listing from passing for a finished teardown.
func (f *Fleet) refuseOtherAccount(ctx context.Context) error {
	listing, cancel := context.WithTimeout(ctx, look)
	defer cancel()
	if found, err := f.provider.Discover(listing); err == nil && len(found) == 0 {
		seen := f.survey(ctx, glance, f.Inventory().Machines)
		for name := range seen {
			if seen.answers(name) {
				return fault.Refused("%s is running, yet the provider lists no server of this fleet, so these keys are for another account or project; use the ones that made it", name)
			}
		}
	}
	return nil
}
