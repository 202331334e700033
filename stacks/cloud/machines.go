package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/primetime-cli/primetime/stacks"
)

const (
	// bootsWithin is how long after its creation a server may be off or silent without being thought broken.
	bootsWithin = 4 * time.Minute
	madeWithin  = 15 * time.Minute
)

type machines struct{ *provider }

func (p *provider) Machines() stacks.Resource[stacks.MachineSpec, stacks.Machine] { return machines{p} }

// named returns a machine's servers, the oldest first. Only a create that was repeated makes more than one.
func (p *provider) named(servers []Server, spec stacks.MachineSpec) []Server {
	name := serverName(p.owner, spec)
	found := slices.DeleteFunc(slices.Clone(servers), func(server Server) bool { return server.Name != name })
	slices.SortFunc(found, func(a, b Server) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
	return found
}

func (m machines) Inspect(ctx context.Context, spec stacks.MachineSpec) (stacks.Condition, error) {
	servers, err := m.watch.fresh(ctx)
	if len(m.named(servers, spec)) == 0 {
		return stacks.Absent, err
	}
	return stacks.Intact, err
}

func (m machines) Ensure(ctx context.Context, spec stacks.MachineSpec) (stacks.Machine, error) {
	server, err := m.obtain(ctx, spec, m.identify(spec))
	if err != nil {
		return stacks.Machine{}, err
	}
	machine := stacks.Machine{MachineSpec: spec, Address: server.Private, ID: server.ID, Public: server.Public, Created: server.Created}
	size, err := m.lookUp(ctx, server.Size)
	if size != nil {
		machine.Size = size.Size
		machine.Price, _ = m.priceOf(ctx, *size, spec.Role) // `cost` says so if it is unknown; it must not stop a fleet
	}
	return machine, err
}

// obtain adopts or launches a server, and waits until it has its addresses.
func (p *provider) obtain(ctx context.Context, spec stacks.MachineSpec, identity stacks.Identity) (Server, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, madeWithin, fmt.Errorf("%s has not started it within %s; run the command again to wait longer", p.traits.Name, madeWithin))
	defer cancel()
	var found []Server
	err := Achieve(ctx, func() (Progress, error) {
		servers, err := p.watch.fresh(ctx)
		if found = p.named(servers, spec); len(found) == 0 {
			return Missing, err
		}
		first := found[0]
		switchedOff := first.Power == Off && !first.Locked && time.Since(first.Created) > bootsWithin
		if (first.Private != "" || spec.Role == BuilderRole) && (first.Power == On && first.Public != "" || switchedOff) {
			return Done, err
		}
		return Underway, err
	}, func() error {
		order, err := p.orderFor(ctx, spec)
		if err != nil {
			return Refusal{err}
		}
		return p.launcher.launch(ctx, order, member{serverName(p.owner, spec), spec.Node, identity})
	})
	if err != nil {
		return Server{}, err
	}
	if len(found) > 1 {
		err = p.destroy(ctx, func(server Server) bool { return server.Name == found[0].Name && server.ID != found[0].ID })
	}
	return found[0], err
}

func (p *provider) orderFor(ctx context.Context, spec stacks.MachineSpec) (order Order, err error) {
	if _, err := p.prepare(ctx); err != nil {
		return order, err
	}
	var parent Snapshot
	if spec.Image != "" {
		parent, err = p.parents.Get(ctx, spec.Image, func() (Snapshot, error) {
			snapshots, err := p.driver.Snapshots(ctx)
			if found := First(snapshots, holds(spec.Image)); found != nil {
				return *found, nil
			}
			return Snapshot{}, cmp.Or(err, fmt.Errorf("image %s is gone; `primetime up` builds it again", spec.Image))
		})
		if err != nil {
			return order, err
		}
	}
	size, err := p.choose(ctx, cmp.Or(spec.Type, defaultSize), parent.DiskGB)
	return Order{Size: size.Name, Snapshot: parent.ID}, err
}

func (m machines) Delete(ctx context.Context, spec stacks.MachineSpec) error {
	name := serverName(m.owner, spec)
	return m.destroy(ctx, func(server Server) bool { return server.Name == name })
}

func byID(servers []Server, id string) *Server {
	return First(servers, func(server Server) bool { return server.ID == id })
}

func (p *provider) Powered(ctx context.Context, machine stacks.Machine) (bool, error) {
	servers, err := p.watch.recent(ctx)
	server := byID(servers, machine.ID)
	return server != nil && server.Power != Off, err
}

func (p *provider) PowerOn(ctx context.Context, machine stacks.Machine) (string, error) {
	if err := p.power(ctx, machine, Start, On); err != nil {
		return "", err
	}
	servers, err := p.watch.recent(ctx)
	if server := byID(servers, machine.ID); server != nil {
		return server.Public, err
	}
	return machine.Public, err
}

func (p *provider) PowerOff(ctx context.Context, machine stacks.Machine) error {
	return p.power(ctx, machine, Cut, Off)
}

func (p *provider) power(ctx context.Context, machine stacks.Machine, action Action, wanted Power) error {
	var server *Server
	return Achieve(ctx, func() (Progress, error) {
		servers, err := p.watch.fresh(ctx)
		switch server = byID(servers, machine.ID); {
		case server == nil:
			return Missing, cmp.Or(err, fmt.Errorf("its server is gone from %s; rebuild it with `primetime node replace %s --discard-data`", p.traits.Name, machine.Name))
		case server.Locked || server.Power == Changing && action != Cut: // a shutdown may hang
			return Underway, nil
		}
		return doneIf(server.Power == wanted), nil
	}, func() error { return p.driver.Act(ctx, *server, action) })
}

// Dial asks the cloud only briefly, and does without its answer: its API may be down on the night, or have no token.
func (p *provider) Dial(ctx context.Context, machine stacks.Machine) (net.Conn, error) {
	ask := func() (server *Server, answered bool) {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		servers, err := p.watch.recent(ctx)
		return byID(servers, machine.ID), err == nil
	}
	address := machine.Public
	if p.traits.AddressesMove && machine.Floating != "" {
		address = machine.Floating
	} else if p.traits.AddressesMove {
		if server, answered := ask(); answered && (server == nil || server.Power == Off) {
			return nil, stacks.ErrPoweredOff
		} else if answered {
			address = cmp.Or(server.Public, address)
		}
	}
	conn, err := (&net.Dialer{Timeout: 4 * time.Second}).DialContext(ctx, "tcp4", net.JoinHostPort(address, "22"))
	if err == nil {
		return conn, nil
	}
	switch server, answered := ask(); {
	case answered && (server == nil || server.Power == Off):
		return nil, stacks.ErrPoweredOff
	case answered && (server.Power == Changing || time.Since(server.Created) < bootsWithin):
		return nil, errors.Join(stacks.ErrBooting, err)
	}
	return nil, err
}
