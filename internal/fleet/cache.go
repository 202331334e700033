package fleet

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/roles"
	"github.com/primetime-cli/primetime/stacks"
)

// onLive does an operation on each machine. One that is powered off holds no cache, and is left out.
func (f *Fleet) onLive[Request, Result any](ctx context.Context, patience time.Duration, machines []stacks.Machine, op nodeapi.Op[Request, Result], request Request) (results []Result, err error) {
	all, err := f.round(ctx, patience, machines, func(ctx context.Context, machine stacks.Machine) (*Result, error) {
		result, err := f.Host(machine.Name).Call(ctx, op, request)
		if errors.Is(err, stacks.ErrPoweredOff) {
			return nil, nil
		} else if err != nil {
			return nil, about(machine.Name, err)
		}
		return &result, nil
	})
	for _, result := range all {
		if result != nil {
			results = append(results, *result)
		}
	}
	return results, err
}

func briefly(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, glance, errors.New("no answer"))
}

// Purged counts the caches that were emptied.
type Purged struct {
	Nodes     int  `json:"nodes"`
	Balancers int  `json:"balancers"`
	CDN       bool `json:"cdn"`
}

// Purge drops pages from the inside out, so that no layer refills from a stale one. The patterns narrow it on the
// web nodes, from which the other layers refill at no cost to the app.
func (f *Fleet) Purge(ctx context.Context, patterns []string) (purged Purged, err error) {
	pattern := nodeapi.EveryURL
	if len(patterns) > 0 {
		pattern = roles.PathsPattern(patterns)
	}
	nodes, nodesErr := f.onLive(ctx, glance, f.Inventory().Role(topology.Web), nodeapi.PurgeNode, pattern)
	balancers, err := f.onLive(ctx, glance, f.Inventory().Role(topology.Balancer), nodeapi.PurgeBalancer, nodeapi.None{})
	purged = Purged{Nodes: len(nodes), Balancers: len(balancers)}
	if edge := f.state().CDN; edge != nil && edge.CutOver {
		cdnErr := f.cdn().Purge(ctx)
		purged.CDN, err = cdnErr == nil, errors.Join(err, cdnErr)
	}
	return purged, errors.Join(nodesErr, err)
}

// warming is for the addresses that visitors use, since a cache's key holds the scheme and the host.
func (f *Fleet) warming(s settings, paths []string) nodeapi.Warming {
	warming := nodeapi.Warming{Origins: []string{f.Inventory().Entry.URL}, Paths: roles.KindsOf(s.Config.Cache, paths)}
	if s.Config.Domain != "" {
		warming.Origins = append(warming.Origins, s.siteURL())
	}
	return warming
}

// warmingOf leaves out the paths that go to other nodes.
func (f *Fleet) warmingOf(group topology.Group, s settings, paths []string) nodeapi.Warming {
	return f.warming(s, slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return roles.GroupFor(s.Config.Services, path) != group }))
}

func (s settings) siteURL() string {
	if s.Config.TLS.On() || s.CDN != nil || len(s.Config.TrustedProxies) > 0 {
		return "https://" + s.Config.Domain
	}
	return "http://" + s.Config.Domain
}

// Warmed says how a warming went. Refused has the reason for each URL that was not stored.
type Warmed struct {
	Nodes     int               `json:"nodes"`
	Balancers int               `json:"balancers"`
	Stored    int               `json:"stored"`
	Refused   map[string]string `json:"refused"`
}

// Warm fetches pages into every web node's cache, and then every balancer's. With no paths it takes the config's.
func (f *Fleet) Warm(ctx context.Context, paths []string) (Warmed, error) {
	s := f.state().Settings
	if len(paths) == 0 {
		paths = roles.WarmPaths(s.Config.Cache)
	}
	warming := f.warming(s, paths)
	for _, path := range paths {
		if warming.Paths[path] == "" {
			return Warmed{}, fault.Usage("%s is not cached; add it to cache.pages, and run `primetime up`", path)
		}
	}
	if len(warming.Paths) == 0 {
		return Warmed{}, fault.Usage("there is nothing to warm; name a path, or list some in full in cache.pages or cache.warm")
	}
	patience := f.timeouts().Step.D()
	warmed := Warmed{Refused: map[string]string{}}
	var nodesErr error
	for group := range s.Config.Pools() {
		if group.Role != topology.Web {
			continue
		}
		nodes, err := f.onLive(ctx, patience, f.Inventory().Group(group), nodeapi.WarmNode, f.warmingOf(group, s, paths))
		stored := 0
		for _, node := range nodes {
			stored = max(stored, node.Stored)
			maps.Copy(warmed.Refused, node.Refused)
		}
		warmed.Nodes, warmed.Stored, nodesErr = warmed.Nodes+len(nodes), warmed.Stored+stored, errors.Join(nodesErr, err)
	}
	balancers, err := f.onLive(ctx, patience, f.Inventory().Role(topology.Balancer), nodeapi.WarmBalancer, warming)
	warmed.Balancers = len(balancers)
	for url := range warmed.Refused { // an app may well refuse a host that is not its domain
		if len(warming.Origins) > 1 && strings.HasPrefix(url, warming.Origins[0]+"/") {
			delete(warmed.Refused, url)
		}
	}
	return warmed, errors.Join(nodesErr, err)
}

// warmNode is given little time, and cannot fail: a node that is needed must not be kept out by a slow page.
func (p *planner) warmNode(ctx context.Context, node topology.Node, say plan.Say) {
	warming := p.warmingOf(node.Group, p.settings, roles.WarmPaths(p.settings.Config.Cache))
	if len(warming.Paths) == 0 {
		return
	}
	say("warming its cache")
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	_, _ = p.Host(node.Name).Call(ctx, nodeapi.WarmNode, warming)
}

// planPurge has the balancers drop the other release's pages, which they would keep for a few seconds.
func (p *planner) planPurge() {
	if len(p.settled) == 0 {
		return
	}
	p.step(plan.Step{Node: "site", Text: "drop the balancers' cached pages", After: slices.Clone(p.settled), Kind: plan.Optional, Run: func(ctx context.Context, _ plan.Say) error {
		return p.eachBalancer(p.seen, func(name string) error { return p.Host(name).Do(ctx, nodeapi.PurgeBalancer, nodeapi.None{}) })
	}})
}
