package stacks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/internal/topology"
)

// cloud is a provider that only remembers which machines exist.
type cloud struct {
	Provider
	mu       sync.Mutex
	machines map[string]bool
	onCreate func(name string) error
}

type nothing[Spec, State any] struct{}

func (nothing[Spec, State]) Ensure(context.Context, Spec) (state State, err error) { return state, nil }
func (nothing[Spec, State]) Inspect(context.Context, Spec) (Condition, error)      { return Intact, nil }
func (nothing[Spec, State]) Delete(context.Context, Spec) error                    { return nil }

func (*cloud) Network() Resource[NetworkSpec, Network]    { return nothing[NetworkSpec, Network]{} }
func (*cloud) Entry() Resource[EntrySpec, Entry]          { return nothing[EntrySpec, Entry]{} }
func (c *cloud) Machines() Resource[MachineSpec, Machine] { return c }

func (c *cloud) Ensure(_ context.Context, spec MachineSpec) (Machine, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.onCreate(spec.Name); err != nil {
		return Machine{}, err
	}
	c.machines[spec.Name] = true
	return Machine{MachineSpec: spec}, nil
}

func (c *cloud) Inspect(_ context.Context, spec MachineSpec) (Condition, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return map[bool]Condition{true: Intact, false: Absent}[c.machines[spec.Name]], nil
}

func (c *cloud) Delete(_ context.Context, spec MachineSpec) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.machines, spec.Name)
	return nil
}

func layoutOf(image string, count int) (layout Layout) {
	for _, node := range (topology.Counts{{Role: topology.Web}: count}).Nodes("x") {
		layout.Machines = append(layout.Machines, MachineSpec{Node: node, Image: image})
	}
	return layout
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newStack(t *testing.T) (*Stack, *cloud, string) {
	project := t.TempDir()
	location := store.Location{Config: filepath.Join(project, "primetime.yaml"), Name: "x", Environment: "test", Home: t.TempDir()}
	lock, err := store.Lock(location, store.NewHolder("test"))
	must(t, err)
	t.Cleanup(lock)
	s, err := store.Create(location, "test", Init)
	must(t, err)
	c := &cloud{machines: map[string]bool{}, onCreate: func(string) error { return nil }}
	return New(s, c, nil), c, filepath.Join(project, store.Folder)
}

func TestANewImageReplacesNoMachine(t *testing.T) {
	stack, _, _ := newStack(t)
	must(t, stack.Apply(t.Context(), layoutOf("old", 2)))
	changes, err := stack.Preview(t.Context(), layoutOf("new", 3))
	must(t, errors.Join(err, stack.Apply(t.Context(), layoutOf("new", 3))))
	inventory, err := stack.Inventory()
	must(t, err)
	if got := fmt.Sprint(changes, inventory.Machines[1].Image, inventory.Machines[2].Image); got != "[{create x-web-3}]oldnew" {
		t.Errorf("got %s", got)
	}
}

func TestAFailedCreateKeepsItsOwnErrorAndTheRest(t *testing.T) {
	stack, c, _ := newStack(t)
	c.onCreate = func(name string) error {
		if name == "x-web-2" {
			panic("sold out")
		}
		return nil
	}
	if err := stack.Apply(t.Context(), layoutOf("a", 3)); err == nil || !strings.Contains(err.Error(), "x-web-2: provider panicked: sold out") {
		t.Fatalf("got %v", err)
	}
	if inventory, _ := stack.Inventory(); len(inventory.Machines) != len(c.machines) {
		t.Errorf("%d machines are recorded and %d exist", len(inventory.Machines), len(c.machines))
	}
}

// TestHalfMadeMachinesAreAdopted puts the store back as it was in the middle of a create, as kill -9 leaves it.
func TestHalfMadeMachinesAreAdopted(t *testing.T) {
	stack, c, dir := newStack(t)
	crashed := filepath.Join(t.TempDir(), "state")
	c.onCreate = func(string) error { return os.CopyFS(crashed, os.DirFS(dir)) }
	must(t, stack.Apply(t.Context(), layoutOf("a", 1)))
	must(t, errors.Join(os.RemoveAll(dir), os.Rename(crashed, dir)))
	c.onCreate = func(string) error { return nil }
	if inventory, err := stack.Inventory(); err != nil || len(inventory.Machines) > 0 {
		t.Fatalf("the crash was not staged: %v, %v", inventory, err)
	}
	must(t, stack.Destroy(t.Context()))
	if len(c.machines) > 0 {
		t.Errorf("%v outlived the stack", slices.Collect(maps.Keys(c.machines)))
	}
}
