package fleet

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/room"
	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/stacks"
)

// unasked is the provider of a stack that is only read.
type unasked struct{ stacks.Provider }

func (unasked) Network() stacks.Resource[stacks.NetworkSpec, stacks.Network]  { return nil }
func (unasked) Machines() stacks.Resource[stacks.MachineSpec, stacks.Machine] { return nil }
func (unasked) Entry() stacks.Resource[stacks.EntrySpec, stacks.Entry]        { return nil }

// dropped lists the places in stored, a JSON value, that kept lacks or has otherwise.
func dropped(place string, stored, kept any) (places []string) {
	switch stored := stored.(type) {
	case map[string]any:
		kept, _ := kept.(map[string]any)
		for key, value := range stored {
			places = append(places, dropped(place+"."+key, value, kept[key])...)
		}
	case []any:
		kept, _ := kept.([]any)
		if len(kept) != len(stored) {
			return []string{place}
		}
		for i := range stored {
			places = append(places, dropped(fmt.Sprint(place, ".", i), stored[i], kept[i])...)
		}
	default:
		if !reflect.DeepEqual(stored, kept) {
			return []string{place}
		}
	}
	return places
}

// The store is that of a fleet that no longer exists, as a release wrote it. It is never written again.
func TestAStoreOfFormat1OpensWhole(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	must(os.CopyFS(filepath.Join(dir, store.Folder, "kept.production"), os.DirFS("testdata/format-1/store")))
	key, err := os.ReadFile("testdata/format-1/key")
	must(err)
	t.Setenv(store.KeyVariable, string(key))
	s, err := store.Open(store.Location{Config: dir + "/primetime.yaml", Name: "kept", Environment: "production", Home: t.TempDir()})
	must(err)

	var r record
	for file, typed := range map[string]any{recordFile: &r, roomFile: new(room.Orders), emergencyFile: new(bool)} {
		var stored, kept any
		must(s.Require(file, &stored))
		must(s.Require(file, typed))
		saved, err := json.Marshal(typed)
		must(err)
		must(json.Unmarshal(saved, &kept))
		if places := dropped(file, stored, kept); places != nil {
			t.Errorf("saving it again would lose %v", places)
		}
	}
	inventory, err := stacks.New(s, unasked{}, nil).Inventory()
	must(err)
	audit, err := store.ReadLog[AuditEntry](s, store.AuditLog)
	must(err)
	node, _ := inventory.Find("kept-web-2")
	// A running fleet's nodes know the keys and passwords that the seed gave then.
	got := fmt.Sprintln(len(inventory.Machines), node.Address, r.Drained, audit[len(audit)-1].Command,
		nodeapi.Fingerprint(r.Seed.Password(nodeapi.AppAccount), r.Seed.HostKey(node.Name, node.Incarnation).Public(), r.Seed.OperatorKey().Public()))
	if want := "4 10.77.16.2 [kept-web-1] state key 2d7312ffb3411ced\n"; got != want {
		t.Errorf("got  %qwant %q", got, want)
	}
}
