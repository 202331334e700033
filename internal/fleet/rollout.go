package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/shell"
	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/wait"
)

func (p *planner) app(name string) nodeapi.App {
	return p.describe(name).App(p.settings.Release.ID, p.settings.Release.Version)
}

// behind reports whether a node runs another generation than the goal's, or none.
func (p *planner) behind(name string) bool {
	return !p.seen.answers(name) || p.seen[name].Web.Generation != p.app(name).Generation()
}

// shipsRelease reports whether the plan brings a release from the project, which is what hooks are for.
func (p *planner) shipsRelease() bool {
	return p.unproven() && p.proposal.recipe != nil && (len(p.record.History) == 0 || p.settings.Release.Version != p.record.Settings.Release.Version)
}

func (p *planner) planRollout() {
	targets := slices.DeleteFunc(p.role(topology.Web), func(node topology.Node) bool { return p.stale(node.Name) })
	if len(targets) == 0 {
		return
	}
	deploy, staged, first := p.settings.Config.Deploy, p.planStaging(targets), targets[0].Name
	ready := []*plan.Step{p.dataReady, p.configured[first], staged[first]}
	if p.shipsRelease() && len(p.record.History) > 0 { // nothing is migrated for a release that some node cannot take
		ready = append(ready, stepsOf(staged, targets)...)
	}
	hooked := p.planHook(first, "deploy.before", deploy.Before, ready)
	migrated := p.planMigration(first, append(ready, hooked))
	replicas := p.planReplicas(migrated) // the app waits for them, but starts even if they fail
	needs := func(node topology.Node) []*plan.Step {
		return []*plan.Step{p.configured[node.Name], staged[node.Name], p.dataReady, hooked, migrated}
	}

	var switching []topology.Node
	for _, node := range targets {
		switch seen := p.seen[node.Name]; {
		case p.behind(node.Name) && seen.Web.Generation != "":
			switching = append(switching, node)
		case p.behind(node.Name) || !p.onlyBehind && !p.appRunning(seen):
			p.planActivation(node, "start release %s", nodeapi.Activation{}, needs(node), replicas)
		}
	}
	p.planOverlap(targets, staged)
	proved := p.planSwitches(switching, needs, slices.Concat(stepsOf(staged, targets), replicas, p.overlapped))
	for _, node := range targets {
		if p.activated[node.Name] == nil {
			p.planCron(node.Name)
		}
	}
	p.planRestoredJobs(targets)
	p.rolledOut = slices.Concat(stepsOf(p.activated, targets), replicas, []*plan.Step{proved, p.dataReady})
}

// appRunning is stricter than health: it notices a worker that an interrupted drain has told to stop.
func (p *planner) appRunning(seen sighting) bool {
	return seen.Web.Serving && len(seen.Down()) == 0 && (p.settings.Config.App.Worker == "" || p.record.Standby || seen.Units[nodeapi.WorkerUnit] == nodeapi.Running)
}

// planSwitches moves live nodes to the new generation: a canary of each kind, then batches. It returns the step
// after which all are known to be no worse.
func (p *planner) planSwitches(nodes []topology.Node, needs func(topology.Node) []*plan.Step, staged []*plan.Step) (last *plan.Step) {
	deploy := p.settings.Config.Deploy
	wary := p.unproven() && p.proposal.recipe != nil
	var careful nodeapi.Activation
	if wary {
		careful.Smoke = deploy.Smoke
	}
	var switched []topology.Node
	size := len(nodes)
	if wary && !p.proposal.allAtOnce {
		size = cmp.Or(deploy.Batch, (len(nodes)+3)/4)
		watched := careful
		watched.Watch = deploy.Canary.D()
		for _, node := range nodes {
			inRotation := p.seen[node.Name].Web.Serving && !slices.Contains(p.record.Drained, node.Name)
			if inRotation && !slices.ContainsFunc(switched, func(canary topology.Node) bool { return canary.Group == node.Group }) {
				switched = append(switched, node)
				p.canaries = append(p.canaries, p.planActivation(node, "try release %s as the canary", watched, needs(node), staged))
			}
		}
	}
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(node topology.Node) bool { return slices.Contains(switched, node) })
	for batch := range slices.Chunk(nodes, max(size, 1)) {
		for _, node := range batch {
			// After every node is staged: this one's pages may ask any of them for the new assets.
			p.planActivation(node, "switch to release %s", careful, slices.Concat(needs(node), p.canaries, []*plan.Step{last}), staged)
		}
		if switched = slices.Concat(switched, batch); wary && !p.proposal.allAtOnce {
			soFar := switched
			last = p.step(plan.Step{
				Node: "release", Text: fmt.Sprintf("look for errors on %d of %d nodes", len(soFar), len(p.canaries)+len(nodes)), Needs: stepsOf(p.activated, batch),
				Run: func(ctx context.Context, _ plan.Say) error { return p.checkErrors(ctx, soFar) },
			})
		}
	}
	return last
}

func (p *planner) planActivation(node topology.Node, text string, activation nodeapi.Activation, needs, after []*plan.Step) *plan.Step {
	t := p.settings.Config.Timeouts
	p.activated[node.Name] = p.step(plan.Step{
		Node: node.Name, Text: fmt.Sprintf(text, p.settings.Release.Version), Needs: needs, After: after,
		Turns: p.turns, Timeout: t.Step.D() + t.Boot.D() + activation.Watch,
		Run: func(ctx context.Context, say plan.Say) error {
			say("waiting for its health check")
			activation.Generation = p.app(node.Name).Generation()
			if err := p.Host(node.Name).Do(ctx, nodeapi.Activate, activation); err != nil {
				return err
			}
			return p.configureCron(ctx, node.Name)
		},
	})
	return p.activated[node.Name]
}

// checkErrors adds up the nodes that have switched, which shows a jump too small for the canary alone.
func (p *planner) checkErrors(ctx context.Context, nodes []topology.Node) error {
	facts, err := wait.MapAtMost(p.provider.AtOnce(), nodes, func(node topology.Node) (nodeapi.WebFacts, error) {
		seen, err := p.observe(ctx, node.Name)
		return seen.Web, about(node.Name, err)
	})
	if err != nil {
		return err
	}
	var sum nodeapi.ErrorCounts
	worst := 0
	for i, web := range facts {
		if !web.Serving {
			return p.withAppLog(ctx, nodes[i].Name, fmt.Errorf("%s fails its health check", nodes[i].Name))
		}
		sum = nodeapi.ErrorCounts{Before: sum.Before.Plus(web.Errors.Before), Since: sum.Since.Plus(web.Errors.Since)}
		if web.Errors.Since.Errors > facts[worst].Errors.Since.Errors {
			worst = i
		}
	}
	if err := sum.Jump(); err != nil {
		return p.withAppLog(ctx, nodes[worst].Name, fmt.Errorf("%w, most of all on %s", err, nodes[worst].Name))
	}
	return nil
}

func (p *planner) withAppLog(ctx context.Context, name string, cause error) error {
	var lines string
	_ = p.readJournal(ctx, name, shell.Join(journalCommand(LogOptions{Lines: 25, Service: "app"})...), func(line LogLine) { lines += "\n" + line.Message })
	return fmt.Errorf("%w%s", cause, lines)
}

func (p *planner) planCron(name string) {
	if len(outdated(p.seen[name].Facts, p.describe(name).Cron())) > 0 {
		p.step(plan.Step{
			Node: name, Text: "configure cron", Needs: []*plan.Step{p.configured[name]},
			Run: func(ctx context.Context, _ plan.Say) error { return p.configureCron(ctx, name) },
		})
	}
}

func (p *planner) configureCron(ctx context.Context, name string) error {
	cron := p.describe(name).Cron()
	if len(outdated(p.seen[name].Facts, cron)) == 0 {
		return nil
	}
	return p.Host(name).Do(ctx, nodeapi.Configure, []nodeapi.Service{cron})
}

func (p *planner) planTask(node, key, command string, needs []*plan.Step, done func(*record)) *plan.Step {
	return p.step(plan.Step{
		Node: node, Text: "run " + key, Timeout: p.settings.Config.Timeouts.Build.D(), Needs: slices.Clone(needs),
		Run: func(ctx context.Context, _ plan.Say) error {
			if err := p.Host(node).Do(ctx, nodeapi.RunTask, nodeapi.Task{Generation: p.app(node).Generation(), Key: key, Command: command, Data: p.dataIdentity()}); err != nil {
				return err
			}
			return p.update(done)
		},
	})
}

func (p *planner) planHook(node, key, command string, needs []*plan.Step) *plan.Step {
	if command == "" || !p.shipsRelease() {
		return nil
	}
	return p.planTask(node, key, command, needs, func(*record) {})
}

// planCommit has the record take the proposal, after the hooks that follow the rollout.
func (p *planner) planCommit() {
	if !p.unproven() {
		return
	}
	needs := slices.Concat(p.rolledOut, slices.Collect(maps.Values(p.configured)), []*plan.Step{p.built, p.provisioned})
	if at := slices.IndexFunc(p.staying, func(node topology.Node) bool { return node.Group == mainWeb && !p.stale(node.Name) }); at >= 0 {
		needs = append(needs, p.planHook(p.staying[at].Name, "deploy.after", p.settings.Config.Deploy.After, needs))
	}
	if hook := p.proposal.localHook; hook != nil && p.shipsRelease() {
		hook.Needs = slices.Clone(needs)
		needs = append(needs, p.step(*hook))
	}
	p.committed = p.step(plan.Step{
		Node: "release", Text: "record " + p.settings.Release.Version + " and its settings as live", Needs: needs,
		Run: func(context.Context, plan.Say) error {
			err := p.update(func(r *record) {
				if len(r.History) == 0 || r.Settings.Release.Version != p.settings.Release.Version {
					live := shipped{Name: p.settings.Release.Name, Bundle: p.settings.bundle(), Time: time.Now().UTC(), Who: store.NewHolder("").Who}
					r.History = r.History.with(live, p.isRollback(), p.settings.Config.Deploy.Keep)
				}
				if p.rollsBack() { // or the next command would run it
					r.Migrated = with(r.Migrated, p.migrationKey())
				}
				r.Deploying = false
				r.Settings, r.Project, r.Versions = p.settings, p.proposal.project, with(r.Versions, p.settings.Release.Version)
			})
			p.taken.Store(err == nil)
			return err
		},
	})
}

// archivists is how many web nodes keep every release of the history. The others keep the live one and the last,
// and would be sent an older one like any other.
const archivists = 2

func isArchivist(node topology.Node) bool { return node.Group == mainWeb && node.Index <= archivists }

// planSettling stops old processes only once the rollout is past going back.
func (p *planner) planSettling() {
	t := p.settings.Config.Timeouts
	for _, node := range p.role(topology.Web) {
		web := p.seen[node.Name].Web
		// A failed rollout leaves files, and the marks of its hooks, on nodes that never switched.
		if web.Generation == "" || p.stale(node.Name) || web.Settled && !p.behind(node.Name) && !p.onlyBehind {
			continue
		}
		p.settled = append(p.settled, p.step(plan.Step{
			Node: node.Name, Text: "let the other release finish its requests", Needs: []*plan.Step{p.activated[node.Name], p.committed},
			Timeout: t.Step.D() + t.Queue.D() + t.Request.D(),
			Run: func(ctx context.Context, _ plan.Say) error {
				var keep []string
				if isArchivist(node) {
					for _, s := range p.state().History {
						keep = append(keep, s.Bundle.Files)
					}
				}
				return p.Host(node.Name).Do(ctx, nodeapi.Settle, keep)
			},
		}))
	}
}
