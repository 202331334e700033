//go:build linux

package local

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/primetime-cli/primetime/stacks"
)

func TestPruneKeepsWhatFleetsUse(t *testing.T) {
	t.Setenv(RootVariable, filepath.Join(t.TempDir(), "odd [name]"))
	var err error
	for i, layer := range [][2]string{{"base", ""}, {"old", "base"}, {"next", "base"}, {"unused", "base"}, {"its-child", "unused"}} {
		err = errors.Join(err, writeJSON(filepath.Join(layerDir(layer[0]), imageFile), stacks.Image{ID: layer[0], Parent: layer[1], Created: time.Unix(int64(i), 0)}))
	}
	fleet := &Provider{id: "a"}
	err = errors.Join(err,
		writeJSON(filepath.Join(fleet.dir(), networkFile), stacks.NetworkSpec{Image: "next"}),
		writeJSON(filepath.Join(fleet.machineDir("a-db-1"), machineFile), stacks.Machine{Image: "old"}))
	pruned, pruneErr := Images{}.Prune(t.Context())
	left, listErr := Images{}.List(t.Context())
	if err := errors.Join(err, pruneErr, listErr); err != nil {
		t.Fatal(err)
	}
	var got string
	for _, image := range append(pruned, left...) {
		got += fmt.Sprint(image.ID, "=", image.InUse, " ")
	}
	if want := "unused=false its-child=false base=true old=true next=true "; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
