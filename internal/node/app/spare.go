package app

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/tree"
)

// A spare is the folder of a release that is no longer needed, with its manifest. Turning one into the next
// release costs a write for each change, where linking every file afresh would take seconds.
const (
	sparesDir      = nodeapi.AppDir + "/spares"
	manifestSuffix = ".manifest"
	checkedSuffix  = ".checked"
	maxSpares      = nodeapi.Slots // a node's first deploys free no folder, so the image brings this many
)

func spares() (dirs []string) {
	manifests, _ := filepath.Glob(sparesDir + "/*" + manifestSuffix)
	for _, manifest := range manifests {
		dirs = append(dirs, strings.TrimSuffix(manifest, manifestSuffix))
	}
	return dirs
}

// SeedSpares gives an image its spares.
func SeedSpares(ctx context.Context, id string) (err error) {
	for range maxSpares {
		err = errors.Join(err, copyAsSpare(ctx, id))
	}
	return errors.Join(err, TendSpares(ctx, id))
}

// copyAsSpare makes a spare that counts only once its manifest is there.
func copyAsSpare(ctx context.Context, id string) error {
	spare := filepath.Join(sparesDir, rand.Text())
	err := errors.Join(os.MkdirAll(sparesDir, 0o700), system.Stream(ctx, nil, nil, "cp", "--archive", "--reflink=auto", releaseDir(id), spare), system.Flush(sparesDir))
	if err == nil {
		err = os.Link(filepath.Join(manifestsDir, id), spare+manifestSuffix)
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(spare))
	}
	return nil
}

// TendSpares does, between deploys, the work that the next one would otherwise wait for: it makes sure that there
// is a spare, and lists what each truly holds. Nothing can alter a spare afterwards, unless it shares files with
// a release, so one that does gets no list.
func TendSpares(ctx context.Context, live string) error {
	held, err := system.Lock(ctx, "spares")
	if err != nil {
		return err
	}
	defer held.Close()
	if len(spares()) == 0 { // a node that keeps every release frees no folder
		err = copyAsSpare(ctx, live)
	}
	for _, spare := range spares() {
		if system.Exists(spare + checkedSuffix) {
			continue
		}
		had, _ := readManifest(spare + manifestSuffix)                        // one that cannot be read is emptied
		if holds, shared, err := inspect(spare, had); err == nil && !shared { // it fails if a deploy has just taken the spare
			_ = writeManifest(spare+checkedSuffix, holds) // without the list, the deploy looks for itself
		}
	}
	return err
}

// inspect strips a folder of whatever the app has written or altered there, and returns what is left.
func inspect(dir string, had tree.Manifest) (holds tree.Manifest, shared bool, err error) {
	err = strip(dir, "", func(name string, stat *unix.Stat_t) bool {
		entry, found := had.Find(name)
		if found = found && intact(stat, entry); found {
			holds, shared = append(holds, entry), shared || entry.Mode.IsRegular() && stat.Nlink > 1
		}
		return found
	})
	holds.Sort()
	return holds, shared, err
}

// keepAsSpare reports whether it has taken the release's folder.
func keepAsSpare(id string) bool {
	spare := filepath.Join(sparesDir, rand.Text()) // a name of its own, so that no old list is taken for its
	// The release ends when its manifest moves, and a spare without a folder is dropped when it is next looked at.
	return len(spares()) < maxSpares && os.MkdirAll(sparesDir, 0o700) == nil &&
		os.Rename(filepath.Join(manifestsDir, id), spare+manifestSuffix) == nil && os.Rename(releaseDir(id), spare) == nil
}

// recycle moves a spare to dir if it has most of the wanted files, and removes all else from it. It returns what is
// in place, which is nothing if no spare suits.
func recycle(dir string, wanted tree.Manifest, eligible func(tree.Entry) bool) (present tree.Manifest, err error) {
	for _, spare := range spares() {
		had, unchecked := readManifest(spare + checkedSuffix)
		if unchecked != nil {
			had, _ = readManifest(spare + manifestSuffix) // one that cannot be read has nothing in common
		}
		if err := errors.Join(os.RemoveAll(spare+checkedSuffix), os.Remove(spare+manifestSuffix)); err != nil {
			return nil, err
		}
		if 2*len(wanted.Since(had).Changed) >= len(wanted) || os.Rename(spare, dir) != nil {
			if err := discard(spare); err != nil {
				return nil, err
			}
			continue
		}
		if unchecked != nil {
			if had, _, err = inspect(dir, had); err != nil {
				return nil, err
			}
		}
		present = had.Filter(func(old tree.Entry) bool {
			entry, found := wanted.Find(old.Path)
			inPlace := found && entry.Same(old) && (old.Mode.IsDir() || eligible(old))
			if !inPlace && found && entry.Mode.IsDir() && old.Mode.IsDir() { // only its mode differs, and what it holds may stay
				err = errors.Join(err, os.Chmod(filepath.Join(dir, old.Path), entry.Mode.Perm()))
				return true
			} else if !inPlace {
				err = errors.Join(err, os.RemoveAll(filepath.Join(dir, old.Path)))
			}
			return inPlace
		})
		return present, err
	}
	return nil, nil
}

// strip stats by descriptor, because a deploy that follows hard on another has to wait for this walk.
func strip(root, dir string, keep func(name string, stat *unix.Stat_t) bool) error {
	folder, err := os.OpenFile(filepath.Join(root, dir), os.O_RDONLY|unix.O_NOFOLLOW|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer folder.Close()
	children, err := folder.Readdirnames(-1)
	if err != nil {
		return err
	}
	var stat unix.Stat_t
	for _, child := range children {
		name := path.Join(dir, child)
		err := unix.Fstatat(int(folder.Fd()), child, &stat, unix.AT_SYMLINK_NOFOLLOW)
		if err == nil && !keep(name, &stat) {
			err = os.RemoveAll(filepath.Join(root, name))
		} else if err == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR {
			err = strip(root, name, keep)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// intact reports whether a file or folder is still as it was written. Links are cheaper made than checked.
func intact(stat *unix.Stat_t, entry tree.Entry) bool {
	if entry.Mode.IsDir() {
		return stat.Mode == unix.S_IFDIR|uint32(entry.Mode.Perm())
	}
	return entry.Mode.IsRegular() && stat.Mode == unix.S_IFREG|uint32(entry.Mode.Perm()) && stat.Size == entry.Size && stat.Mtim.Nano() == entry.Modified
}
