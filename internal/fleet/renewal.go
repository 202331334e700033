package fleet

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/release"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/stacks"
)

// stale reports whether a web node has other packages or another size than the goal's. It keeps the release that
// it has until it is replaced.
func (p *planner) stale(name string) bool {
	machine, _ := p.Inventory().Find(name)
	return p.seen.answers(name) && !p.needsPackages(name) && (p.seen[name].System != p.settings.System || machine.Type != p.settings.Config.Pools()[machine.Group].Size)
}

// planGoal is build, with the replacement of web nodes whose packages or size have changed.
func (f *Fleet) planGoal(ctx context.Context, g goal, seen survey) (*planner, error) {
	p := f.newPlanner(g, seen)
	stale := slices.DeleteFunc(p.role(topology.Web), func(node topology.Node) bool { return !p.stale(node.Name) })
	if len(stale) == 0 || g.proposal == nil && !g.renewsWeb || p.staysClosed() {
		return p, p.build(ctx)
	}
	// A spare node carries the new image first, so that capacity never drops and the old nodes have an heir.
	plain := p
	g.spares = map[topology.Group]bool{mainWeb: true}
	for _, node := range stale {
		g.spares[node.Group] = true
	}
	p = f.newPlanner(g, seen)
	if err := p.build(ctx); err != nil && g.proposal == nil && len(plain.mainInRotation()) > 0 { // the site must not stay closed for want of a spare
		f.warn("%s has old packages or an old size, and needs `primetime node replace %[1]s`: %v", stale[0].Name, err)
		return plain, plain.build(ctx)
	} else if err != nil {
		return nil, err
	}
	for _, node := range stale {
		p.plan.Add(plan.Step{
			Node: node.Name, Text: "drain it and clone it afresh, for the new packages or size", Needs: slices.Clone(p.plan.Steps),
			Run: func(ctx context.Context, _ plan.Say) error {
				return f.replace(ctx, goal{settings: g.settings, web: g.web, spares: g.spares, discard: g.discard}, node.Name)
			},
		})
	}
	p.plan.Add(plan.Step{
		Node: "stack", Text: "drain and remove the spare", Needs: slices.Clone(p.plan.Steps),
		Run: func(ctx context.Context, _ plan.Say) error { return f.converge(ctx, f.current(), nil) },
	})
	return p, nil
}

// planOverlap has stale and fresh nodes serve each other's assets, since a page from one may send a browser to the other.
func (p *planner) planOverlap(fresh []topology.Node, staged map[string]*plan.Step) {
	now := p.settings.Release
	stale := slices.DeleteFunc(p.role(topology.Web), func(node topology.Node) bool {
		web := p.seen[node.Name].Web
		return !p.stale(node.Name) || !web.Serving || web.Release == now.ID
	})
	if len(stale) == 0 {
		return
	}
	lend := func(from, id, version string, borrowers []topology.Node) {
		shipment := &release.Shipment{ID: id}
		p.cleanUp = append(p.cleanUp, shipment.Close)
		open := sync.OnceFunc(func() { shipment.Source = release.OnHost{Host: p.Host(from), ID: id} }) // the lender may be yet to be made
		for _, node := range borrowers {
			web := p.seen[node.Name].Web
			p.overlapped = append(p.overlapped, p.step(plan.Step{
				Node: node.Name, Text: "serve the assets of release " + version + " too", Kind: plan.Optional, Turns: p.turns,
				Needs: []*plan.Step{p.configured[node.Name], p.activated[node.Name], staged[from]}, Timeout: p.settings.Config.Timeouts.Build.D(),
				Run: func(ctx context.Context, _ plan.Say) error {
					if open(); !slices.Contains(web.Releases, id) {
						if err := shipment.To(ctx, p.Host(node.Name), cmp.Or(web.Release, now.ID)); err != nil {
							return err
						}
					}
					return p.Host(node.Name).Do(ctx, nodeapi.Stage, p.describe(node.Name).App(id, version))
				},
			}))
		}
	}
	old := p.seen[stale[0].Name].Web
	if p.proposal != nil || p.renewsWeb { // once, and not again as each is replaced
		lend(fresh[0].Name, now.ID, now.Version, stale)
	}
	lend(stale[0].Name, old.Release, old.Version, slices.DeleteFunc(slices.Clone(fresh), func(node topology.Node) bool { return p.seen[node.Name].Web.Generation != "" }))
}

// planArchiving copies the releases that would go with the leaving nodes, so that a change of packages can be rolled back.
func (p *planner) planArchiving(heirs []topology.Node) (last *plan.Step) {
	if len(heirs) == 0 {
		return nil
	}
	heir, planned := heirs[0].Name, []string{p.settings.Release.ID}
	for _, kept := range p.record.History {
		id := kept.Bundle.Files
		has := func(name string) bool { return slices.Contains(p.seen[name].Web.Releases, id) }
		holder := slices.IndexFunc(p.leaving, func(machine stacks.Machine) bool { return has(machine.Name) })
		safe := has(heir) || slices.ContainsFunc(p.staying, func(node topology.Node) bool { return isArchivist(node) && has(node.Name) })
		if holder < 0 || safe || slices.Contains(planned, id) {
			continue
		}
		planned = append(planned, id)
		last = p.step(plan.Step{
			Node: heir, Text: "keep release " + kept.Version + " for a rollback", Kind: plan.Optional, Timeout: p.settings.Config.Timeouts.Build.D(),
			Needs: []*plan.Step{p.activated[heir]}, After: slices.Concat(p.settled, p.overlapped, []*plan.Step{last}),
			Run: func(ctx context.Context, _ plan.Say) error {
				shipment := &release.Shipment{ID: id, Source: release.OnHost{Host: p.Host(p.leaving[holder].Name), ID: id}}
				defer shipment.Close()
				return shipment.To(ctx, p.Host(heir), p.settings.Release.ID)
			},
		})
	}
	return last
}
