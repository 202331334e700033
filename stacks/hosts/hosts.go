// Package hosts puts nodes on Debian machines that someone else made. A claim on each says whose node it is, and
// keeps what is needed to give the machine back as it was.
package hosts

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/shell"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks"
	"github.com/primetime-cli/primetime/templates"
)

const nodeDoor = nodeapi.ClaimDir + "/door"

type provider struct {
	settings config.Provider
	owner    stacks.Owner
	identify stacks.Identify
	jumping  chan struct{}

	mu   sync.Mutex
	pool []*host // nil until it has been looked at
}

// claim is a stored format.
type claim struct {
	Format      int           `json:"format"`
	Fleet       string        `json:"fleet"`
	Name        string        `json:"name"`
	Environment string        `json:"environment"`
	Node        topology.Node `json:"node"`
	Incarnation int           `json:"incarnation"`
}

func (c claim) word() string {
	text, _ := json.Marshal(c)
	return shell.Join(string(text))
}

type host struct {
	config.Host
	claim claim // zero if it is free
	err   error // why it did not answer
}

// Platform takes settings whose SSHConfig can be opened from here.
func Platform(settings config.Provider) stacks.Platform {
	return func(owner stacks.Owner, identify stacks.Identify) stacks.Provider {
		return &provider{settings: settings, owner: owner, identify: identify, jumping: make(chan struct{}, jumpers)}
	}
}

func (p *provider) claimFor(spec stacks.MachineSpec) claim {
	return claim{1, p.owner.ID, p.owner.Name, p.owner.Environment, spec.Node, spec.Incarnation}
}

// withPool looks at every host once, and gives work the result to itself.
func (p *provider) withPool(ctx context.Context, work func(pool []*host)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pool == nil {
		p.pool, _ = wait.Map(p.settings.Hosts, func(listed config.Host) (*host, error) {
			h := &host{Host: listed}
			var text []byte
			if text, h.err = p.run(ctx, listed, []byte("[ ! -e "+nodeapi.ClaimDir+" ] || cat "+nodeapi.ClaimDir+"/claim.json")); len(text) > 0 {
				h.err = json.Unmarshal(text, &h.claim)
			}
			return h, nil
		})
	}
	work(p.pool)
}

func (p *provider) find(ctx context.Context, matches func(host) bool) (found []host) {
	p.withPool(ctx, func(pool []*host) {
		for _, h := range pool {
			if matches(*h) {
				found = append(found, *h)
			}
		}
	})
	return found
}

func (p *provider) ours(h host) bool { return h.claim.Fleet == p.owner.ID }

func (h host) freeFor(node topology.Node) bool {
	return h.err == nil && h.claim == claim{} && h.Role == node.Label()
}

// silence says why some hosts cannot be counted on.
func (p *provider) silence(ctx context.Context, role string) (err error) {
	for _, h := range p.find(ctx, func(h host) bool { return h.err != nil && (role == "" || h.Role == role) }) {
		err = errors.Join(err, h.err)
	}
	return err
}

func (p *provider) Admit(ctx context.Context, present []stacks.Machine, adding []stacks.MachineSpec) error {
	for _, machine := range present {
		if _, err := p.listed(machine); err != nil {
			return fault.Refused("%w", err)
		}
	}
	wanted := map[topology.Group]int{}
	for _, spec := range adding {
		if len(p.find(ctx, func(h host) bool { return h.claim == p.claimFor(spec) })) > 0 {
			continue
		}
		wanted[spec.Group]++
		if free := p.find(ctx, func(h host) bool { return h.freeFor(spec.Node) }); len(free) < wanted[spec.Group] {
			if p.silence(ctx, spec.Label()) != nil {
				return fmt.Errorf("these hosts cannot be reached:\n%w", p.silence(ctx, ""))
			}
			return fault.Refused("no host is free for %s; add one with role: %s to provider.hosts, and run `primetime up`", spec.Name, spec.Label())
		}
	}
	return nil
}

// listed finds a machine's host by its private address, which is the one thing about it that cannot change.
func (p *provider) listed(machine stacks.Machine) (config.Host, error) {
	at := slices.IndexFunc(p.settings.Hosts, func(h config.Host) bool { return h.Private == machine.Address })
	if at < 0 {
		return config.Host{}, fmt.Errorf("%s runs on the host with the private address %s, which provider.hosts no longer lists; put it back until that node is gone", machine.Name, machine.Address)
	}
	return p.settings.Hosts[at], nil
}

func (*provider) Price(context.Context, stacks.MachineSpec) (stacks.Price, error) {
	return stacks.Price{}, nil
}

func (p *provider) Discover(ctx context.Context) (specs []stacks.MachineSpec, err error) {
	for _, h := range p.find(ctx, p.ours) {
		specs = append(specs, stacks.MachineSpec{Node: h.claim.Node, Incarnation: h.claim.Incarnation})
	}
	return specs, p.silence(ctx, "")
}

func (p *provider) Namesakes(ctx context.Context) (ids []string, _ error) {
	for _, h := range p.find(ctx, func(h host) bool {
		return !p.ours(h) && h.claim.Name == p.owner.Name && h.claim.Environment == p.owner.Environment
	}) {
		ids = append(ids, h.claim.Fleet)
	}
	return slices.Compact(slices.Sorted(slices.Values(ids))), nil
}

func (*provider) AtOnce() int { return stacks.Unlimited }

func sshd(door string) string {
	return "mkdir -p /run/sshd && exec /usr/sbin/sshd -i -f " + door + "/sshd_config"
}

func (p *provider) Dial(ctx context.Context, machine stacks.Machine) (net.Conn, error) {
	listed, err := p.listed(machine)
	if err != nil {
		return nil, err
	}
	return p.dial(ctx, listed, sshd(nodeDoor))
}

// Powered takes a host to be on, since nothing here can tell or change that.
func (*provider) Powered(context.Context, stacks.Machine) (bool, error) { return true, nil }

func (*provider) PowerOn(_ context.Context, machine stacks.Machine) (string, error) {
	return machine.Public, nil
}

func (*provider) PowerOff(context.Context, stacks.Machine) error {
	return fault.Usage("Primetime has no hold on a host's power; switch it off where it is managed")
}

func (p *provider) Sweep(ctx context.Context) error {
	p.withPool(ctx, func([]*host) { p.pool = nil }) // look afresh
	if err := wait.Each(p.find(ctx, p.ours), func(h host) error { return p.leave(ctx, h) }); err != nil {
		return err
	}
	if err := p.silence(ctx, ""); err != nil {
		return fmt.Errorf("some hosts do not answer, and were %w (--discard-data leaves them so):\n%w", stacks.ErrUnswept, err)
	}
	return nil
}

func (p *provider) leave(ctx context.Context, left host) error {
	if _, err := p.run(ctx, left.Host, templates.Render(templates.Leave{Dir: nodeapi.ClaimDir, Claim: left.claim.word()})); err != nil {
		return err
	}
	p.withPool(ctx, func(pool []*host) {
		for _, h := range pool {
			if h.claim == left.claim {
				h.claim = claim{}
			}
		}
	})
	return nil
}
