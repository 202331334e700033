package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/release"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/stacks"
)

// planStaging puts the goal's generation beside the live one, on each node that is behind.
func (p *planner) planStaging(targets []topology.Node) map[string]*plan.Step {
	staged, id := map[string]*plan.Step{}, p.settings.Release.ID
	var opened *plan.Step
	var shipment *release.Shipment
	for _, node := range targets {
		if !p.behind(node.Name) {
			continue
		}
		has, base := p.seen[node.Name].Web.Releases, p.seen[node.Name].Web.Release
		if !p.seen.answers(node.Name) {
			has = []string{p.settings.Baked}
		}
		if base == "" && len(has) > 0 {
			base = has[0]
		}
		step := plan.Step{Node: node.Name, Text: "stage release " + p.settings.Release.Version, Needs: []*plan.Step{p.built, p.configured[node.Name]}, Turns: p.turns}
		lacks := !slices.Contains(has, id)
		if lacks {
			if shipment == nil {
				shipment, opened = p.planShipment(node.Name)
			}
			step.Text, step.Timeout, step.Needs = "receive release "+p.settings.Release.Version, p.settings.Config.Timeouts.Build.D(), append(step.Needs, opened)
		}
		step.Run = func(ctx context.Context, _ plan.Say) error {
			if lacks {
				if err := shipment.To(ctx, p.Host(node.Name), base); err != nil {
					return err
				}
			}
			return p.Host(node.Name).Do(ctx, nodeapi.Stage, p.app(node.Name))
		}
		staged[node.Name] = p.step(step)
	}
	return staged
}

// planShipment finds the release on a node that has it, or else in the project.
func (p *planner) planShipment(first string) (*release.Shipment, *plan.Step) {
	shipment := &release.Shipment{ID: p.settings.Release.ID}
	p.cleanUp = append(p.cleanUp, shipment.Close)
	for _, machine := range p.Inventory().Role(topology.Web) {
		if slices.Contains(p.seen[machine.Name].Web.Releases, shipment.ID) {
			shipment.Source = release.OnHost{Host: p.Host(machine.Name), ID: shipment.ID}
			return shipment, nil
		}
	}
	closeSource := func() {}
	p.cleanUp = append(p.cleanUp, func() { closeSource() })
	needs := []*plan.Step{p.built}
	if p.settings.Installation != nil { // a node lends its packages to the build
		needs = append(needs, p.configured[first])
	}
	return shipment, p.step(plan.Step{
		Node: "release", Text: "build " + p.settings.Release.Version, Needs: needs, Timeout: p.settings.Config.Timeouts.Build.D(),
		Run: func(ctx context.Context, say plan.Say) error {
			if p.proposal == nil || p.proposal.recipe == nil || p.proposal.recipe.Release != shipment.ID {
				return fmt.Errorf("no node that answers has release %s; start one that has it, or deploy it again", p.settings.Release.Version)
			}
			source, done, err := p.proposal.recipe.OpenRelease(ctx, say)
			if err == nil {
				shipment.Source, closeSource = source, done
			}
			return err
		},
	})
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
