package release

import (
	"context"
	"io"
	"os"
	"sync"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/remote"
	"github.com/primetime-cli/primetime/internal/tree"
)

// Source is somewhere that a release's files can be read from.
type Source interface {
	Manifest(ctx context.Context) (tree.Manifest, error)
	Pack(ctx context.Context, files tree.Manifest, output io.Writer) error
}

// OnHost is a release that a node or a builder has.
type OnHost struct {
	Host *remote.Host
	ID   string
}

// Manifest implements Source.
func (o OnHost) Manifest(ctx context.Context) (tree.Manifest, error) {
	return remote.Call(ctx, o.Host, nodeapi.DescribeRelease, o.ID)
}

// Pack implements Source.
func (o OnHost) Pack(ctx context.Context, files tree.Manifest, output io.Writer) error {
	return remote.Receive(ctx, o.Host, nodeapi.PackRelease, nodeapi.ReleaseFiles{Release: o.ID, Files: files}, output)
}

// Shipment sends one release to many nodes. Nodes that lack the same files share one comparison and one
// compressed pack, which waits on disk so that memory does not grow with the release.
type Shipment struct {
	ID     string
	Source Source

	manifest memo[tree.Manifest]
	deltas   memo[tree.Delta]
	packs    memo[*io.SectionReader]
	files    sync.Map
}

// To installs the release on a host, reusing what it can of base, a release that is there.
func (s *Shipment) To(ctx context.Context, host *remote.Host, base string) (sent int, err error) {
	manifest, err := s.manifest.get("", func() (tree.Manifest, error) { return s.Source.Manifest(ctx) })
	if err != nil {
		return 0, err
	}
	delta, err := s.deltas.get(base, func() (tree.Delta, error) {
		if base == "" {
			return manifest.Since(nil), nil
		}
		old, err := OnHost{host, base}.Manifest(ctx)
		return manifest.Since(old), err
	})
	if err != nil {
		return 0, err
	}
	missing, err := remote.Call(ctx, host, nodeapi.PrepareRelease, nodeapi.ReleaseDraft{ID: s.ID, Base: base, Delta: delta})
	if err != nil {
		return 0, err
	}
	pack, err := s.packs.get(missing.Digest(), func() (*io.SectionReader, error) { return s.pack(ctx, missing) })
	if err != nil {
		return 0, err
	}
	_, err = remote.Send(ctx, host, nodeapi.FillRelease, s.ID, io.NewSectionReader(pack, 0, pack.Size()))
	return len(missing), err
}

func (s *Shipment) pack(ctx context.Context, files tree.Manifest) (*io.SectionReader, error) {
	file, err := os.CreateTemp("", "primetime-pack-")
	if err != nil {
		return nil, err
	}
	s.files.Store(file, nil)
	if err := os.Remove(file.Name()); err != nil { // nameless, so that a killed CLI leaves nothing
		return nil, err
	}
	if err := s.Source.Pack(ctx, files, file); err != nil {
		return nil, err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	return io.NewSectionReader(file, 0, size), err
}

// Close frees the packs.
func (s *Shipment) Close() {
	for file := range s.files.Range {
		file.(*os.File).Close()
	}
}

// memo computes each key's value once. A failure is not kept: it may have been one node's alone.
type memo[T any] struct{ cells sync.Map }

type cell[T any] struct {
	sync.Mutex
	value T
	known bool
}

func (m *memo[T]) get(key string, compute func() (T, error)) (value T, err error) {
	stored, _ := m.cells.LoadOrStore(key, &cell[T]{})
	c := stored.(*cell[T])
	c.Lock()
	defer c.Unlock()
	if !c.known {
		c.value, err = compute()
		c.known = err == nil
	}
	return c.value, err
}
