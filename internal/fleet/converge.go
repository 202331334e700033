package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/primetime-cli/primetime/internal/backup"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/roles"
	"github.com/primetime-cli/primetime/stacks"
)

// goal is the fleet that a command wants. Every command that changes the fleet states one and converges on it,
// which is why any of them can be killed and run again.
type goal struct {
	settings settings
	web      int
	spares   map[topology.Group]bool // groups that get one node more, while theirs are replaced
	without  string                  // a node that must go although the counts include it
	discard  bool                    // remove nodes even if their data cannot be saved
	keepWeb  bool                    // leave the web nodes beyond the count to the `scale` that began removing them
	// reshapesData lets the plan restart and rebuild nodes that hold data, and prunesData lets it remove those beyond
	// the counts. No other command does either in passing.
	reshapesData, prunesData bool
	// tendsEdge lets the plan call the CDN and the certificate authority.
	tendsEdge bool
	// onlyBehind leaves alone an app that has the right generation, however it is doing.
	onlyBehind bool
	// reopens lets the plan start the app again after a final export.
	reopens bool
	// renewsWeb lets the plan replace stale web nodes, as a proposal does. It cannot start their app in any other way.
	renewsWeb bool
	proposal  *proposal
	archive   *backup.Archive
}

func (g goal) counts() topology.Counts {
	counts := topology.Counts{}
	for group, pool := range g.settings.Config.Pools() {
		counts[group] = pool.Nodes
	}
	counts[mainWeb] = g.web
	for group := range g.spares {
		counts[group]++
	}
	return counts
}

// current is the goal of keeping the fleet as it was last asked to be.
func (f *Fleet) current() goal {
	state := f.state()
	return goal{settings: state.Settings, web: state.Web}
}

// planner turns a goal and a survey into a plan. Steps render their files when they run, because new nodes
// have no address or size before that.
type planner struct {
	*Fleet
	goal
	seen   survey
	record record
	plan   *plan.Plan
	turns  *semaphore.Weighted

	staying []topology.Node // wanted, and either new or answering
	leaving []stacks.Machine

	arrivals                     arrivals
	built, provisioned           *plan.Step
	configured                   map[string]*plan.Step
	activated                    map[string]*plan.Step
	admitted                     map[string]*plan.Step
	dataReady                    *plan.Step
	synced                       map[topology.Group][]*plan.Step // after these, every member of a cluster is
	canaries, rolledOut, settled []*plan.Step
	overlapped                   []*plan.Step
	committed, leaderChosen      *plan.Step
	refounding                   bool        // the main cluster gets other data, so its leader and its replicas start afresh
	taken                        atomic.Bool // the record has the proposal
	cleanUp                      []func()
}

func (f *Fleet) newPlanner(g goal, seen survey) *planner {
	p := &planner{
		Fleet: f, goal: g, seen: seen, record: f.state(), plan: &plan.Plan{}, turns: f.newTurns(),
		configured: map[string]*plan.Step{}, activated: map[string]*plan.Step{}, admitted: map[string]*plan.Step{},
		synced: map[topology.Group][]*plan.Step{},
	}
	counts := g.counts()
	for _, node := range counts.Nodes(f.Name()) {
		if node.Name != g.without && !seen.silent(node.Name) {
			p.staying = append(p.staying, node)
		}
	}
	for _, machine := range f.Inventory().Machines {
		kept := machine.Group == mainWeb && g.keepWeb || machine.Role != topology.Web && machine.Role != topology.Balancer && !g.prunesData
		if !counts.Includes(machine.Node) && !kept || machine.Name == g.without {
			p.leaving = append(p.leaving, machine)
		}
	}
	return p
}

// build fills in the plan, or refuses before anything is touched.
func (p *planner) build(ctx context.Context) (err error) {
	if p.settings.Image == "" {
		return errors.New("the fleet's first `primetime up` has not got far enough; run it again")
	}
	if p.proposal != nil && p.proposal.bake {
		if p.built, err = p.proposal.recipe.Plan(ctx, p.plan); err != nil {
			return err
		}
	}
	if err := p.planMachines(ctx); err != nil {
		return err
	}
	p.planServices()
	p.planStagedPage(ctx)
	p.planCertificate()
	if p.planData(); p.staysClosed() {
		p.planStayingClosed()
		return nil
	}
	p.planRollout()
	p.planRouting()
	p.planLeader()
	p.planCommit()
	p.planSettling()
	p.planPurge()
	return p.planRetirement()
}

func (p *planner) execute(ctx context.Context) error {
	defer func() {
		for _, release := range p.cleanUp {
			release()
		}
	}()
	return p.run(ctx, p.plan)
}

// converge observes, plans and runs. accepted, if not nil, records the goal once it is known to have a plan.
func (f *Fleet) converge(ctx context.Context, g goal, accepted func(*record)) error {
	p, err := f.planGoal(ctx, g, f.surveyAll(ctx))
	if err != nil {
		return err
	}
	p.warnOfBudget()
	_ = p.warnOfSilent() // only a rollout fails for a hung node
	if accepted != nil {
		if err := f.update(accepted); err != nil {
			return err
		}
	}
	if err := p.execute(ctx); err != nil {
		return err
	}
	return p.forgetLeavers(ctx, g)
}

// forgetLeavers takes the nodes that have gone out of the others' files, which had to name them to the last.
func (p *planner) forgetLeavers(ctx context.Context, g goal) error {
	fleet := p.fleet()
	if !slices.ContainsFunc(p.leaving, func(gone stacks.Machine) bool { return gone.Name != p.without && fleet.Named(gone.Node) }) {
		return nil
	}
	next := p.newPlanner(g, p.surveyAll(ctx))
	next.planServices()
	return next.execute(ctx)
}

func (p *planner) warnOfBudget() {
	for _, node := range p.group(mainWeb) {
		if described := p.describe(node.Name); described.CPUs > 0 {
			if shortfall := described.Budget().Shortfall(); shortfall != "" {
				p.warn("%s", shortfall)
			}
			return
		}
	}
}

// warnOfSilent names the wanted nodes that the plan goes round. It returns an error for the web nodes among them
// that are not plainly dead: they take connections, and may still be running the app.
func (p *planner) warnOfSilent() (hung error) {
	for _, node := range p.counts().Nodes(p.Name()) {
		if err := p.seen[node.Name].err; err != nil && node.Name != p.without {
			p.warn("%s is left as it is: %v", node.Name, err)
			if _, refused := errors.AsType[*net.OpError](err); node.Role == topology.Web && !refused && !errors.Is(err, stacks.ErrPoweredOff) {
				hung = errors.Join(hung, fmt.Errorf("%s: look at it: %w", node.Name, err))
			}
		}
	}
	return hung
}

func (p *planner) role(role topology.Role) []topology.Node {
	return slices.DeleteFunc(slices.Clone(p.staying), func(node topology.Node) bool { return node.Role != role })
}

func (p *planner) step(step plan.Step) *plan.Step {
	if step.Timeout == 0 {
		step.Timeout = p.settings.Config.Timeouts.Step.D()
	}
	return p.plan.Add(step)
}

func stepsOf(steps map[string]*plan.Step, nodes []topology.Node) (found []*plan.Step) {
	for _, node := range nodes {
		found = append(found, steps[node.Name])
	}
	return found
}

// outdated lists the services whose files differ on the node, or whose unit is not running.
func outdated(facts nodeapi.Facts, services ...nodeapi.Service) (names []string) {
	for _, service := range services {
		if facts.Stamps[service.Name] != service.Stamp() || service.Unit != "" && facts.Units[service.Unit] != nodeapi.Running {
			names = append(names, strings.TrimSuffix(strings.TrimPrefix(service.Name, "primetime-"), ".service"))
		}
	}
	return names
}

func (p *planner) planServices() {
	// Every web node's files name some other nodes, and the forwarded hosts.
	now, was, fleet := p.settings.Config.Provider, p.record.Settings.Config.Provider, p.fleet()
	addressesPending := !slices.Equal(now.Forward, was.Forward) || now.Hosts != nil && !slices.Equal(now.Members(), p.Inventory().Network.Trusted) ||
		slices.ContainsFunc(p.staying, func(node topology.Node) bool { return fleet.Named(node) && !p.seen.answers(node.Name) })
	for _, node := range p.staying {
		seen, text := p.seen[node.Name], "boot and configure"
		if p.seen.answers(node.Name) {
			names := outdated(seen.Facts, p.describe(node.Name).Services()...)
			if seen.Program != p.program.Version {
				names = append(names, "primetime-node")
			}
			if p.needsPackages(node.Name) {
				names = append(names, "packages")
			}
			if len(names) == 0 && addressesPending {
				names = []string{"addresses"}
			} else if len(names) == 0 && node.Role == topology.Redis && p.archive != nil {
				names = []string{"its data"}
			}
			if len(names) == 0 {
				continue
			}
			text = "configure " + strings.Join(names, ", ")
		}
		p.configured[node.Name] = p.step(plan.Step{
			Node: node.Name, Text: text, Needs: []*plan.Step{p.built},
			Ready: func(ctx context.Context) bool { return p.arrivals.await(ctx, node.Name) },
			Run:   func(ctx context.Context, say plan.Say) error { return p.configure(ctx, node, say) },
		})
		if !roles.IsLookout(node) { // the rest wait for these, which therefore go ahead
			p.configured[node.Name].Turns = p.turns
		}
		if p.needsPackages(node.Name) {
			p.configured[node.Name].Timeout = p.settings.Config.Timeouts.Build.D()
		}
		if node.Role == topology.Redis { // it may have data to load
			p.configured[node.Name].Timeout = p.settings.Config.Timeouts.Data.D()
		}
	}
}

func (p *planner) needsPackages(name string) bool {
	return p.settings.Installation != nil && p.seen[name].System == ""
}

func (p *planner) configure(ctx context.Context, node topology.Node, say plan.Say) error {
	if !p.seen.answers(node.Name) {
		if _, err := p.reach(ctx, node.Name); err != nil {
			return err
		}
	}
	if p.needsPackages(node.Name) {
		if err := p.settings.Installation.Run(ctx, p.Host(node.Name), say); err != nil {
			return err
		}
	}
	if network := p.describe(node.Name).Network(); len(outdated(p.seen[node.Name].Facts, network...)) > 0 {
		if err := p.Host(node.Name).Do(ctx, nodeapi.Configure, network); err != nil {
			return err
		}
	}
	if node.Role == topology.Balancer && p.seen[node.Name].Balancer.Servers == nil {
		if err := p.primeBalancer(ctx, node.Name); err != nil {
			return err
		}
	}
	if node.Role == topology.Redis {
		if err := p.primeRedis(ctx, node.Name); err != nil {
			return err
		}
	}
	return p.Host(node.Name).Do(ctx, nodeapi.Configure, p.describe(node.Name).Services())
}

// prepare begins a command that needs the app running.
func (f *Fleet) prepare(ctx context.Context) error {
	if err := f.tidy(ctx); err != nil || !f.state().Exported {
		return err
	}
	return fault.Refused("`db export --final` has closed the site, and this needs it open; `primetime reopen` opens it, and lets in orders that the export lacks")
}

// tidy finishes what a killed command left half done, so that plans start from a fleet that makes sense.
func (f *Fleet) tidy(ctx context.Context) error {
	if err := f.refuseDuringTeardown(); err != nil {
		return err
	}
	p := &plan.Plan{}
	f.planDeletion(p, f.state().Retired, nil)
	return f.run(ctx, p)
}

func (f *Fleet) refuseDuringTeardown() error {
	if closing := f.state().Teardown; closing != nil {
		next := "`primetime up`"
		if closing.Backup != "" {
			next = "`primetime up --restore " + cmp.Or(closing.Stored, closing.Backup) + "`"
		}
		return fault.Refused("an interrupted `primetime down` has begun destroying this fleet; run it again, and then %s", next)
	}
	return nil
}
