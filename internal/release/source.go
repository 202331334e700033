// Package release decides what a release holds, and ships it to the nodes that lack it.
package release

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/internal/tree"
	"github.com/primetime-cli/primetime/roles"
)

// BackupFolder is where backups go by default, beside the config.
const BackupFolder = "backups"

// BackupPattern matches the names of Primetime's backups, whole or partial, wherever they were put.
const BackupPattern = "*.primetime.zip*"

// AccountPattern matches the reports and the logs that are saved beside them.
const AccountPattern = "*.primetime-*.*"

// Folder is the app's source on this machine, as it will be shipped.
type Folder struct {
	Dir      string
	manifest tree.Manifest
	private  tree.Skip
}

// ReadFolder lists the app's source, less what is ignored, secret or Primetime's own, and with the kept
// folders turned into links.
func ReadFolder(project *config.Project) (*Folder, error) {
	dir, err := filepath.EvalSymlinks(project.Path(project.App.Source))
	if err != nil {
		return nil, err
	}
	kept := roles.KeptFolders(project.App)
	private := map[string]bool{}
	for _, name := range append(siteKeys(project), project.File, project.App.Secrets, project.Rehearsal.Secrets, project.TLS.Certificate, BackupFolder) {
		if resolved, err := filepath.EvalSymlinks(project.Path(name)); name != "" && err == nil {
			private[resolved] = true
		}
	}
	rules := newIgnoreRules(dir)
	isPrivate := func(name string, isDir bool) bool {
		return private[filepath.Join(dir, name)] || neverShipped(path.Base(name), isDir)
	}
	manifest, err := tree.Scan(dir, func(name string, isDir bool) bool {
		return kept[name] != "" || isPrivate(name, isDir) || rules.ignore(name, isDir)
	})
	if err != nil {
		return nil, fault.Usage("read app.source: %w; make it readable, or list it in .primetimeignore", err)
	}
	for i := range manifest { // a folder that nobody may enter could not be filled on the nodes
		if manifest[i].Mode.IsDir() {
			manifest[i].Mode |= 0o700
		}
	}
	for folder, place := range kept {
		added := tree.Manifest{{Path: folder, Mode: tree.LinkMode, Content: path.Join(nodeapi.KeptDir, place)}}
		for parent := path.Dir(folder); parent != "."; parent = path.Dir(parent) {
			if entry, found := manifest.Find(parent); !found {
				added = append(added, tree.Entry{Path: parent, Mode: fs.ModeDir | 0o755})
			} else if !entry.Mode.IsDir() {
				return nil, fault.Usage("%s cannot be kept across releases, because %s is not a folder in app.source; name its real place", folder, parent)
			}
		}
		manifest = append(manifest, added...)
		manifest.Sort()
	}
	return &Folder{dir, manifest, isPrivate}, nil
}

func neverShipped(name string, isDir bool) bool {
	backup, _ := path.Match(BackupPattern, name)
	account, _ := path.Match(AccountPattern, name)
	dotenv := !isDir && (name == ".env" || name == ".envrc" || strings.HasPrefix(name, ".env."))
	return name == ".git" || name == store.Folder || backup || account || dotenv
}

// Select lists the named files and folders, even ignored ones, but never a secret.
func (f *Folder) Select(names []string) (tree.Manifest, error) {
	return tree.Scan(f.Dir, func(name string, isDir bool) bool {
		return f.private(name, isDir) || !slices.ContainsFunc(names, func(wanted string) bool { return tree.Within(name, wanted) || tree.Within(wanted, name) })
	})
}

// Manifest implements Source.
func (f *Folder) Manifest(context.Context) (tree.Manifest, error) { return f.manifest, nil }

// Pack implements Source.
func (f *Folder) Pack(_ context.Context, files tree.Manifest, output io.Writer) error {
	return tree.PackCompressed(output, files, tree.Below(f.Dir))
}

// Digest identifies the source.
func (f *Folder) Digest() string { return f.manifest.Digest() }

// siteKeys lists the TLS key and the private keys beside it, which are last year's or next year's.
func siteKeys(project *config.Project) (keys []string) {
	if project.TLS.Key == "" {
		return nil
	}
	dir := filepath.Dir(project.Path(project.TLS.Key))
	entries, _ := os.ReadDir(dir) // the key itself was readable
	for _, entry := range entries {
		if slices.Contains([]string{".key", ".pem"}, filepath.Ext(entry.Name())) {
			if text, _ := os.ReadFile(filepath.Join(dir, entry.Name())); bytes.Contains(text, []byte("PRIVATE KEY-----")) {
				keys = append(keys, filepath.Join(dir, entry.Name()))
			}
		}
	}
	return append(keys, project.TLS.Key)
}
