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
// release costs a look at each file and a write for each change; linking every file afresh costs ten times that.
const (
	sparesDir      = nodeapi.AppDir + "/spares"
	manifestSuffix = ".manifest"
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
		err = errors.Join(err, MakeSpare(ctx, id))
	}
	return err
}

// MakeSpare makes one from hard links to a release. It counts only once its manifest is there.
func MakeSpare(ctx context.Context, id string) error {
	spare := filepath.Join(sparesDir, rand.Text())
	err := errors.Join(os.MkdirAll(sparesDir, 0o700), system.Stream(ctx, nil, nil, "cp", "--archive", "--link", releaseDir(id), spare))
	if err == nil {
		err = os.Link(filepath.Join(manifestsDir, id), spare+manifestSuffix)
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(spare))
	}
	return nil
}

// keepAsSpare reports whether it has taken the release's folder.
func keepAsSpare(id string) bool {
	spare := filepath.Join(sparesDir, id)
	// The release ends when its manifest moves, and a spare without a folder is dropped when it is next looked at.
	return len(spares()) < maxSpares && !system.Exists(spare) && os.MkdirAll(sparesDir, 0o700) == nil &&
		os.Rename(filepath.Join(manifestsDir, id), spare+manifestSuffix) == nil && os.Rename(releaseDir(id), spare) == nil
}

// recycle moves a spare to dir if it has most of the wanted files, and strips it of all else, including whatever
// the app has written or altered there. It reports which entries of wanted are now in place, and gives those
// their files' times.
func recycle(dir string, wanted tree.Manifest, eligible func(tree.Entry) bool) (present []bool, err error) {
	present = make([]bool, len(wanted))
	for _, spare := range spares() {
		had, _ := readManifest(spare + manifestSuffix) // one that cannot be read has nothing in common
		suits := 2*len(wanted.Since(had).Changed) < len(wanted)
		if err := os.Remove(spare + manifestSuffix); err != nil {
			return nil, err
		}
		if !suits || os.Rename(spare, dir) != nil {
			if err := discard(spare); err != nil {
				return nil, err
			}
			continue
		}
		return present, strip(dir, "", func(name string, stat *unix.Stat_t) bool {
			at, found := wanted.Index(name)
			if !found {
				return false
			}
			old, _ := had.Find(name)
			if present[at] = old.Same(wanted[at]) && intact(stat, old) && (old.Mode.IsDir() || eligible(old)); present[at] {
				wanted[at].Modified = old.Modified
			}
			return present[at]
		})
	}
	return present, nil
}

// strip stats by descriptor: through package os, this walk would be the largest part of a small deploy.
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
