package fleet

import (
	"maps"
	"slices"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
)

// dataIdentity changes when the app gets a database that its migrations have not met.
func (p *planner) dataIdentity() string {
	return nodeapi.Fingerprint(p.record.Loads, p.settings.Config.Clusters())
}

func (p *planner) migrationKey() string {
	return nodeapi.Fingerprint(p.settings.Release.ID, p.settings.Config.App.Migrate, p.dataIdentity())
}

func (p *planner) planMigration(node string, needs []*plan.Step) *plan.Step {
	command, key := p.settings.Config.App.Migrate, p.migrationKey()
	was := p.record.Settings
	// With the same files, a release may still have another database, or switch on a module that has tables.
	rewired := p.shipsRelease() && (!maps.Equal(was.Config.App.Env, p.settings.Config.App.Env) || was.appSecrets()["DATABASE_URL"] != p.settings.appSecrets()["DATABASE_URL"])
	if command == "" || p.rollsBack() || p.proposal != nil && p.proposal.migrateLater || slices.Contains(p.record.Migrated, key) && !rewired {
		return nil
	}
	return p.planTask(node, "app.migrate", command, needs, func(r *record) { r.Migrated = with(r.Migrated, key) })
}
