package fleet

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/stacks"
)

func (f *Fleet) webNode(name string) (stacks.Machine, error) {
	machine, err := f.Node(name)
	if err == nil && machine.Role != topology.Web {
		err = fault.Usage("%s is not a web node", machine.Name)
	}
	return machine, err
}

func (f *Fleet) runStep(ctx context.Context, step plan.Step) error {
	return f.run(ctx, &plan.Plan{Steps: []*plan.Step{&step}})
}

// Kill cuts a node's power.
func (f *Fleet) Kill(ctx context.Context, name string) error {
	machine, err := f.Node(name)
	if err != nil {
		return err
	}
	return f.runStep(ctx, plan.Step{
		Node: machine.Name, Text: "cut the power", Timeout: f.timeouts().Step.D(),
		Run: func(ctx context.Context, _ plan.Say) error { return f.provider.PowerOff(ctx, machine) },
	})
}

// Start powers a node on, and brings it up to date and back into service.
func (f *Fleet) Start(ctx context.Context, name string) error {
	machine, err := f.Node(name)
	if err := errors.Join(err, f.refuseDuringTeardown()); err != nil {
		return err
	}
	revival, err := f.planRevival(ctx, []stacks.Machine{machine})
	if err != nil {
		return err
	}
	if err := f.run(ctx, revival); err != nil {
		return err
	}
	if machine.Role == topology.Web {
		return f.converge(ctx, f.opening(), nil)
	}
	return f.converge(ctx, f.holding(), nil)
}

// holding is the current goal without its removals, for commands that must not finish another's scale-in.
func (f *Fleet) holding() goal {
	g := f.current()
	g.keepWeb = true
	return g
}

// opening is the goal of a command that leaves the app running, whatever change of packages is unfinished.
func (f *Fleet) opening() goal {
	g := f.holding()
	g.renewsWeb = true
	return g
}

// Drain takes a web node out of rotation and hands on the cron leadership. Its worker carries on.
func (f *Fleet) Drain(ctx context.Context, name string) error {
	machine, err := f.webNode(name)
	if err := errors.Join(err, f.prepare(ctx)); err != nil {
		return err
	}
	seen := f.surveyAll(ctx)
	if !slices.ContainsFunc(f.newPlanner(f.current(), seen).inRotation(), func(node topology.Node) bool {
		return node.Name != machine.Name && node.Group == machine.Group && seen[node.Name].Web.Serving
	}) {
		return fault.Refused("%s is the last node of its kind in service; add one, or close the site with `primetime emergency on`", machine.Name)
	}
	if err := f.update(func(r *record) { r.Drained = with(r.Drained, machine.Name) }); err != nil {
		return err
	}
	p := f.newPlanner(f.current(), seen)
	p.planLeader()
	if seen[machine.Name].Web.Generation != "" {
		p.planCron(machine.Name) // so that it does not take the leadership back
	}
	p.step(plan.Step{
		Node: machine.Name, Text: "finish its requests", Timeout: f.timeouts().Drain.D(),
		Run: func(ctx context.Context, say plan.Say) error { return f.withdraw(ctx, seen, say, machine.Name) },
	})
	return p.execute(ctx)
}

// Undrain puts a web node back in rotation, once it is healthy.
func (f *Fleet) Undrain(ctx context.Context, name string) error {
	machine, err := f.webNode(name)
	if err := errors.Join(err, f.prepare(ctx)); err != nil {
		return err
	}
	if err := f.update(func(r *record) { r.Drained = without(r.Drained, machine.Name) }); err != nil {
		return err
	}
	return f.converge(ctx, f.holding(), nil)
}

// Replace empties a node, deletes it, and clones another under its name.
func (f *Fleet) Replace(ctx context.Context, name string, discard bool) error {
	if err := f.prepare(ctx); err != nil {
		return err
	}
	g := f.holding() // discard is for the named node alone
	g.discard = discard
	wanted := g.counts().Nodes(f.Name())
	at := slices.IndexFunc(wanted, func(node topology.Node) bool { return node.Name == name || node.Name == f.Name()+"-"+name })
	if surplus, err := f.Node(name); at < 0 && err == nil { // a failed `up` may have made it
		return f.replace(ctx, g, surplus.Name)
	} else if at < 0 {
		return fault.Usage("the fleet should have no node named %q; `primetime status` lists the nodes", name)
	}
	node := wanted[at]
	if node.Role != topology.Web && node.Role != topology.DB || g.counts()[node.Group] > 1 {
		return f.replace(ctx, g, node.Name)
	}
	g.spares = map[topology.Group]bool{node.Group: true} // the only one of its kind needs a stand-in
	if node.Role == topology.DB {
		if err := f.standIn(ctx, g, node); err != nil {
			return err
		}
	}
	if err := f.replace(ctx, g, node.Name); err != nil {
		return err
	}
	g = f.current()
	g.prunesData = node.Role == topology.DB
	return f.converge(ctx, g, nil)
}

// standIn gives a cluster of one a second member, which holds the data while the first is replaced.
func (f *Fleet) standIn(ctx context.Context, g goal, member topology.Node) error {
	if !f.survey(ctx, look, f.Inventory().Group(member.Group)).hasPrimary(member.Group) {
		return fault.Refused("%s holds the only copy of the %s, and is not serving; bring it back with `primetime node start %[1]s`", member.Name, member.Title())
	}
	return f.converge(ctx, g, nil)
}

func (f *Fleet) replace(ctx context.Context, g goal, name string) error {
	if _, exists := f.Inventory().Find(name); exists {
		vacated := g
		vacated.without = name
		if err := f.converge(ctx, vacated, nil); err != nil {
			return err
		}
	}
	return f.converge(ctx, g, nil)
}

// Jobs counts the due and running jobs on a node's queue, asking another node if that one is dead. With an heir,
// it then hands them over. The node need not exist any more.
func (f *Fleet) Jobs(ctx context.Context, name, heir string) (queue string, due int, err error) {
	app := f.state().Settings.Config.App
	if app.PendingJobs == "" || heir != "" && app.MoveJobs == "" {
		return "", 0, fault.Usage("this needs app.pending_jobs, and app.move_jobs to move them; add them and run `primetime up`")
	}
	queue = f.Name() + "-" + strings.TrimPrefix(name, f.Name()+"-")
	if !regexp.MustCompile(`^` + f.Name() + `-[a-z0-9]+-\d+$`).MatchString(queue) {
		return "", 0, fault.Usage("%q is not a web node's name", name)
	}
	ctx, cancel := context.WithTimeout(ctx, f.timeouts().Step.D())
	defer cancel()
	asked, err := f.liveNode(ctx, heir)
	if err != nil {
		return "", 0, err
	}
	if due, err = f.Host(asked).Call(ctx, nodeapi.PendingJobs, queue); err == nil && heir != "" {
		err = f.Host(asked).Do(ctx, nodeapi.MoveJobs, nodeapi.JobMove{From: queue, To: asked})
	}
	return queue, due, about(asked, err)
}

// liveNode returns the named web node, or with no name the first, provided that it answers and has a release.
func (f *Fleet) liveNode(ctx context.Context, name string) (string, error) {
	machines := f.Inventory().Role(topology.Web)
	if name != "" {
		machine, err := f.webNode(name)
		if err != nil {
			return "", err
		}
		machines = []stacks.Machine{machine}
	}
	seen := f.survey(ctx, glance, machines)
	for _, machine := range machines {
		if web := seen[machine.Name].Web; web.Generation != "" && (name != "" || web.Version == f.Release()) {
			return machine.Name, nil
		}
	}
	if name != "" {
		return "", fmt.Errorf("%s is not running the app; see `primetime status`", name)
	}
	return "", errors.New("no web node is running the app; see `primetime status`")
}
