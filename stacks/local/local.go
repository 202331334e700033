//go:build linux

// Package local runs a fleet on this machine: systemd containers on overlay clones, in a network with no way out.
//
// A machine's mounts and network belong to namespaces that only its own processes hold, and those processes are in
// one cgroup. Killing the cgroup therefore leaves nothing behind, whenever the CLI itself was killed.
package local

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"sync"

	"github.com/google/renameio/v2"

	"github.com/primetime-cli/primetime/internal/container"
	"github.com/primetime-cli/primetime/stacks"
)

// RootVariable overrides where images and machines' disks are kept.
const RootVariable = "PRIMETIME_LOCAL_ROOT"

func root() string { return cmp.Or(os.Getenv(RootVariable), "/var/lib/primetime") }

// Provider supplies one fleet's machines.
type Provider struct {
	id       string
	identify stacks.Identify
	blocks   sync.Mutex
}

// Open is this machine as a stacks.Platform.
func Open(owner stacks.Owner, identify stacks.Identify) stacks.Provider {
	return &Provider{id: owner.ID, identify: identify}
}

// Images returns the cache that every local fleet shares.
func (*Provider) Images() stacks.Images { return Images{} }

func (p *Provider) dir() string              { return filepath.Join(root(), "fleets", p.id) }
func (p *Provider) cgroup() container.Cgroup { return container.TopCgroup("primetime-" + p.id) }

// Sweep removes the fleet's processes, cgroups, network and disks, and what killed builds left.
func (p *Provider) Sweep(ctx context.Context) error {
	if err := p.cgroup().Destroy(ctx); err != nil {
		return err
	}
	return errors.Join(p.removeNamespace(), os.RemoveAll(p.dir()), sweepBuilds())
}

func readJSON[T any](path string) (value T, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return value, err
	}
	err = json.Unmarshal(data, &value)
	return value, err
}

func writeJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// discard renames a folder before removing it, so that a half-removed one is never taken for whole.
func discard(dir string) error {
	trash := filepath.Join(filepath.Dir(dir), ".trash-"+filepath.Base(dir))
	if err := os.RemoveAll(trash); err != nil || !exists(dir) {
		return err
	}
	if err := os.Rename(dir, trash); err != nil {
		return err
	}
	return os.RemoveAll(trash)
}
