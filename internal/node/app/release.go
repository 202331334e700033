// Package app keeps releases on a web node, and runs the user's commands from them.
package app

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sys/unix"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/tree"
)

const (
	// A release exists once its manifest does.
	manifestsDir = nodeapi.StateDir + "/releases"
	draftFile    = nodeapi.StateDir + "/release-draft"
)

func releaseDir(id string) string { return filepath.Join(nodeapi.ReleasesDir, id) }

func releases() (ids []string) {
	entries, _ := os.ReadDir(manifestsDir)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			ids = append(ids, entry.Name())
		}
	}
	return ids
}

// Manifests are gob, because file names need not be UTF-8.
func writeManifest(path string, manifest tree.Manifest) error {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(manifest); err != nil {
		return err
	}
	return system.WriteFile(path, encoded.Bytes(), 0o600)
}

func readManifest(path string) (manifest tree.Manifest, err error) {
	encoded, err := os.ReadFile(path)
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(encoded)).Decode(&manifest)
	}
	return manifest, err
}

// DescribeRelease returns what a release held when it was made.
func DescribeRelease(_ context.Context, id string) (tree.Manifest, error) {
	return readManifest(filepath.Join(manifestsDir, id))
}

// PrepareRelease lays out a release, from a spare and from the files that its base has unaltered.
func PrepareRelease(ctx context.Context, draft nodeapi.ReleaseDraft, input io.Reader) (missing tree.Manifest, err error) {
	if system.Exists(filepath.Join(manifestsDir, draft.ID)) {
		return nil, nil
	}
	defer discardOnFailure(draft.ID, &err)
	var delta tree.Delta
	if err := gob.NewDecoder(input).Decode(&delta); err != nil {
		return nil, err
	}
	var base tree.Manifest
	if draft.Base != "" {
		if base, err = DescribeRelease(ctx, draft.Base); err != nil {
			return nil, err
		}
	}
	owner, err := appOwner()
	if err != nil {
		return nil, err
	}
	dir, manifest := releaseDir(draft.ID), delta.Apply(base)
	unchanged := func(entry tree.Entry) bool {
		_, changed := delta.Changed.Index(entry.Path)
		return !changed
	}
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(nodeapi.ReleasesDir, 0o755)); err != nil {
		return nil, err
	}
	present, err := recycle(dir, manifest, unchanged)
	if err := errors.Join(err, os.MkdirAll(dir, 0o755), os.Chown(dir, owner.UID, owner.GID)); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	for i, entry := range manifest {
		if old, inPlace := present.Find(entry.Path); inPlace {
			manifest[i].Modified = old.Modified
		} else if !entry.Mode.IsRegular() {
			if err := owner.Write(root, entry.Path, entry, nil); err != nil {
				return nil, err
			}
		} else if unchanged(entry) && !take(releaseDir(draft.Base), root, entry, owner, len(present) > 0) {
			missing = append(missing, entry)
		}
	}
	return missing, writeManifest(draftFile, manifest)
}

// discardOnFailure gives a full disk its room back.
func discardOnFailure(id string, err *error) {
	if *err != nil {
		*err = errors.Join(*err, os.RemoveAll(releaseDir(id)))
	}
}

// take brings over a file that the base has unaltered. The few that a spare lacks are copied, so that it can be
// a spare again that nothing else can alter; a whole release's are linked.
func take(base string, to *os.Root, entry tree.Entry, owner tree.Owner, few bool) bool {
	var stat unix.Stat_t
	from := filepath.Join(base, entry.Path)
	if unix.Lstat(from, &stat) != nil || !intact(&stat, entry) {
		return false
	} else if !few {
		return os.Link(from, filepath.Join(to.Name(), entry.Path)) == nil
	}
	file, err := os.Open(from)
	if err != nil {
		return false
	}
	defer file.Close()
	if owner.Write(to, entry.Path, entry, file) != nil {
		_ = to.Remove(entry.Path) // it is sent instead, and a full disk shows then
		return false
	}
	return true
}

// FillRelease writes the files that PrepareRelease lacked, and completes the release.
func FillRelease(_ context.Context, id string, input io.Reader) (none nodeapi.None, err error) {
	if system.Exists(filepath.Join(manifestsDir, id)) {
		return none, nil
	}
	defer discardOnFailure(id, &err)
	owner, err := appOwner()
	if err != nil {
		return none, err
	}
	root, err := os.OpenRoot(releaseDir(id))
	if err != nil {
		return none, err
	}
	defer root.Close()
	// A stream that was cut short fails here: it is one zstd frame, with a checksum at its end.
	stream, err := zstd.NewReader(input, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return none, err
	}
	defer stream.Close()
	var folder *os.Root
	var folderName string
	closeFolder := func() {
		if folder != nil {
			folder.Close()
		}
	}
	defer closeFolder()
	counted := &countingReader{Reader: stream}
	err = tree.Unpack(counted, func(entry tree.Entry, content io.Reader) error {
		if dir, name := path.Split(entry.Path); dir == "" {
			return owner.Write(root, name, entry, content)
		} else if dir != folderName { // files come folder by folder, and opening each one's whole path is slow
			next, err := root.OpenRoot(dir)
			if err != nil {
				return err
			}
			closeFolder()
			folder, folderName = next, dir
		}
		return owner.Write(folder, path.Base(entry.Path), entry, content)
	})
	if err == nil && counted.bytes == 0 {
		err = errors.New("the release's files never arrived")
	}
	if err != nil {
		return none, err
	}
	if err := errors.Join(system.Flush(releaseDir(id)), os.MkdirAll(manifestsDir, 0o700)); err != nil {
		return none, err
	}
	return none, os.Rename(draftFile, filepath.Join(manifestsDir, id))
}

type countingReader struct {
	io.Reader
	bytes int
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.bytes += n
	return n, err
}

// PackRelease writes files of a release in the form that FillRelease reads. Apps rewrite some of their own files,
// such as bytecode and schema.rb; those go as they now are, from a copy that cannot change on the way.
func PackRelease(_ context.Context, wanted nodeapi.ReleaseFiles, output io.Writer) error {
	copies, err := os.MkdirTemp(nodeapi.StateDir, "rewritten-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(copies)
	var files tree.Manifest
	places := map[string]string{}
	for i, entry := range wanted.Files {
		var stat unix.Stat_t
		place := filepath.Join(releaseDir(wanted.Release), entry.Path)
		if unix.Lstat(place, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
			continue // the app has removed it
		}
		if !intact(&stat, entry) {
			name := strconv.Itoa(i)
			if err := copyFile(place, filepath.Join(copies, name)); err != nil {
				return err
			}
			now, err := tree.Describe(copies, name)
			if err != nil {
				return err
			}
			if place = filepath.Join(copies, name); now.Content != entry.Content {
				entry.Size, entry.Content, entry.Modified = now.Size, now.Content, now.Modified
			}
		}
		files, places[entry.Path] = append(files, entry), place
	}
	return tree.PackCompressed(output, files, func(entry tree.Entry) string { return places[entry.Path] })
}

func copyFile(from, to string) error {
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	return errors.Join(system.CopyFile(target, from), target.Close())
}

// BuildRelease runs the app's build command, and records the result as the release.
func BuildRelease(ctx context.Context, build nodeapi.Build) error {
	source, err := DescribeRelease(ctx, build.Release)
	if err != nil {
		return err
	}
	app := nodeapi.App{Release: build.Release, Version: build.Release, Env: build.Env}
	for _, entry := range source {
		if folder, kept := strings.CutPrefix(entry.Content, nodeapi.KeptDir+"/"); kept {
			app.Kept = append(app.Kept, folder)
		}
	}
	if err := createKept(app.Kept); err != nil {
		return err
	}
	if _, err := runTask(ctx, app, "app.build", build.Command, nil); err != nil {
		return err
	}
	built, err := tree.Scan(releaseDir(build.Release), nil)
	if err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(nodeapi.KeptDir), writeManifest(filepath.Join(manifestsDir, build.Release), built))
}
