// Package fleet holds the operations that order work across nodes. Each one observes the nodes, makes a plan
// and runs it; none knows which provider the machines come from.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/credentials"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/nodebin"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/remote"
	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/stacks"
)

// Reporter shows progress, with secrets kept out of it.
type Reporter interface {
	plan.Reporter
	Println(text string)
	Hide(secrets ...string)
	Redact(text string) string
}

// Access says which fleet to open, and for what.
type Access struct {
	Location store.Location
	Platform func(config.ProviderKind) (stacks.Platform, error)
	Reporter Reporter
	// Command, if set, takes the fleet's lock under that name. Looking and incident commands leave it empty.
	Command string
}

// Fleet is an open fleet.
type Fleet struct {
	access   Access
	store    *store.Store // nil while a new fleet is only being planned
	lock     io.Closer
	platform stacks.Platform
	provider stacks.Provider
	stack    *stacks.Stack
	program  nodebin.Program

	engine sync.Mutex // the stack takes one change at a time

	mu        sync.Mutex
	record    record
	inventory stacks.Inventory
	hosts     map[stacks.MachineSpec]*remote.Host
	resources map[stacks.MachineSpec]nodeapi.Resources
}

// Open opens a fleet that exists. Its error wraps store.ErrNoFleet if there is none.
func Open(access Access) (*Fleet, error) {
	if _, err := store.Open(access.Location); errors.Is(err, store.ErrNoFleet) { // before the lock leaves a folder behind
		return nil, err
	}
	return open(access, nil)
}

// OpenOrCreate opens the project's fleet, or starts a new one. Without the lock it writes nothing, and can only plan.
func OpenOrCreate(access Access, project *config.Project) (*Fleet, error) {
	if _, err := access.Platform(project.Provider.Kind); err != nil { // before anything is written
		return nil, err
	}
	return open(access, project)
}

func open(access Access, project *config.Project) (_ *Fleet, err error) {
	f := &Fleet{access: access, hosts: map[stacks.MachineSpec]*remote.Host{}, resources: map[stacks.MachineSpec]nodeapi.Resources{}}
	defer func() {
		if err != nil {
			f.Close()
		}
	}()
	if access.Command != "" {
		if f.lock, err = store.Lock(access.Location, store.NewHolder(access.Command)); err != nil {
			return nil, err
		}
	}
	switch f.store, err = store.Open(access.Location); {
	case errors.Is(err, store.ErrNoFleet) && project != nil:
		f.record = record{Seed: credentials.NewSeed(), Settings: settings{Config: project.Config}, Web: project.Web.Nodes, Incarnations: map[string]int{}}
	case err != nil:
		return nil, err
	default:
		if err := f.store.Require(recordFile, &f.record); err != nil {
			return nil, err
		}
		if f.lock != nil {
			if err := f.store.Claim(); err != nil {
				return nil, err
			}
		}
	}
	password := f.record.Seed.Password
	access.Reporter.Hide(append(f.record.Settings.secretValues(), password(nodeapi.AppAccount), password(nodeapi.ReaderAccount), password(nodeapi.RedisAccount))...)
	if f.platform, err = access.Platform(f.record.Settings.Config.Provider.Kind); err != nil {
		return nil, err
	}
	if f.program, err = nodebin.For(f.platform.Architecture()); err != nil {
		return nil, err
	}
	return f, f.attach()
}

// attach connects to the provider under the store's id.
func (f *Fleet) attach() error {
	id, seed := "new", f.record.Seed
	if f.store != nil {
		id = f.store.ID
	}
	f.provider = f.platform.Fleet(id, func(spec stacks.MachineSpec) stacks.Identity {
		return stacks.Identity{HostKey: seed.HostKey(spec.Name, spec.Incarnation).Private(), AuthorizedKey: seed.OperatorKey().Public()}
	})
	f.stack = stacks.New(f.store, f.provider)
	return f.reload()
}

// establish gives a planned fleet its store.
func (f *Fleet) establish() (err error) {
	if f.store != nil {
		return nil
	}
	f.store, err = store.Create(f.access.Location, string(f.record.Settings.Config.Provider.Kind), func(s *store.Store) error {
		return errors.Join(s.Save(recordFile, f.record), stacks.Init(s))
	})
	if err != nil {
		return err
	}
	return f.attach()
}

func (f *Fleet) reload() error {
	inventory, err := f.stack.Inventory()
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.inventory = inventory
	return nil
}

// Close ends the connections and frees the lock.
func (f *Fleet) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, host := range f.hosts {
		host.Close()
	}
	if f.lock != nil {
		f.lock.Close()
	}
}

// mainWeb is the group that `scale` sets.
var mainWeb = topology.Group{Role: topology.Web}

// Name is the fleet's name.
func (f *Fleet) Name() string { return f.access.Location.Name }

// Inventory is the fleet's machines and address.
func (f *Fleet) Inventory() stacks.Inventory {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.inventory
}

func (f *Fleet) timeouts() config.Timeouts { return f.state().Settings.Config.Timeouts }

// Select returns the machines that a node's name, a role or "all" stands for. The fleet's name may be left off.
func (f *Fleet) Select(target string) (machines []stacks.Machine, err error) {
	var names []string
	for _, machine := range f.Inventory().Machines {
		names = append(names, machine.Name)
		if target == "all" || target == machine.Label() || target == machine.Name || f.Name()+"-"+target == machine.Name {
			machines = append(machines, machine)
		}
	}
	if len(machines) == 0 {
		return nil, fault.Usage("no node or role is named %q; the nodes are: %s", target, strings.Join(names, ", "))
	}
	return machines, nil
}

// Node returns the one machine with a name.
func (f *Fleet) Node(name string) (stacks.Machine, error) {
	machines, err := f.Select(name)
	if err != nil {
		return stacks.Machine{}, err
	}
	if !strings.HasSuffix(machines[0].Name, name) {
		return stacks.Machine{}, fault.Usage("%q is not one node; name one, such as %s", name, machines[0].Name)
	}
	return machines[0], nil
}

// Host returns the connection to a node of the inventory.
func (f *Fleet) Host(name string) *remote.Host {
	f.mu.Lock()
	defer f.mu.Unlock()
	machine, _ := f.inventory.Find(name)
	if f.hosts[machine.MachineSpec] == nil {
		f.hosts[machine.MachineSpec] = &remote.Host{
			Dial:    func(ctx context.Context) (net.Conn, error) { return f.provider.Dial(ctx, machine) },
			HostKey: f.record.Seed.HostKey(machine.Name, machine.Incarnation).Signer().PublicKey(),
			Login:   f.record.Seed.OperatorKey().Signer(),
			Program: f.program,
		}
	}
	return f.hosts[machine.MachineSpec]
}

func (f *Fleet) run(ctx context.Context, p *plan.Plan) error { return p.Run(ctx, f.access.Reporter) }

func (f *Fleet) warn(format string, args ...any) {
	f.access.Reporter.Warn(fmt.Sprintf(format, args...))
}
