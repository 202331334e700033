package fleet

import (
	"context"
	"slices"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/topology"
)

// planSharedFiles has a node that is about to take traffic first get the shared files that the others have. A file
// that cannot be copied is a warning: it must not keep new nodes from a fleet that needs them.
func (p *planner) planSharedFiles(node topology.Node) *plan.Step {
	candidates, fleet := p.group(mainWeb), p.fleet()
	at := slices.IndexFunc(candidates, func(other topology.Node) bool {
		seen := p.seen[other.Name]
		return other != node && fleet.IsHub(other) && seen.Web.Generation != "" && seen.Units[nodeapi.SharedUnit] == nodeapi.Running
	})
	if at < 0 || p.seen[node.Name].Web.Serving {
		return nil
	}
	hub := candidates[at].Name
	return p.step(plan.Step{
		Node: node.Name, Text: "get the shared files", Needs: []*plan.Step{p.configured[node.Name]}, After: []*plan.Step{p.configured[hub], p.activated[node.Name]},
		Timeout: p.settings.Config.Timeouts.Data.D(), Kind: plan.Optional,
		Run: func(ctx context.Context, _ plan.Say) error {
			asking, cancel := context.WithTimeout(ctx, look)
			defer cancel()
			progress, err := p.Host(hub).Call(asking, nodeapi.SharedPosition, nodeapi.None{})
			if err != nil {
				return about(hub, err)
			}
			return p.Host(node.Name).Do(ctx, nodeapi.AwaitShared, progress)
		},
	})
}

// stopSharing holds a node's files still, so that they can be listed and then copied.
func (f *Fleet) stopSharing(ctx context.Context, name string) error {
	return about(name, f.stopUnits(ctx, name, quietly, nodeapi.SharedUnit))
}
