package hosts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/shell"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks"
	"github.com/primetime-cli/primetime/templates"
)

// given is a resource that is only described here, never made.
type given[Spec, State any] func(context.Context, Spec) State

func (g given[Spec, State]) Ensure(ctx context.Context, spec Spec) (State, error) {
	return g(ctx, spec), nil
}
func (given[Spec, State]) Delete(context.Context, Spec) error { return nil }

func (given[Spec, State]) Inspect(context.Context, Spec) (stacks.Condition, error) {
	return stacks.Intact, nil
}

func (*provider) Network() stacks.Resource[stacks.NetworkSpec, stacks.Network] {
	return given[stacks.NetworkSpec, stacks.Network](func(_ context.Context, spec stacks.NetworkSpec) stacks.Network {
		return stacks.Network{Trusted: spec.Members}
	})
}

func (p *provider) Entry() stacks.Resource[stacks.EntrySpec, stacks.Entry] {
	return given[stacks.EntrySpec, stacks.Entry](func(ctx context.Context, spec stacks.EntrySpec) stacks.Entry {
		entry := stacks.Entry{Public: map[string]string{}}
		for _, h := range p.find(ctx, func(h host) bool { return p.ours(h) && slices.Contains(spec.Balancers, h.claim.Node) }) {
			entry.Public[h.claim.Node.Name], entry.URL = h.Public, cmp.Or(entry.URL, "http://"+h.Public)
		}
		return entry
	})
}

type machines struct{ *provider }

func (p *provider) Machines() stacks.Resource[stacks.MachineSpec, stacks.Machine] { return machines{p} }

func (m machines) holding(ctx context.Context, spec stacks.MachineSpec) []host {
	return m.find(ctx, func(h host) bool { return h.claim == m.claimFor(spec) })
}

func (m machines) Inspect(ctx context.Context, spec stacks.MachineSpec) (stacks.Condition, error) {
	if len(m.holding(ctx, spec)) == 0 {
		return stacks.Absent, nil
	}
	return stacks.Intact, nil
}

func (m machines) Ensure(ctx context.Context, spec stacks.MachineSpec) (stacks.Machine, error) {
	var chosen *host
	wanted := m.claimFor(spec)
	m.withPool(ctx, func(pool []*host) {
		at := slices.IndexFunc(pool, func(h *host) bool { return h.claim == wanted })
		if at < 0 {
			at = slices.IndexFunc(pool, func(h *host) bool { return h.freeFor(spec.Node) })
		}
		if at >= 0 {
			pool[at].claim = wanted
			chosen = new(*pool[at])
		}
	})
	if chosen == nil {
		return stacks.Machine{}, errors.Join(fmt.Errorf("no host with role: %s is free", spec.Label()), m.silence(ctx, spec.Label()))
	}
	identity := m.identify(spec)
	_, err := m.run(ctx, chosen.Host, templates.Render(templates.Take{
		Dir: nodeapi.ClaimDir, Claim: wanted.word(), Name: spec.Name, Private: chosen.Private, InnerPorts: nodeapi.InnerPorts(),
		Door: nodeDoor, HostKey: shell.Join(string(identity.HostKey)), AuthorizedKey: shell.Join(string(identity.AuthorizedKey)),
	}))
	return stacks.Machine{MachineSpec: spec, Address: chosen.Private, Public: chosen.Address}, err
}

// Delete passes over a host that does not answer. Sweep names it.
func (m machines) Delete(ctx context.Context, spec stacks.MachineSpec) error {
	return wait.Each(m.holding(ctx, spec), func(h host) error { return m.leave(ctx, h) })
}
