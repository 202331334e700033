package fleet

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/release"
	"github.com/primetime-cli/primetime/internal/remote"
	"github.com/primetime-cli/primetime/internal/topology"
)

// stale reports whether a web node has other packages or another size than the goal's. It keeps the release that
// it has until it is replaced.
func (p *planner) stale(name string) bool {
	machine, _ := p.Inventory().Find(name)
	return p.seen.answers(name) && (p.seen[name].System != p.settings.System || machine.Type != p.settings.Config.Web.Size)
}

func (p *planner) app(name string) nodeapi.App {
	return p.describe(p.settings, name).App(p.settings.Release.ID, p.settings.Release.Version)
}

// behind reports whether a node runs another generation than the goal's, or none.
func (p *planner) behind(name string) bool {
	return !p.seen.answers(name) || p.seen[name].Web.Generation != p.app(name).Generation()
}

func (p *planner) planRollout() {
	var targets []topology.Node
	for _, node := range p.role(topology.Web) {
		if !p.stale(node.Name) {
			targets = append(targets, node)
		}
	}
	staged := p.planStaging(targets)
	migrated := p.planMigration(targets, staged)

	// One node proves a change before the record, and with it any later clone, takes it on.
	var canary *plan.Step
	for _, node := range targets {
		seen := p.seen[node.Name]
		if !p.behind(node.Name) && seen.Web.Serving && len(seen.Down()) == 0 && p.appRunning(node.Name) {
			continue
		}
		step := plan.Step{
			Node: node.Name, Text: "start release " + p.settings.Release.Version, Timeout: p.activationTimeout(),
			Needs: []*plan.Step{p.configured[node.Name], staged[node.Name], p.databaseReady, migrated, canary},
			Run:   func(ctx context.Context, _ plan.Say) error { return p.activate(ctx, node.Name) },
		}
		if p.behind(node.Name) && seen.Web.Generation != "" {
			step.Text = "switch to release " + p.settings.Release.Version
			step.After = stepsOf(staged, targets) // its pages may ask any node for the new assets
		}
		p.activated[node.Name] = p.step(step)
		if canary == nil && p.behind(node.Name) && p.uncommitted() {
			canary = p.activated[node.Name]
		}
	}
	for _, node := range targets {
		if p.activated[node.Name] == nil && len(outdated(p.seen[node.Name].Facts, p.describe(p.settings, node.Name).Cron())) > 0 {
			p.step(plan.Step{
				Node: node.Name, Text: "configure cron", Needs: []*plan.Step{p.configured[node.Name], canary},
				Run: func(ctx context.Context, _ plan.Say) error { return p.configureCron(ctx, node.Name) },
			})
		}
	}
	p.planRestoredJobs(targets)
}

// appRunning is stricter than health: it notices units that an interrupted drain has told to stop.
func (p *planner) appRunning(name string) bool {
	units := p.seen[name].Units
	return p.settings.Config.App.Worker == "" || units[nodeapi.WorkerUnit] == nodeapi.Running
}

// uncommitted reports whether the goal's settings have yet to prove themselves on a fleet that is serving.
func (p *planner) uncommitted() bool {
	return p.recipe != nil && p.record.Opened && nodeapi.Fingerprint(p.settings) != nodeapi.Fingerprint(p.record.Settings)
}

func (p *planner) commit(r *record) {
	if p.recipe != nil {
		r.Settings = p.settings
	}
}

func (p *planner) activationTimeout() time.Duration {
	t := p.settings.Config.Timeouts
	return t.Step.D() + t.Boot.D() + t.Queue.D() + t.Request.D()
}

func (p *planner) activate(ctx context.Context, name string) error {
	if err := remote.Do(ctx, p.Host(name), nodeapi.Activate, p.app(name).Generation()); err != nil {
		return err
	}
	if p.behind(name) {
		if err := p.update(p.commit); err != nil {
			return err
		}
	}
	return p.configureCron(ctx, name)
}

func (p *planner) configureCron(ctx context.Context, name string) error {
	cron := p.describe(p.settings, name).Cron()
	if len(outdated(p.seen[name].Facts, cron)) == 0 {
		return nil
	}
	return remote.Do(ctx, p.Host(name), nodeapi.Configure, []nodeapi.Service{cron})
}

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
		step := plan.Step{Node: node.Name, Text: "stage release " + p.settings.Release.Version, Needs: []*plan.Step{p.built, p.configured[node.Name]}}
		lacks := !slices.Contains(has, id)
		if lacks {
			if shipment == nil {
				shipment, opened = p.planShipment()
			}
			step.Text, step.Timeout, step.Needs = "receive release "+p.settings.Release.Version, p.settings.Config.Timeouts.Build.D(), append(step.Needs, opened)
		}
		step.Run = func(ctx context.Context, _ plan.Say) error {
			if lacks {
				if _, err := shipment.To(ctx, p.Host(node.Name), base); err != nil {
					return err
				}
			}
			return remote.Do(ctx, p.Host(node.Name), nodeapi.Stage, p.app(node.Name))
		}
		staged[node.Name] = p.step(step)
	}
	return staged
}

// planShipment finds the release on a node that has it, or else in the project.
func (p *planner) planShipment() (*release.Shipment, *plan.Step) {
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
	return shipment, p.step(plan.Step{
		Node: "release", Text: "prepare " + p.settings.Release.Version, Needs: []*plan.Step{p.built}, Timeout: p.settings.Config.Timeouts.Build.D(),
		Run: func(ctx context.Context, say plan.Say) error {
			if p.recipe == nil || p.recipe.Release != shipment.ID {
				return fmt.Errorf("no node that answers has release %s; start one that has it", p.settings.Release.Version)
			}
			source, done, err := p.recipe.OpenRelease(ctx, say)
			if err == nil {
				shipment.Source, closeSource = source, done
			}
			return err
		},
	})
}

func (p *planner) planMigration(targets []topology.Node, staged map[string]*plan.Step) *plan.Step {
	command := p.settings.Config.App.Migrate
	key := nodeapi.Fingerprint(p.settings.Release.ID, command)
	if command == "" || len(targets) == 0 || slices.Contains(p.record.Migrated, key) {
		return nil
	}
	name := targets[0].Name
	return p.step(plan.Step{
		Node: name, Text: "run app.migrate", Timeout: p.settings.Config.Timeouts.Build.D(),
		Needs: []*plan.Step{p.configured[name], staged[name], p.databaseReady},
		Run: func(ctx context.Context, _ plan.Say) error {
			if err := remote.Do(ctx, p.Host(name), nodeapi.Migrate, p.app(name).Generation()); err != nil {
				return err
			}
			return p.update(func(r *record) { r.Migrated = with(r.Migrated, key) })
		},
	})
}
