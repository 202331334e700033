package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/stacks"
)

// Cost is at list prices, for servers with their disks and addresses. It has no Currency if nothing is billed.
type Cost struct {
	Currency string  `json:"currency"`
	Hourly   float64 `json:"hourly"`
	SoFar    float64 `json:"so_far"`
	// Ahead is the cost from now to Teardown, if one is scheduled.
	Ahead    float64   `json:"until_teardown,omitempty"`
	Teardown time.Time `json:"teardown,omitzero"`
	// Unpriced lists the billed nodes whose price the provider would not give.
	Unpriced []string `json:"unpriced,omitempty"`
}

// Cost asks no provider.
func (f *Fleet) Cost() Cost {
	state := f.state()
	return costOf(f.timedSteps(&state.Settings.Config), f.billed(), state.Spent, time.Now())
}

func (f *Fleet) billed() []stacks.Machine {
	retired := f.state().Retired
	return slices.DeleteFunc(slices.Clone(f.Inventory().Machines), func(machine stacks.Machine) bool { return slices.Contains(retired, machine.Name) })
}

// Quote is the cost of the fleet that `up` would leave.
func (f *Fleet) Quote(ctx context.Context, project *config.Project) (Cost, error) {
	g := goal{settings: settings{Config: project.Config}, web: f.state().webFor(project)}
	counts := g.counts()
	if project.PeakWeb() > g.web {
		if err := f.checkPeak(ctx, g); err != nil {
			f.warn("%v", err)
		}
	}
	machines := slices.DeleteFunc(f.billed(), func(machine stacks.Machine) bool { return !counts.Includes(machine.Node) })
	now := time.Now()
	for _, spec := range f.missingSpecs(g.settings, counts.Nodes(f.Name())) {
		price, err := f.provider.Price(ctx, spec)
		if err != nil {
			return Cost{}, err
		}
		machines = append(machines, stacks.Machine{MachineSpec: spec, Price: price, Created: now})
	}
	slices.SortFunc(machines, func(a, b stacks.Machine) int { return topology.Compare(a.Node, b.Node) })
	quote := costOf(f.timedSteps(&project.Config), machines, stacks.Amount{}, now)
	quote.SoFar = f.Cost().SoFar
	return quote, nil
}

// checkPeak says days ahead what the schedule's largest step would run into on the night.
func (f *Fleet) checkPeak(ctx context.Context, g goal) error {
	g.web = max(g.web, g.settings.Config.PeakWeb())
	if err := f.checkRoomFor(ctx, f.missingSpecs(g.settings, g.counts().Nodes(f.Name()))); err != nil {
		return fmt.Errorf("the schedule's %d web nodes could not be made today: %w", g.web, err)
	}
	return nil
}

func costOf(steps []config.TimedStep, machines []stacks.Machine, spent stacks.Amount, now time.Time) (cost Cost) {
	var webPrice float64
	web := 0
	for _, machine := range machines {
		spent.Add(machine.Price, now.Sub(machine.Created))
		if cost.Hourly += machine.Price.Hourly; machine.Group == mainWeb {
			webPrice, web = machine.Price.Hourly, web+1
		}
		if machine.ID != "" && machine.Price.Currency == "" {
			cost.Unpriced = append(cost.Unpriced, machine.Name)
		}
	}
	cost.Currency, cost.SoFar = spent.Currency, spent.Value
	hourly, ahead := cost.Hourly, 0.0
	for _, step := range steps {
		at := step.At
		if at.Before(now) {
			continue
		}
		if ahead, now = ahead+hourly*at.Sub(now).Hours(), at; step.Down {
			cost.Ahead, cost.Teardown = ahead, at
			break
		}
		hourly = cost.Hourly + float64(cmp.Or(step.Scale, web)-web)*webPrice
	}
	return cost
}
