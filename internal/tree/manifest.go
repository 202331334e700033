// Package tree describes, compares and ships folders. Releases and uploaded files both travel through it.
package tree

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"sort"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

// MaxEntries bounds a manifest, which is held in memory.
const MaxEntries = 2_000_000

// Entry is a file, folder or symbolic link.
type Entry struct {
	Path     string // slash-separated, below the root
	Mode     fs.FileMode
	Size     int64
	Modified int64  // Unix nanoseconds; not part of what the entry is
	Content  string // a file's SHA-256, or a link's target
}

// Same reports whether two entries differ in their times at most.
func (e Entry) Same(other Entry) bool {
	e.Modified = other.Modified
	return e == other
}

// Manifest lists a tree, sorted by path, so that a folder comes before what it holds.
type Manifest []Entry

// Sort puts the entries in order.
func (m Manifest) Sort() {
	slices.SortFunc(m, func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
}

// Index returns the position of the entry at a path.
func (m Manifest) Index(path string) (int, bool) {
	return sort.Find(len(m), func(i int) int { return strings.Compare(path, m[i].Path) })
}

// Find returns the entry at a path.
func (m Manifest) Find(path string) (Entry, bool) {
	at, found := m.Index(path)
	if !found {
		return Entry{}, false
	}
	return m[at], true
}

// Filter returns the entries that keep accepts.
func (m Manifest) Filter(keep func(Entry) bool) Manifest {
	return slices.DeleteFunc(slices.Clone(m), func(entry Entry) bool { return !keep(entry) })
}

// Digest identifies the tree's names, modes and content.
func (m Manifest) Digest() string {
	hash := sha256.New()
	for _, e := range m {
		fmt.Fprintf(hash, "%s\x00%o\x00%s\x00", e.Path, uint32(e.Mode), e.Content)
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// Within reports whether path is folder or lies below it.
func Within(path, folder string) bool {
	return folder == "." || strings.HasPrefix(path, folder) && (len(path) == len(folder) || path[len(folder)] == '/')
}

// Delta turns one manifest into another.
type Delta struct {
	Changed Manifest
	Removed []string
}

// Since returns what changed from base.
func (m Manifest) Since(base Manifest) Delta {
	delta := Delta{Changed: m.Filter(func(entry Entry) bool {
		old, found := base.Find(entry.Path)
		return !found || !old.Same(entry)
	})}
	for _, old := range base {
		if _, found := m.Find(old.Path); !found {
			delta.Removed = append(delta.Removed, old.Path)
		}
	}
	return delta
}

// Apply returns the manifest that the delta leads to.
func (d Delta) Apply(base Manifest) Manifest {
	result := append(base.Filter(func(entry Entry) bool {
		_, changed := d.Changed.Find(entry.Path)
		_, removed := slices.BinarySearch(d.Removed, entry.Path)
		return !changed && !removed
	}), d.Changed...)
	result.Sort()
	return result
}

// Skip decides what Scan leaves out. It is asked about a folder before anything in it.
type Skip func(path string, isDir bool) bool

// Scan lists and hashes a folder. Sockets, pipes and devices hold no data, and are left out.
func Scan(root string, skip Skip) (Manifest, error) {
	var manifest Manifest
	if err := manifest.list(root, "", skip); err != nil {
		return nil, err
	}
	manifest.Sort()
	var hashing errgroup.Group
	workers := runtime.GOMAXPROCS(0)
	for first := range workers {
		hashing.Go(func() error {
			for i := first; i < len(manifest); i += workers {
				if err := manifest[i].read(root); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return manifest, hashing.Wait()
}

func (m *Manifest) list(root, dir string, skip Skip) error {
	children, err := os.ReadDir(filepath.Join(root, dir))
	if err != nil {
		return err
	}
	for _, child := range children {
		name := path.Join(dir, child.Name())
		if child.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 || skip != nil && skip(name, child.IsDir()) {
			continue
		}
		if *m = append(*m, Entry{Path: name}); len(*m) > MaxEntries {
			return fmt.Errorf("%s holds more than the limit of %d files", root, MaxEntries)
		}
		if child.IsDir() {
			if err := m.list(root, name, skip); err != nil {
				return err
			}
		}
	}
	return nil
}

// Describe returns the entry for one path.
func Describe(root, path string) (Entry, error) {
	entry := Entry{Path: path}
	err := entry.read(root)
	return entry, err
}

func (e *Entry) read(root string) error {
	name := filepath.Join(root, e.Path)
	info, err := os.Lstat(name)
	if err != nil {
		return err
	}
	e.Mode, e.Modified = info.Mode()&(fs.ModeType|fs.ModePerm), info.ModTime().UnixNano()
	switch {
	case e.Mode.Type() == fs.ModeSymlink:
		e.Mode = LinkMode
		e.Content, err = os.Readlink(name)
	case e.Mode.IsRegular():
		var file *os.File
		if file, err = os.Open(name); err == nil {
			defer file.Close()
			e.Size, e.Content, err = copyHashing(io.Discard, file)
		}
	}
	return err
}

// LinkMode is the mode of every symbolic link.
const LinkMode = fs.ModeSymlink | fs.ModePerm

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

func copyHashing(to io.Writer, from io.Reader) (size int64, digest string, err error) {
	buffer := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	hash := sha256.New()
	size, err = io.CopyBuffer(io.MultiWriter(to, hash), struct{ io.Reader }{from}, buffer[:])
	return size, hex.EncodeToString(hash.Sum(nil)), err
}
