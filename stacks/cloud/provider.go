package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks"
)

type provider struct {
	driver   Driver
	traits   Traits
	settings config.Provider
	owner    stacks.Owner
	identify stacks.Identify

	watch    watch
	launcher launcher
	prepared Memo[struct{}, string]
	sizes    Memo[string, []Size]
	prices   Memo[priced, stacks.Price]
	parents  Memo[string, Snapshot]
	tidied   Memo[struct{}, struct{}]
}

// Platform makes a provider of a driver.
func Platform(settings config.Provider, open func(config.Provider, stacks.Owner) Driver) stacks.Platform {
	return func(owner stacks.Owner, identify stacks.Identify) stacks.Provider {
		driver := open(settings, owner)
		return &provider{
			driver: driver, traits: driver.Traits(), settings: settings, owner: owner, identify: identify,
			watch: watch{list: driver.Servers, turn: make(chan struct{}, 1)}, launcher: launcher{driver: driver},
		}
	}
}

type network struct{ *provider }

func (p *provider) Network() stacks.Resource[stacks.NetworkSpec, stacks.Network] { return network{p} }

func (p *provider) prepare(ctx context.Context) (string, error) {
	return p.prepared.Get(ctx, struct{}{}, func() (string, error) { return p.driver.Prepare(ctx, p.identify(stacks.MachineSpec{}).AuthorizedKey) })
}

// Ensure follows every bake, and so is also where a builder that a killed command left is noticed.
func (n network) Ensure(ctx context.Context, _ stacks.NetworkSpec) (stacks.Network, error) {
	if err := n.removeBuilders(ctx); err != nil {
		return stacks.Network{}, err
	}
	inside, err := n.prepare(ctx)
	return stacks.Network{Trusted: []string{inside}, Metadata: true}, err
}

// Inspect asks nothing: whatever is missing is made again before the next server is.
func (network) Inspect(context.Context, stacks.NetworkSpec) (stacks.Condition, error) {
	return stacks.Intact, nil
}

// Delete leaves the work to Sweep, because a killed build's server may still be in the network.
func (network) Delete(context.Context, stacks.NetworkSpec) error { return nil }

func (p *provider) Admit(ctx context.Context, present []stacks.Machine, adding []stacks.MachineSpec) error {
	if len(adding) == 0 {
		return nil
	}
	if total := len(present) + len(adding); total > p.traits.NetworkLimit {
		return fault.Refused("that makes %d servers, and one %s network takes %d; use fewer and larger nodes", total, p.traits.Name, p.traits.NetworkLimit)
	}
	servers, err := p.watch.recent(ctx)
	if err != nil {
		return err
	}
	snapshots, err := p.driver.Snapshots(ctx)
	if err != nil {
		return err
	}
	var demand Demand
	for _, spec := range adding {
		if len(p.named(servers, spec)) > 0 { // a killed command made it
			continue
		}
		size, err := p.sizeFor(ctx, spec, snapshots)
		if errors.As(err, new(Refusal)) {
			return fault.Refused("%s: %w", spec.Name, err)
		} else if err != nil {
			return err
		}
		if demand.Sizes = append(demand.Sizes, size); spec.Role == topology.Balancer {
			demand.Addresses++
		}
	}
	if demand.Addresses > 0 {
		held, err := p.driver.Addresses(ctx)
		if err != nil {
			return err
		}
		demand.Addresses -= len(slices.DeleteFunc(held, func(address Address) bool { return address.Server != "" }))
	}
	if err = p.driver.CheckQuota(ctx, demand); errors.As(err, new(Refusal)) {
		return fault.Refused("%w. Nothing was made", err)
	}
	return err
}

func (p *provider) Discover(ctx context.Context) (specs []stacks.MachineSpec, err error) {
	servers, err := p.watch.fresh(ctx)
	for _, server := range servers {
		spec, ours := parseServerName(p.owner, server.Name)
		if !ours || spec.Role == BuilderRole {
			continue
		}
		if slices.ContainsFunc(specs, func(other stacks.MachineSpec) bool { return other.Name == spec.Name }) {
			return nil, fault.Refused("two %s servers are %s, and only the lost state knew which one serves; delete the other", p.traits.Name, spec.Name)
		}
		specs = append(specs, spec)
	}
	return specs, err
}

func (p *provider) Namesakes(ctx context.Context) ([]string, error) {
	ids, err := p.driver.Namesakes(ctx)
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(ids))), func(id string) bool { return id == p.owner.ID }), err
}

func (*provider) AtOnce() int { return stacks.Unlimited }

// Sweep ends only on listings that show nothing.
func (p *provider) Sweep(ctx context.Context) error {
	if err := p.destroy(ctx, func(Server) bool { return true }); err != nil {
		return err
	}
	var left []Holding
	err := Achieve(ctx, func() (_ Progress, err error) {
		left, err = p.holdings(ctx)
		return doneIf(len(left) == 0), err
	}, func() (err error) {
		for _, holding := range left {
			err = errors.Join(err, holding.Remove(ctx))
		}
		if err != nil { // one refusal may come of another's failure, and must not end the rest
			return errors.New(err.Error())
		}
		return nil
	})
	if err != nil && len(left) > 0 {
		var names []string
		for _, holding := range left {
			names = append(names, holding.What)
		}
		return fmt.Errorf("%s still has %s; run `primetime down` again: %w", p.traits.Name, strings.Join(names, ", "), err)
	}
	return err
}

func (p *provider) holdings(ctx context.Context) (all []Holding, err error) {
	addresses, addressErr := p.driver.Addresses(ctx)
	snapshots, snapshotErr := p.driver.Snapshots(ctx)
	fixtures, err := p.driver.Fixtures(ctx)
	for _, address := range addresses {
		all = append(all, address.Holding)
	}
	for _, snapshot := range snapshots {
		all = append(all, snapshot.Holding)
	}
	return append(all, fixtures...), cmp.Or(addressErr, snapshotErr, err)
}

// destroy returns once no listed server matches.
func (p *provider) destroy(ctx context.Context, doomed func(Server) bool) error {
	var left []Server
	return Achieve(ctx, func() (Progress, error) {
		servers, err := p.watch.fresh(ctx)
		left = slices.DeleteFunc(slices.Clone(servers), func(server Server) bool { return !doomed(server) })
		if len(left) > 0 && !slices.ContainsFunc(left, func(server Server) bool { return !server.Locked }) {
			return Underway, err
		}
		return doneIf(len(left) == 0), err
	}, func() error {
		return wait.Each(left, func(server Server) error { return p.driver.Act(ctx, server, Destroy) })
	})
}

// watch lets every waiting machine share one listing, so that polling costs no more for 200 than for one.
type watch struct {
	list func(context.Context) ([]Server, error)
	turn chan struct{}

	began time.Time
	found []Server
	err   error
}

func (w *watch) fresh(ctx context.Context) ([]Server, error) { return w.since(ctx, time.Now()) }

func (w *watch) recent(ctx context.Context) ([]Server, error) {
	return w.since(ctx, time.Now().Add(-3*time.Second))
}

func (w *watch) since(ctx context.Context, moment time.Time) ([]Server, error) {
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if w.began.After(moment) {
		return w.found, w.err
	}
	// A long listing takes more of the rate limit, so it is made less often.
	if err := sleep(ctx, time.Until(w.began.Add(lookEvery+10*time.Millisecond*time.Duration(len(w.found))))); err != nil {
		return nil, err
	}
	began := time.Now()
	found, err := w.list(ctx)
	if ctx.Err() == nil {
		w.began, w.found, w.err = began, found, err
	}
	return found, err
}
