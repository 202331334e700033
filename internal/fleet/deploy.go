package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/image"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/operator"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/shell"
	"github.com/primetime-cli/primetime/internal/tail"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/roles"
)

// DeployOptions are what `deploy` can be told.
type DeployOptions struct {
	Version        string
	AllowDowngrade bool
	AllAtOnce      bool
	MigrateLater   bool
}

// proposal is new settings on their way to the fleet. The record takes them only once the nodes have, so a clone
// made after a failed or killed rollout still gets the last good ones.
type proposal struct {
	recipe       *image.Recipe // nil for a rollback
	bake         bool          // make the release part of the image that new nodes are cloned from
	project      string        // the fingerprint of the project's bundle
	allAtOnce    bool
	migrateLater bool
	localHook    *plan.Step
}

// propose reads the project into a goal. It builds and changes nothing.
func (f *Fleet) propose(ctx context.Context, project *config.Project, options DeployOptions, isUp bool) (goal, error) {
	g, state := f.current(), f.state()
	recipe, err := image.NewRecipe(project, f.provider.Images())
	if err != nil {
		return g, err
	}
	old, s := state.Settings, &g.settings
	s.Config, s.Secrets, s.EmergencyPage, s.MailCA, s.Release.ID = project.Config, project.Secrets, project.EmergencyPage, project.MailCA, recipe.Release
	s.Edge, s.Earlier = project.Edge, nil
	f.access.Reporter.Hide(s.secretValues()...)
	g.proposal = &proposal{recipe: recipe, project: s.bundle().fingerprint(), allAtOnce: options.AllAtOnce, migrateLater: options.MigrateLater}
	// `up` is also how a fleet is revived, so it must never bring back what was rolled back.
	if rolledBack := state.Project != "" && state.Project != old.bundle().fingerprint(); isUp && rolledBack && g.proposal.project != old.bundle().fingerprint() {
		f.warn("the fleet was rolled back to %s, and stays on it until the next `primetime deploy`", old.Release.Version)
		g.proposal.project = state.Project
	}
	unchanged := isUp && g.proposal.project == state.Project
	if unchanged {
		s.adopt(old.bundle(), old.Release.Name)
	} else if s.Release.Name, err = f.nameRelease(ctx, project, s.bundle(), options); err != nil {
		return g, err
	}
	f.warnOfHiddenFiles(old.Config.App, s.Config.App)
	// A second build of a deployed release could differ from the one that the nodes run.
	refresh := isUp && !unchanged && (project.App.Build == "" || recipe.Release != old.Release.ID || recipe.Release == old.Baked)
	if g.proposal.bake = old.Image == "" || recipe.System != old.System || refresh || f.lacksImage(ctx, old); g.proposal.bake {
		s.System, s.Image, s.Baked = recipe.System, recipe.Image, recipe.Release
		if s.Installation, err = recipe.Installation(); s.Installation != nil {
			s.Baked = ""
		}
	}
	return g, err
}

// warnOfHiddenFiles is for a folder that has been renamed, dropped, or moved between scratch and shared.
func (f *Fleet) warnOfHiddenFiles(was, now config.App) {
	before, after := roles.KeptFolders(was), roles.KeptFolders(now)
	for _, folder := range slices.Sorted(maps.Keys(before)) {
		old := path.Join(nodeapi.KeptDir, before[folder])
		if place, kept := after[folder]; kept && place != before[folder] {
			f.warn("%s starts empty in its new place; to bring its files along, afterwards run `primetime exec web -- %s`",
				folder, shell.Join("cp", "-a", "--update=none", old+"/.", path.Join(nodeapi.KeptDir, place)))
		} else if !kept {
			f.warn("the app no longer sees the files of %s, which stay in %s on each web node, and in backups", folder, old)
		}
	}
}

// lacksImage does without an answer, because a hotfix needs no image.
func (f *Fleet) lacksImage(ctx context.Context, s settings) bool {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	has, err := f.provider.Images().Has(ctx, s.Image)
	return !has && err == nil && s.Installation == nil
}

// Deploy rolls the project out as a release. It changes no count of nodes but a service's, and goes round dead ones.
func (f *Fleet) Deploy(ctx context.Context, project *config.Project, options DeployOptions) (changed bool, err error) {
	if err := f.prepareRelease(ctx); err != nil {
		return false, err
	}
	if hook := f.localHook(project, "deploy.local_before", project.Deploy.LocalBefore, ""); hook != nil {
		if err := f.runStep(ctx, *hook); err != nil { // before the source is read: it may write some
			return false, err
		}
	}
	if err := f.refuseOtherDatabase(project); err != nil {
		return false, err
	}
	g, err := f.propose(ctx, project, options, false)
	if err != nil {
		return false, err
	}
	was, now := f.state().Settings.Config, &g.settings.Config
	now.Provider, now.Web, now.Balancer, now.Database = was.Provider, was.Web, was.Balancer, was.Database
	now.Redis, now.Memcached, now.Event = was.Redis, was.Memcached, was.Event // a hotfix's branch may have last week's teardown
	if f.ScheduleDiffers(project) {
		f.warn("the config's event differs from the fleet's, which is kept; `primetime up` takes it")
	}
	if g.settings.CDN != nil || now.UsesCDN() { // a hotfix must not wait for the CDN, or leave it behind
		now.CDN, now.Domain, now.Aliases = was.CDN, was.Domain, was.Aliases
	}
	if count := f.Inventory().Count(mainWeb); count > g.web && !g.proposal.bake {
		f.warn("the web nodes that an unfinished scale-in is removing keep their release; if they need this one to finish their jobs, run `primetime scale %d` before you scale in again", count)
	}
	g.proposal.localHook = f.localHook(project, "deploy.local_after", project.Deploy.LocalAfter, g.settings.Release.Version)
	return f.rollOut(ctx, g, f.surveyForRollout(ctx))
}

func (f *Fleet) requireOpened() error {
	if !f.state().Opened {
		return fault.Refused("the fleet's first `primetime up` has not finished; run it again")
	}
	return nil
}

func (f *Fleet) prepareRelease(ctx context.Context) error {
	if err := f.requireOpened(); err != nil {
		return err
	}
	return f.prepare(ctx)
}

// surveyForRollout is brief, so that a dead node does not hold up a hotfix.
func (f *Fleet) surveyForRollout(ctx context.Context) survey {
	return f.survey(ctx, min(glance, f.timeouts().Step.D()), f.Inventory().Machines)
}

func (f *Fleet) rollOut(ctx context.Context, g goal, seen survey) (changed bool, err error) {
	g.keepWeb = true
	p, err := f.planGoal(ctx, g, seen)
	if err != nil {
		return false, err
	}
	if !slices.ContainsFunc(p.staying, func(node topology.Node) bool { return node.Group == mainWeb }) {
		return false, errors.New("no web node answers; see `primetime status`")
	}
	hung := p.warnOfSilent()
	if err := p.executeProposal(ctx); err != nil {
		return false, err
	}
	if hung != nil {
		return true, fmt.Errorf("release %s is live, but not everywhere; these are out of rotation until `primetime node start` brings them up to date:\n%w", f.Release(), hung)
	}
	return len(p.plan.Steps) > 0, nil
}

// executeProposal puts every node back if the proposal fails before the record takes it, even by Ctrl-C.
func (p *planner) executeProposal(ctx context.Context) error {
	if p.shipsRelease() && len(p.record.History) > 0 {
		if err := p.update(func(r *record) { r.Deploying = true }); err != nil {
			return err
		}
	}
	err := p.execute(ctx)
	if err == nil || !p.unproven() || p.taken.Load() || len(p.record.History) == 0 {
		return err
	}
	old := p.record.Settings.Release.Version
	if p.rollsBack() && ctx.Err() == nil { // one sick node must not put the others back on a release that is known to be bad
		return fmt.Errorf("%w\nThe nodes that have switched stay on %s, but %s is still on record, and any other command goes back to it. "+
			"Mend the cause, or take a sick node out with `primetime node kill`, and run `primetime rollback %[2]s`", err, p.settings.Release.Version, old)
	}
	p.access.Reporter.Println("Putting every node back on release " + old + ".")
	back := p.current()
	back.onlyBehind, back.keepWeb = true, len(p.spares) == 0
	back.web = min(back.web, max(p.record.Web, p.Inventory().Count(mainWeb))) // going back does not go on growing
	if backErr := p.converge(context.WithoutCancel(ctx), back, nil); backErr != nil {
		return fmt.Errorf("%w\nNot every node is back on release %s; run `primetime rollback %[2]s`:\n%w", err, old, backErr)
	}
	return errors.Join(fmt.Errorf("%w\nRelease %s is still live", err, old), p.update(func(r *record) { r.Deploying = false }))
}

// unproven reports whether the plan has settings for the record to take.
func (p *planner) unproven() bool {
	return p.proposal != nil && (nodeapi.Fingerprint(p.settings) != nodeapi.Fingerprint(p.record.Settings) ||
		p.proposal.project != p.record.Project || len(p.record.History) == 0)
}

func (f *Fleet) localHook(project *config.Project, key, command, version string) *plan.Step {
	if command == "" {
		return nil
	}
	return &plan.Step{Node: "this machine", Text: "run " + key, Timeout: project.Timeouts.Build.D(), Run: func(ctx context.Context, _ plan.Say) error {
		cmd, output := operator.Command(ctx, "sh", "-c", command), &tail.Buffer{Limit: 3000}
		cmd.Dir, cmd.Stdout, cmd.Stderr = project.Path("."), output, output
		cmd.Env = append(cmd.Env, "RELEASE="+version, "PREVIOUS_RELEASE="+f.Release(), "FLEET_URL="+f.Inventory().Entry.URL)
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("%w\n%s", err, output)
		}
		return nil
	}}
}
