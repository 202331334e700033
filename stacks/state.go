package stacks

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"

	"github.com/pulumi/pulumi/pkg/v3/backend"
	"github.com/pulumi/pulumi/pkg/v3/resource/stack/snapshot"
	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/tokens"
	"golang.org/x/sync/errgroup"

	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/internal/topology"
)

const checkpointFile = "stack"

// checkpoint is the state before the journal's entries. They count only if they name its epoch, so folding
// twice, or reading while another command folds, is harmless.
type checkpoint struct {
	Epoch      string                `json:"epoch"`
	Deployment *apitype.DeploymentV3 `json:"deployment"`
}

type journalLine struct {
	Epoch string               `json:"epoch"`
	Entry apitype.JournalEntry `json:"entry"`
}

type journal struct {
	store *store.Store
	epoch string
}

func (j *journal) Append(_ context.Context, entry apitype.JournalEntry) error {
	if entry.Kind == apitype.JournalEntryKindBegin && entry.Operation == nil {
		return nil // an unchanged resource leaves nothing to resume
	}
	return j.store.Append(store.JournalLog, journalLine{j.epoch, entry})
}

// Init records that the stack is empty. From then on a missing checkpoint is damage.
func Init(s *store.Store) error {
	return s.Save(checkpointFile, checkpoint{rand.Text(), &apitype.DeploymentV3{}})
}

func (s *Stack) startJournal(state *apitype.DeploymentV3) (*journal, error) {
	epoch := rand.Text()
	if err := s.store.Save(checkpointFile, checkpoint{epoch, state}); err != nil {
		return nil, err
	}
	return &journal{s.store, epoch}, s.store.RemoveLog(store.JournalLog)
}

// read returns the checkpoint with the journal replayed over it.
func (s *Stack) read() (*apitype.DeploymentV3, error) {
	if s.store == nil {
		return &apitype.DeploymentV3{}, nil
	}
	// The journal first: if a fold comes between the two reads, the checkpoint already holds its entries.
	lines, err := store.ReadLog[journalLine](s.store, store.JournalLog)
	if err != nil {
		return nil, err
	}
	var saved checkpoint
	if err := s.store.Require(checkpointFile, &saved); err != nil {
		return nil, err
	}
	if len(lines) == 0 || lines[0].Epoch != saved.Epoch {
		return saved.Deployment, nil
	}
	replayer := backend.NewJournalReplayer(saved.Deployment)
	for _, line := range lines {
		if err := replayer.Add(line.Entry); err != nil {
			return nil, fmt.Errorf("replay the stack's journal: %w", err)
		}
	}
	replayed, err := replayer.GenerateDeployment()
	return replayed.Deployment, err
}

func (s *Stack) fold() error {
	state, err := s.read()
	if err != nil {
		return err
	}
	if err := snapshot.VerifyIntegrity(state); err != nil {
		return err
	}
	if err := s.store.Save(checkpointFile, checkpoint{rand.Text(), state}); err != nil {
		return err
	}
	return s.store.RemoveLog(store.JournalLog)
}

// settle resolves the operations that a killed command left open. Pulumi alone would forget a resource whose
// create it never saw end. Updates and deletes simply run again.
func (s *Stack) settle(ctx context.Context) (*apitype.DeploymentV3, error) {
	state, err := s.read()
	if err != nil {
		return nil, err
	}
	var adoptions errgroup.Group
	var mu sync.Mutex
	for _, pending := range state.PendingOperations {
		half := pending.Resource
		handler, ours := s.handlers[half.Type]
		if !ours || pending.Type != apitype.OperationTypeCreating {
			continue
		}
		adoptions.Go(func() error {
			spec, _ := half.Inputs[specKey].(string)
			if condition, err := handler.inspect(ctx, spec); err != nil || condition == Absent {
				return err
			}
			made, err := handler.ensure(ctx, spec)
			if err != nil {
				return fmt.Errorf("finish creating %s: %w", half.URN.Name(), err)
			}
			half.ID, half.Outputs = resource.ID(half.URN.Name()), map[string]any{specKey: spec, stateKey: made}
			mu.Lock()
			defer mu.Unlock()
			state.Resources = append(state.Resources, half)
			return nil
		})
	}
	state.PendingOperations = nil
	return state, adoptions.Wait()
}

// Inventory is what the stack has made.
type Inventory struct {
	Network  Network
	Machines []Machine // in role order
	Entry    Entry
}

// Inventory reads the recorded resources. It takes no lock and starts no engine.
func (s *Stack) Inventory() (inventory Inventory, err error) {
	state, err := s.read()
	if err != nil {
		return inventory, err
	}
	for _, made := range state.Resources {
		text, _ := made.Outputs[stateKey].(string)
		if err := inventory.add(made.Type, text); err != nil {
			return inventory, fmt.Errorf("read the state of %s: %w", made.URN.Name(), err)
		}
	}
	return inventory, nil
}

// add leaves earlier copies of the inventory as they are.
func (i *Inventory) add(kind tokens.Type, state string) (err error) {
	switch kind {
	case networkType:
		i.Network, err = decode[Network](state)
	case entryType:
		i.Entry, err = decode[Entry](state)
	case machineType:
		var machine Machine
		machine, err = decode[Machine](state)
		at, _ := slices.BinarySearchFunc(i.Machines, machine, func(a, b Machine) int { return topology.Compare(a.Node, b.Node) })
		i.Machines = slices.Insert(slices.Clip(i.Machines), at, machine)
	}
	return err
}

// Group returns the machines of a group.
func (i Inventory) Group(group topology.Group) []Machine {
	return slices.DeleteFunc(slices.Clone(i.Machines), func(m Machine) bool { return m.Group != group })
}

// Role returns the machines that have a role.
func (i Inventory) Role(role topology.Role) []Machine {
	return slices.DeleteFunc(slices.Clone(i.Machines), func(m Machine) bool { return m.Role != role })
}

// Count returns how many machines a group has.
func (i Inventory) Count(group topology.Group) int {
	return len(slices.DeleteFunc(slices.Clone(i.Machines), func(m Machine) bool { return m.Group != group }))
}

// Find returns the machine with a name.
func (i Inventory) Find(name string) (Machine, bool) {
	if at := slices.IndexFunc(i.Machines, func(m Machine) bool { return m.Name == name }); at >= 0 {
		return i.Machines[at], true
	}
	return Machine{}, false
}
