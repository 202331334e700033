package fleet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/remote"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/roles"
	"github.com/primetime-cli/primetime/stacks"
)

const (
	// glance is how long an incident command waits for a node; look, a command that will act on the answer.
	glance = 8 * time.Second
	look   = 20 * time.Second

	pollEvery = 250 * time.Millisecond
)

// sighting is one look at a node.
type sighting struct {
	nodeapi.Facts
	group topology.Group
	err   error // why it did not answer
}

// survey holds a sighting for each machine that was looked at.
type survey map[string]sighting

func (s survey) answers(name string) bool {
	seen, exists := s[name]
	return exists && seen.err == nil
}

func (s survey) silent(name string) bool { return s[name].err != nil }

// survey looks at machines in one round.
func (f *Fleet) survey(ctx context.Context, patience time.Duration, machines []stacks.Machine) survey {
	booting, stop := context.WithTimeout(ctx, f.timeouts().Step.D())
	defer stop()
	sightings, _ := f.round(ctx, patience, machines, func(ctx context.Context, machine stacks.Machine) (sighting, error) {
		facts, err := f.observe(ctx, machine.Name)
		if patience > glance && errors.Is(err, stacks.ErrBooting) { // a killed command may have left it so
			facts, err = f.reach(booting, machine.Name)
		} else if patience > glance && errors.Is(err, syscall.ECONNREFUSED) {
			facts, err = f.reach(ctx, machine.Name)
		}
		return sighting{facts, machine.Group, err}, nil
	})
	return surveyOf(machines, sightings)
}

func surveyOf(machines []stacks.Machine, sightings []sighting) survey {
	seen := survey{}
	for i, machine := range machines {
		// A writer that wakes from a freeze can commit nothing, but takes a moment to learn that it was given up.
		if own := sightings[i].Database; own.Writer && slices.ContainsFunc(sightings, func(other sighting) bool { return other.group == machine.Group && other.Database.Term > own.Term }) {
			sightings[i].Database = nodeapi.DatabaseFacts{}
		}
		seen[machine.Name] = sightings[i]
	}
	return seen
}

func (f *Fleet) surveyAll(ctx context.Context) survey {
	return f.survey(ctx, min(look, f.timeouts().Step.D()), f.Inventory().Machines)
}

func (f *Fleet) observe(ctx context.Context, name string) (nodeapi.Facts, error) {
	facts, err := f.Host(name).Call(ctx, nodeapi.Observe, nodeapi.None{})
	if err != nil {
		return facts, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	machine, _ := f.inventory.Find(name)
	if machine.Size != (topology.Size{}) { // a container sees its host's whole size
		facts.CPUs, facts.MemoryMB = min(facts.CPUs, machine.Size.CPUs), min(facts.MemoryMB, machine.Size.MemoryMB)
	}
	f.resources[machine.MachineSpec] = facts.Resources
	return facts, nil
}

type sharedLook struct {
	sync.Mutex
	began time.Time
	facts nodeapi.Facts
}

// observeTogether lets the steps that poll one node share a look, which began after each of them asked. A balancer is
// then polled no harder for 200 new nodes than for one.
func (f *Fleet) observeTogether(ctx context.Context, name string) (nodeapi.Facts, error) {
	asked := time.Now()
	stored, _ := f.polled.LoadOrStore(name, &sharedLook{})
	last := stored.(*sharedLook)
	last.Lock()
	defer last.Unlock()
	if began := time.Now(); !last.began.After(asked) {
		facts, err := f.observe(ctx, name)
		if err != nil {
			return facts, err
		}
		last.began, last.facts = began, facts
	}
	return last.facts, nil
}

// reach waits for a node that is booting.
func (f *Fleet) reach(ctx context.Context, name string) (facts nodeapi.Facts, err error) {
	err = wait.Until(ctx, pollEvery, func() error {
		_, err := f.Host(name).Client(ctx)
		if errors.Is(err, stacks.ErrPoweredOff) || errors.Is(err, remote.ErrHostKey) {
			return wait.GiveUp(err)
		} else if err != nil {
			return err
		}
		facts, err = f.observe(ctx, name)
		return err
	})
	return facts, err
}

func (p *planner) fleet() roles.Fleet {
	s, inventory, state, exact := p.settings, p.Inventory(), p.state(), p.goal
	exact.spares = nil
	fleet := roles.Fleet{
		Config: s.Config, BackupPrefix: p.backupPrefix(), Secrets: s.Secrets, AppSecrets: s.appSecrets(), EmergencyPage: s.EmergencyPage, MailCA: s.MailCA, Edge: s.Edge, CDN: s.CDN,
		Seed: state.Seed, Outside: inventory.Entry.Hosts, Public: inventory.Entry.Public, Counts: exact.counts(), Drained: state.Drained,
		Routed: inventory.Entry.Routed, Trusted: inventory.Network.Trusted, Metadata: inventory.Network.Metadata, Standby: state.Standby,
	}
	for _, machine := range inventory.Machines {
		fleet.Machines = append(fleet.Machines, roles.Machine{Node: machine.Node, Address: machine.Address, MemoryMB: machine.Size.MemoryMB})
	}
	return fleet
}

// describe returns what roles needs to know of a node that has been observed.
func (p *planner) describe(name string) roles.Node {
	fleet := p.fleet()
	p.mu.Lock()
	defer p.mu.Unlock()
	machine, _ := p.inventory.Find(name)
	return roles.Node{Fleet: fleet, Node: machine.Node, Resources: p.resources[machine.MachineSpec], Address: machine.Address}
}

func (s survey) hasPrimary(cluster topology.Group) bool {
	for _, seen := range s {
		if seen.group == cluster && seen.Database.Primary {
			return true
		}
	}
	return false
}

// synced returns a cluster's first synced node, of the preferred kind if there is one. It is "" if none is synced.
func (s survey) synced(cluster topology.Group, preferWriter bool) (name string) {
	for _, candidate := range slices.Sorted(maps.Keys(s)) {
		if seen := s[candidate]; seen.group == cluster && seen.Database.Synced {
			if seen.Database.Writer == preferWriter {
				return candidate
			}
			name = cmp.Or(name, candidate)
		}
	}
	return name
}

// database returns the view of a cluster's writer, or failing that of any synced node.
func (s survey) database(cluster topology.Group) (string, nodeapi.DatabaseFacts) {
	name := s.synced(cluster, true)
	return name, s[name].Database
}

// bystander returns a node for heavy reading.
func (s survey) bystander(cluster topology.Group) string { return s.synced(cluster, false) }

var errNoWriter = errors.New("the database has no writer; `primetime status` shows why")

// writer waits for the node that takes writes. It takes the first that says so, and so waits for no dead one.
func (f *Fleet) writer(ctx context.Context, cluster topology.Group) (name string, facts nodeapi.DatabaseFacts, err error) {
	ctx, cancel := context.WithTimeout(ctx, look)
	defer cancel()
	machines := f.Inventory().Group(cluster)
	type claim struct {
		name  string
		facts nodeapi.DatabaseFacts
	}
	claims := make(chan claim, len(machines))
	go func() {
		defer close(claims)
		_ = wait.Each(machines, func(machine stacks.Machine) error {
			return wait.Until(ctx, pollEvery, func() error {
				seen, err := f.observe(ctx, machine.Name)
				if errors.Is(err, stacks.ErrPoweredOff) {
					return nil
				} else if !seen.Database.Writer {
					return errNoWriter
				}
				claims <- claim{machine.Name, seen.Database}
				return nil
			})
		})
	}()
	first, found := <-claims
	if !found {
		return "", facts, errNoWriter
	}
	return first.name, first.facts, nil
}
