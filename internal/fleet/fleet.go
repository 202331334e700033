// Package fleet holds the operations that order work across nodes. Each one observes the nodes, makes a plan
// and runs it, whichever provider the machines come from.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/credentials"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/nodebin"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/remote"
	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/wait"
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
	Platform func(config.Provider) (stacks.Platform, error)
	Reporter Reporter
	// Command, if set, takes the fleet's lock under that name. Looking and incident commands leave it empty.
	Command string
	// LeaveLost keeps a command that has the lock from rebuilding a state that is gone.
	LeaveLost bool
}

// Fleet is an open fleet.
type Fleet struct {
	access     Access
	store      *store.Store // nil while a new fleet is only being planned
	unlock     func()       // nil without the lock
	platform   stacks.Platform
	provider   stacks.Provider
	stack      *stacks.Stack
	program    nodebin.Program
	acting     time.Time // when this command entered the audit log
	unattended bool      // the schedule is acting, not a person

	engine  sync.Mutex        // the stack takes one change at a time
	arrived func(name string) // hears of that change's resources

	polled sync.Map // a node's name to its *sharedLook

	mu        sync.Mutex
	record    record
	inventory stacks.Inventory
	hosts     map[stacks.MachineSpec]*remote.Host
	resources map[stacks.MachineSpec]nodeapi.Resources
}

// Open opens a fleet that exists. Its error wraps store.ErrNoFleet if there is none.
func Open(ctx context.Context, access Access) (*Fleet, error) {
	if access.Command != "" {
		if _, err := store.Open(access.Location); errors.Is(err, store.ErrNoFleet) { // before the lock leaves a folder behind
			return nil, err
		}
	}
	return open(ctx, access, nil)
}

// OpenOrCreate opens the project's fleet, or starts a new one. Without the lock it writes nothing, and can only plan.
func OpenOrCreate(ctx context.Context, access Access, project *config.Project) (*Fleet, error) {
	if _, err := access.Platform(project.Provider); err != nil { // before anything is written
		return nil, err
	}
	return open(ctx, access, project)
}

func open(ctx context.Context, access Access, project *config.Project) (_ *Fleet, err error) {
	f := &Fleet{access: access, hosts: map[stacks.MachineSpec]*remote.Host{}, resources: map[stacks.MachineSpec]nodeapi.Resources{}}
	defer func() {
		if err != nil {
			f.Close()
		}
	}()
	if access.Command != "" {
		if f.unlock, err = store.Lock(access.Location, store.NewHolder(access.Command)); err != nil {
			return nil, err
		}
	}
	f.store, err = store.Open(access.Location)
	lost, isLost := errors.AsType[*store.LostError](err)
	switch {
	case errors.Is(err, store.ErrNoFleet) && project != nil:
		f.record, err = record{
			Seed: credentials.NewSeed(), Settings: settings{Config: project.Config}, Web: project.Web.Nodes, Incarnations: map[string]int{},
			Standby: project.Provider.Kind != config.Local,
		}, nil
		f.record.noteLate(nil)
	case isLost && f.unlock != nil && !access.LeaveLost && lost.Spare().Require(recordFile, &f.record) == nil:
		f.store, err = lost.Store, nil
	case err == nil:
		if err = f.store.Require(recordFile, &f.record); err == nil && f.unlock != nil {
			err = cmp.Or(f.store.Claim(), f.store.Spare().Save(recordFile, f.record)) // a colleague may have changed it
		}
	}
	if err != nil {
		return nil, err
	}
	password := f.record.Seed.Password
	access.Reporter.Hide(append(f.record.Settings.secretValues(), password(nodeapi.AppAccount), password(nodeapi.ReaderAccount), password(nodeapi.RedisAccount))...)
	if err := f.choosePlatform(project); err != nil {
		return nil, err
	}
	if err := f.attach(); err != nil {
		return nil, err
	}
	if isLost {
		return f, f.rebuild(ctx)
	}
	return f, f.reload()
}

// choosePlatform takes the project's settings, which may list more hosts, unless they would mean another place.
func (f *Fleet) choosePlatform(project *config.Project) (err error) {
	settings := f.record.Settings.Config.Provider
	if project != nil {
		if now := project.Provider; now.Kind != settings.Kind || now.Region != settings.Region {
			return fault.Refused("%s runs on %s, and a fleet cannot move; set provider back, run `primetime down` first, or start another beside it with -e NAME",
				f.Name(), strings.TrimSpace(string(settings.Kind)+" "+settings.Region))
		}
		settings = project.Provider
	}
	f.platform, err = f.access.Platform(settings)
	return err
}

func (a Access) owner(id string) stacks.Owner {
	return stacks.Owner{ID: id, Name: a.Location.Name, Environment: a.Location.Environment}
}

// attach connects to the provider under the store's id.
func (f *Fleet) attach() (err error) {
	id, seed := stacks.Unborn, f.record.Seed
	if f.store != nil {
		id = f.store.ID
	}
	f.provider = f.platform(f.access.owner(id), func(spec stacks.MachineSpec) stacks.Identity {
		return stacks.Identity{HostKey: seed.HostKey(spec.Name, spec.Incarnation).Private(), AuthorizedKey: seed.OperatorKey().Public()}
	})
	f.stack = stacks.New(f.store, f.provider, func(name string, enter func(*stacks.Inventory)) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if enter(&f.inventory); f.arrived != nil {
			f.arrived(name)
		}
	})
	f.program, err = nodebin.For(f.provider.Images().Architecture())
	return err
}

// establish gives a planned fleet its store.
func (f *Fleet) establish(ctx context.Context) (err error) {
	if f.store != nil {
		return nil
	}
	if err := refuseNamesakes(ctx, f.provider, f.Name()); err != nil {
		return err
	}
	f.store, err = store.Create(f.access.Location, string(f.record.Settings.Config.Provider.Kind), func(s *store.Store) error {
		return errors.Join(saveRecord(s, f.record), stacks.Init(s))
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
	if f.unlock != nil {
		f.unlock()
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
			Dial:    func(ctx context.Context) (net.Conn, error) { return f.dial(ctx, machine) },
			HostKey: f.record.Seed.HostKey(machine.Name, machine.Incarnation).Signer().PublicKey(),
			Login:   f.record.Seed.OperatorKey().Signer(),
			Program: f.program,
		}
	}
	return f.hosts[machine.MachineSpec]
}

func (f *Fleet) dial(ctx context.Context, machine stacks.Machine) (net.Conn, error) {
	machine.Floating, machine.Public = f.Inventory().Entry.Public[machine.Name], cmp.Or(f.state().Moved[machine.ID], machine.Public)
	return f.provider.Dial(ctx, machine)
}

func (f *Fleet) run(ctx context.Context, p *plan.Plan) error { return p.Run(ctx, f.access.Reporter) }

// newTurns is for the steps of a plan that keep a node's processor busy, which may be the other nodes' too.
func (f *Fleet) newTurns() *semaphore.Weighted {
	return semaphore.NewWeighted(int64(f.provider.AtOnce()))
}

// round asks something of each machine. Where they take turns, each has its patience from the start of its own.
func (f *Fleet) round[R any](ctx context.Context, patience time.Duration, machines []stacks.Machine, ask func(context.Context, stacks.Machine) (R, error)) ([]R, error) {
	return wait.MapAtMost(f.provider.AtOnce(), machines, func(machine stacks.Machine) (R, error) {
		ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("no answer within "+patience.String()))
		defer cancel()
		return ask(ctx, machine)
	})
}

func (f *Fleet) warn(format string, args ...any) {
	f.access.Reporter.Warn(fmt.Sprintf(format, args...))
}
