package fleet

import (
	"context"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/topology"
)

// planSharedFiles has a node that is about to take traffic first get the shared files that the others have. A file
// that cannot be copied is a warning: it must not keep new nodes from a fleet that needs them.
func (p *planner) planSharedFiles(node topology.Node) *plan.Step {
	hub, found := p.sharingHub(node.Name)
	if !found || p.seen[node.Name].Web.Serving {
		return nil
	}
	return p.step(plan.Step{
		Node: node.Name, Text: "get the shared files", Needs: []*plan.Step{p.configured[node.Name]}, After: []*plan.Step{p.configured[hub], p.activated[node.Name]},
		Timeout: p.settings.Config.Timeouts.Data.D(), Kind: plan.Optional,
		Run: func(ctx context.Context, _ plan.Say) error { return p.catchUpShared(ctx, node.Name, hub) },
	})
}

// sharingHub finds another node that has all the shared files, and offers them.
func (p *planner) sharingHub(name string) (hub string, found bool) {
	fleet := p.fleet()
	for _, other := range p.group(mainWeb) {
		if seen := p.seen[other.Name]; other.Name != name && fleet.IsHub(other) && seen.Web.Generation != "" && seen.Units[nodeapi.SharedUnit] == nodeapi.Running {
			return other.Name, true
		}
	}
	return "", false
}

func (f *Fleet) catchUpShared(ctx context.Context, name, hub string) error {
	asking, cancel := context.WithTimeout(ctx, look)
	defer cancel()
	progress, err := f.Host(hub).Call(asking, nodeapi.SharedPosition, nodeapi.None{})
	if err != nil {
		return about(hub, err)
	}
	return f.Host(name).Do(ctx, nodeapi.AwaitShared, progress)
}

// refreshShared is for a leaver whose copy has stood still, as after a killed removal. The files that have been deleted
// since would otherwise be handed on.
func (p *planner) refreshShared(ctx context.Context, name string) {
	hub, found := p.sharingHub(name)
	if state, shares := p.seen[name].Units[nodeapi.SharedUnit]; !found || !shares || state == nodeapi.Running {
		return
	}
	err := p.resume(ctx, name, nodeapi.SharedUnit)
	if err == nil {
		err = p.catchUpShared(ctx, name, hub)
	}
	if err != nil {
		p.warn("%s has old shared files, so some that were deleted may come back: %v", name, err)
	}
}

// stopSharing holds a node's files still, so that they can be listed and then copied.
func (f *Fleet) stopSharing(ctx context.Context, name string) error {
	return about(name, f.stopUnits(ctx, name, quietly, nodeapi.SharedUnit))
}
