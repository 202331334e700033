package fleet

import (
	"context"
	"fmt"
	"slices"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/release"
	"github.com/primetime-cli/primetime/internal/topology"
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
