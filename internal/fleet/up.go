package fleet

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/release"
	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/stacks"
)

// UpOptions are what `up` and `plan` can be told.
type UpOptions struct {
	Restore string // a backup to start from
	Discard bool
	// Confirm is asked before a new fleet outside production is given what production uses too.
	Confirm Confirm
}

// Plan returns what Up would run.
func (f *Fleet) Plan(ctx context.Context, project *config.Project, options UpOptions) (*plan.Plan, error) {
	g, err := f.goalOf(ctx, project, options)
	if err != nil {
		return nil, err
	}
	defer g.close()
	revival, err := f.planRevival(ctx, f.Inventory().Machines)
	if err != nil {
		return nil, err
	}
	if len(revival.Steps) > 0 {
		revival.Add(plan.Step{Text: "then whatever the nodes need, which is planned once they answer"})
		return revival, nil
	}
	p, err := f.planUp(ctx, g)
	if err != nil {
		return nil, err
	}
	return p.plan, nil
}

// Up makes the fleet match the project, and reports whether it had anything to do.
func (f *Fleet) Up(ctx context.Context, project *config.Project, options UpOptions) (changed bool, err error) {
	g, err := f.goalOf(ctx, project, options)
	if err != nil {
		return false, err
	}
	defer g.close()
	if f.store == nil { // so that a refusal leaves nothing behind
		if err := f.confirmSharing(project, options); err != nil {
			return false, err
		}
		if err := f.checkRoomFor(ctx, f.missingSpecs(g.settings, g.counts().Nodes(f.Name()))); err != nil {
			return false, err
		}
	}
	revival, err := f.planRevival(ctx, f.Inventory().Machines)
	if err != nil {
		return false, err
	}
	if err := errors.Join(f.run(ctx, revival), f.establish(ctx)); err != nil {
		return false, err
	}
	g.proposal.recipe.Use(f.provider.Images())
	p, err := f.planUp(ctx, g)
	if err != nil {
		return false, err
	}
	err = f.update(func(r *record) {
		f.noteReopening(r)
		r.Settings.Config.Provider.Hosts = project.Provider.Hosts // `down` must know every host that may be taken
		r.Settings.Config.Web.Nodes = project.Web.Nodes           // so that setting it back, after a failure, counts as an edit
		if r.Web = g.web; !r.Opened {                             // there is nothing yet to go back to
			r.Settings = g.settings
		}
		if g.archive != nil {
			r.Restore = &restore{Path: g.archive.Path, ID: g.archive.ID, Queues: g.archive.WebNodes}
		}
	})
	if err != nil {
		return false, err
	}
	if err := p.executeProposal(ctx); err != nil {
		return false, err
	}
	if err := p.forgetLeavers(ctx, f.current()); err != nil {
		return false, err
	}
	p.warnOfBudget()
	return len(revival.Steps)+len(p.plan.Steps) > 0, f.update(func(r *record) {
		if r.GoingLive, r.Deploying = false, false; r.Restore != nil {
			r.Restore.Queues = nil
		}
	})
}

func (f *Fleet) confirmSharing(project *config.Project, options UpOptions) error {
	var shared []string
	if project.Database.External {
		shared = append(shared, "the external database")
	}
	if project.Uploads.Bucket != "" {
		shared = append(shared, "the bucket "+project.Uploads.Bucket)
	}
	if environment := f.access.Location.Environment; environment != store.DefaultEnvironment && len(shared) > 0 {
		return options.Confirm(fmt.Sprintf("The app and its migrations in %s will write to %s, as in every fleet from this config. Go on?", environment, strings.Join(shared, " and ")))
	}
	return nil
}

func (g goal) close() {
	if g.archive != nil {
		g.archive.Close()
	}
}

// goalOf reads the project. It changes nothing, but may fetch a backup.
func (f *Fleet) goalOf(ctx context.Context, project *config.Project, options UpOptions) (g goal, err error) {
	state := f.state()
	if err := f.refuseDuringTeardown(); err != nil {
		return g, err
	}
	if err := f.refuseOtherDatabase(project); err != nil {
		return g, err
	}
	if g, err = f.propose(ctx, project, DeployOptions{}, true); err != nil {
		return g, err
	}
	if g.settings.CDN, err = f.findSite(ctx, project); err != nil {
		return g, err
	}
	g.discard, g.reshapesData, g.prunesData, g.tendsEdge, g.reopens = options.Discard, true, true, true, true
	g.web = state.webFor(project)
	earlier, _ := fs.Glob(os.DirFS(project.Path(".")), release.BackupFolder+"/"+f.backupPrefix()+"-[0-9]*.primetime.zip")
	if f.store == nil && options.Restore == "" && len(earlier) > 0 {
		f.warn("this fleet starts empty; to start from the last one's data, stop and run `primetime up --restore %s`", project.Path(slices.Max(earlier)))
	}
	if options.Restore, err = f.fetchStored(ctx, &project.Config, project.Secrets, options.Restore); err != nil {
		return g, err
	}
	if g.archive, err = openRestore(state, options.Restore); g.archive != nil {
		if err = f.checkRoom(g); err != nil {
			g.close()
		}
	}
	return g, err
}

// webFor keeps the last `scale`, unless web.nodes has been edited since.
func (r record) webFor(project *config.Project) int {
	if project.Web.Nodes != r.Settings.Config.Web.Nodes {
		return project.Web.Nodes
	}
	return r.Web
}

func (f *Fleet) refuseOtherDatabase(project *config.Project) error {
	if state := f.state(); state.Opened && state.Settings.Config.Database.External != project.Database.External {
		return fault.Refused("database.external has changed, and the running app would be split between two databases; " +
			"set it back, or move the data with `primetime db export` or `db import`, around a `primetime down` and `primetime up`")
	}
	return nil
}

// planRevival brings back what a restart of the host, or `node kill`, has switched off.
func (f *Fleet) planRevival(ctx context.Context, machines []stacks.Machine) (*plan.Plan, error) {
	p, state := &plan.Plan{}, f.state()
	f.planDeletion(p, state.Retired, nil)
	var asking errgroup.Group // all at once, so that a cloud answers them from one listing
	powered := make([]bool, len(machines))
	for i, machine := range machines {
		asking.Go(func() (err error) {
			powered[i], err = f.provider.Powered(ctx, machine)
			return about(machine.Name, err)
		})
	}
	if err := asking.Wait(); err != nil {
		return nil, err
	}
	var network *plan.Step
	turns := f.newTurns()
	for i, machine := range machines {
		if powered[i] || slices.Contains(state.Retired, machine.Name) {
			continue
		}
		if network == nil {
			network = p.Add(plan.Step{
				Node: "stack", Text: "check the network", After: slices.Clone(p.Steps), Timeout: f.timeouts().Build.D(),
				Run: func(ctx context.Context, _ plan.Say) error { return f.provision(ctx, state.Settings, nil) },
			})
		}
		p.Add(plan.Step{
			Node: machine.Name, Text: "power on", Needs: []*plan.Step{network}, Turns: turns, Timeout: f.timeouts().Step.D(),
			Run: func(ctx context.Context, _ plan.Say) error {
				public, err := f.provider.PowerOn(ctx, machine)
				if err == nil && public != machine.Public {
					err = f.update(func(r *record) {
						if r.Moved == nil {
							r.Moved = map[string]string{}
						}
						r.Moved[machine.ID] = public
					})
				}
				if err == nil {
					_, err = f.reach(ctx, machine.Name)
				}
				return err
			},
		})
	}
	return p, nil
}

func (f *Fleet) planUp(ctx context.Context, g goal) (*planner, error) {
	seen := f.surveyAll(ctx)
	var silent error
	for _, node := range g.counts().Nodes(f.Name()) { // `up` answers for every node
		if seen.silent(node.Name) {
			silent = errors.Join(silent, fmt.Errorf("%s: look at it: %w; restart it with `primetime node kill %[1]s` and `primetime up`", node.Name, seen[node.Name].err))
		}
	}
	if silent != nil {
		return nil, silent
	}
	return f.planGoal(ctx, g, seen)
}

// Scale sets the number of web nodes. New ones get what the others run, whatever has changed in the project.
func (f *Fleet) Scale(ctx context.Context, web int, discard bool) error {
	if err := f.prepare(ctx); err != nil {
		return err
	}
	g := f.current()
	g.web, g.discard = web, discard
	return f.converge(ctx, g, func(r *record) { r.Web = web })
}

// InStandby reports whether the fleet still waits for GoLive.
func (f *Fleet) InStandby() bool { return f.state().Standby }

// GoLive starts cron and the workers, and lets mail out.
func (f *Fleet) GoLive(ctx context.Context) error {
	if err := f.prepareRelease(ctx); err != nil {
		return err
	}
	if state := f.state(); state.Standby || state.GoingLive {
		seen := f.survey(ctx, look, f.Inventory().Role(topology.Web))
		for name := range seen {
			if seen.silent(name) {
				return fault.Refused("%s does not answer, and would come back in standby, where it catches customers' mail; first run `primetime node start %[1]s`, or replace it", name)
			}
		}
		if err := f.update(func(r *record) { r.Standby, r.GoingLive = false, true }); err != nil {
			return err
		}
	}
	if err := f.converge(ctx, f.opening(), nil); err != nil {
		return err
	}
	return f.update(func(r *record) { r.GoingLive = false })
}
