package release

import (
	"bytes"
	"context"
	"encoding/gob"
	"io"
	"os"
	"slices"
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
	return o.Host.Call(ctx, nodeapi.DescribeRelease, o.ID)
}

// Pack implements Source.
func (o OnHost) Pack(ctx context.Context, files tree.Manifest, output io.Writer) error {
	return o.Host.Receive(ctx, nodeapi.PackRelease, nodeapi.ReleaseFiles{Release: o.ID, Files: files}, output)
}

// Shipment sends one release to many nodes. Nodes that lack the same files share one comparison and one
// compressed pack, which waits on disk so that memory does not grow with the release.
type Shipment struct {
	ID     string
	Source Source

	manifest memo[tree.Manifest]
	deltas   memo[change]
	packs    memo[*io.SectionReader]
	files    sync.Map
}

// change is a delta in the two forms that every node with the same base shares.
type change struct {
	files   tree.Manifest
	encoded []byte
}

// To installs the release on a host, reusing what it can of base, a release that is there.
func (s *Shipment) To(ctx context.Context, host *remote.Host, base string) error {
	delta, err := s.deltas.get(base, func() (change, error) { return s.compare(ctx, host, base) })
	if err != nil {
		return err
	}
	lacking, err := host.Send(ctx, nodeapi.PrepareRelease, nodeapi.ReleaseDraft{ID: s.ID, Base: base}, bytes.NewReader(delta.encoded))
	if err != nil {
		return err
	}
	pack, err := s.packs.get(base+lacking.Digest(), func() (*io.SectionReader, error) { return s.pack(ctx, append(slices.Clip(delta.files), lacking...)) })
	if err != nil {
		return err
	}
	_, err = host.Send(ctx, nodeapi.FillRelease, s.ID, io.NewSectionReader(pack, 0, pack.Size()))
	return err
}

func (s *Shipment) compare(ctx context.Context, host *remote.Host, base string) (change, error) {
	manifest, err := s.manifest.get("", func() (tree.Manifest, error) { return s.Source.Manifest(ctx) })
	var old tree.Manifest
	if err == nil && base != "" {
		old, err = OnHost{host, base}.Manifest(ctx)
	}
	if err != nil {
		return change{}, err
	}
	delta, encoded := manifest.Since(old), new(bytes.Buffer)
	err = gob.NewEncoder(encoded).Encode(delta)
	return change{slices.DeleteFunc(delta.Changed, func(entry tree.Entry) bool { return !entry.Mode.IsRegular() }), encoded.Bytes()}, err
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
		file.Close() // each node tries again, and the attempts must not pile up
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
