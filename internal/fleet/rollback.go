package fleet

import (
	"context"
	"errors"
	"maps"

	"github.com/primetime-cli/primetime/internal/release"
)

// Rollback goes back to a kept release on all nodes at once, with its settings and secrets. It runs no hook and
// undoes no migration.
func (f *Fleet) Rollback(ctx context.Context, version string) (changed bool, err error) {
	if err := f.prepareRelease(ctx); err != nil {
		return false, err
	}
	g, state := f.current(), f.state()
	seen, killed := f.surveyForRollout(ctx), state.Deploying
	for _, node := range seen { // it may have been run on a copy of the state
		running, err := release.ParseName(node.Web.Version)
		killed = killed || err == nil && state.History.find(running) < 0 && !node.Web.Settled
	}
	if version == "" && killed {
		version = f.Release()
		f.warn("the last deploy did not finish, so this goes back to %s; run it again to go further", version)
	}
	target, err := state.History.target(state.Settings.Release.Name, version)
	if err != nil {
		return false, err
	}
	if !maps.Equal(target.Bundle.Secrets, g.settings.appSecrets()) {
		f.warn("release %s had other secrets, which the app gets back", target.Version)
	}
	g.settings.adopt(target.Bundle, target.Name)
	f.access.Reporter.Hide(g.settings.secretValues()...)
	g.proposal = &proposal{project: state.Project, allAtOnce: true}
	if changed, err = f.rollOut(ctx, g, seen); changed || err == nil {
		err = errors.Join(err, f.update(func(r *record) { r.Deploying = false }))
	}
	return changed, err
}

func (p *planner) isRollback() bool { return p.proposal != nil && p.proposal.recipe == nil }

// rollsBack means that the data has met a later release's migrations, which this one's may reject.
func (p *planner) rollsBack() bool {
	return p.isRollback() && p.settings.Release.Version != p.record.Settings.Release.Version
}
