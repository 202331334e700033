package app

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/tree"
)

const arrivalsFolder = ".arrivals"

// createKept makes the folders that releases link to.
func createKept(folders []string) error {
	owner, err := appOwner()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(nodeapi.KeptDir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(nodeapi.KeptDir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, folder := range folders {
		name := ""
		for part := range strings.SplitSeq(folder, "/") {
			name = path.Join(name, part)
			if err := owner.Write(root, name, tree.Entry{Mode: fs.ModeDir | 0o755}, nil); err != nil && !errors.Is(err, fs.ErrExist) {
				return err
			}
		}
	}
	return nil
}

// ListFiles lists everything that the app has kept, including folders that the config has since dropped.
func ListFiles(context.Context, nodeapi.None) (tree.Manifest, error) {
	if !system.Exists(nodeapi.KeptDir) {
		return nil, nil
	}
	return tree.Scan(nodeapi.KeptDir, func(path string, _ bool) bool { return path == arrivalsFolder || syncthingsOwn(path) })
}

// LackedFiles leaves out the files that this node already has. Folders stay, for the files in them.
func LackedFiles(_ context.Context, files tree.Manifest) (tree.Manifest, error) {
	return files.Filter(func(entry tree.Entry) bool {
		present, err := tree.Describe(nodeapi.KeptDir, entry.Path)
		return err != nil || entry.Mode.IsDir() || !present.Same(entry)
	}), nil
}

// PackFiles writes kept files as a tar stream.
func PackFiles(_ context.Context, files tree.Manifest, output io.Writer) error {
	return tree.Pack(output, nodeapi.KeptDir, files)
}

// MergeFiles adds another node's kept files, and returns once they are on disk.
func MergeFiles(_ context.Context, origin string, input io.Reader) (tree.Merged, error) {
	owner, err := appOwner()
	if err := errors.Join(err, createKept(nil)); err != nil {
		return tree.Merged{}, err
	}
	merged, err := tree.Merge(input, nodeapi.KeptDir, arrivalsFolder, origin, owner)
	if err != nil {
		return merged, err
	}
	return merged, system.Flush(nodeapi.KeptDir)
}
