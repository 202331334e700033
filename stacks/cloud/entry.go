package cloud

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/stacks"
)

// entry is the balancers' floating addresses. They are alike, so a new balancer takes any that is free.
type entry struct{ *provider }

func (p *provider) Entry() stacks.Resource[stacks.EntrySpec, stacks.Entry] { return entry{p} }

func (e entry) serverOf(servers []Server, balancer topology.Node) *Server {
	return First(servers, func(server Server) bool {
		spec, _ := parseServerName(e.owner, server.Name)
		return spec.Node == balancer
	})
}

func on(server string) func(Address) bool {
	return func(address Address) bool { return address.Server == server }
}

func (e entry) Inspect(ctx context.Context, spec stacks.EntrySpec) (stacks.Condition, error) {
	servers, serverErr := e.watch.recent(ctx)
	addresses, err := e.driver.Addresses(ctx)
	for _, balancer := range spec.Balancers {
		if server := e.serverOf(servers, balancer); server != nil && !slices.ContainsFunc(addresses, on(server.ID)) {
			return stacks.Partial, cmp.Or(serverErr, err)
		}
	}
	return stacks.Intact, cmp.Or(serverErr, err)
}

func (e entry) Ensure(ctx context.Context, spec stacks.EntrySpec) (stacks.Entry, error) {
	made := stacks.Entry{Public: map[string]string{}, Routed: e.traits.Routed}
	servers, err := e.watch.fresh(ctx)
	if err != nil {
		return made, err
	}
	var inUse []string
	for _, balancer := range spec.Balancers {
		server := e.serverOf(servers, balancer)
		if server == nil { // deleted by hand; `node replace` must still work
			continue
		}
		address, err := e.give(ctx, *server, servers)
		if err != nil {
			return made, fmt.Errorf("give %s a floating address: %w", balancer.Name, err)
		}
		made.Public[balancer.Name], made.URL, inUse = address, cmp.Or(made.URL, "http://"+address), append(inUse, address)
	}
	return made, e.release(ctx, spec.Addresses, inUse)
}

func (e entry) give(ctx context.Context, server Server, servers []Server) (string, error) {
	isFree := func(address Address) bool { return byID(servers, address.Server) == nil } // a deleted server may still be named
	var addresses []Address
	var held *Address
	look := func(enough func() bool) func() (Progress, error) {
		return func() (_ Progress, err error) {
			addresses, err = e.driver.Addresses(ctx)
			if held = First(addresses, on(server.ID)); slices.ContainsFunc(addresses, func(address Address) bool { return address.Locked }) {
				return Underway, err
			}
			return doneIf(held != nil || enough()), err
		}
	}
	err := Achieve(ctx, look(func() bool { return slices.ContainsFunc(addresses, isFree) }), func() error { return e.driver.Allocate(ctx) })
	if free := First(addresses, isFree); err == nil && held == nil {
		err = Achieve(ctx, look(func() bool { return false }), func() error { return e.driver.Assign(ctx, *free, server) })
	}
	if err != nil {
		return "", err
	}
	return held.IP, nil
}

func (e entry) release(ctx context.Context, keep int, inUse []string) error {
	var surplus []Address
	return Achieve(ctx, func() (Progress, error) {
		addresses, err := e.driver.Addresses(ctx)
		surplus = slices.DeleteFunc(addresses, func(address Address) bool { return slices.Contains(inUse, address.IP) })
		slices.SortStableFunc(surplus, func(a, b Address) int { return cmp.Compare(b.Server, a.Server) }) // a draining balancer keeps its own
		surplus = surplus[min(max(keep-len(inUse), 0), len(surplus)):]
		return doneIf(len(surplus) == 0), err
	}, func() error {
		for _, address := range surplus {
			if err := address.Remove(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}

// Delete leaves the addresses to Sweep, by when their servers are gone and have let go of them.
func (entry) Delete(context.Context, stacks.EntrySpec) error { return nil }
