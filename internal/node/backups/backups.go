// Package backups takes a cluster's scheduled backups. It runs on every member, and one of them takes each.
package backups

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/primetime-cli/primetime/internal/backup"
	"github.com/primetime-cli/primetime/internal/node/galera"
	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/sqldump"
)

// problemFile holds why the last backup failed.
const problemFile = "/run/primetime-backup-problem"

// Problem is empty unless the last backup that fell to this node has failed.
func Problem() string {
	text, _ := os.ReadFile(problemFile)
	return string(text)
}

// Run returns when ctx ends. A backup that outlasts the interval takes the place of those that fall due meanwhile.
func Run(ctx context.Context) error {
	for last := time.Now(); ctx.Err() == nil; time.Sleep(time.Second) {
		settings, err := system.ReadJSON[nodeapi.BackupConfig](nodeapi.BackupFile)
		members, membersErr := system.ReadJSON[nodeapi.Members](nodeapi.MembersFile)
		if err := errors.Join(err, membersErr); err != nil {
			return err
		}
		due := time.Now().Truncate(settings.Every)
		if !due.After(last) {
			continue
		}
		problem := ""
		if settings.Keep > 0 && galera.Bystander(ctx, slices.Collect(maps.Values(members.Addresses))) == members.Addresses[system.Hostname()] {
			if err := take(ctx, settings, due); err != nil {
				problem = err.Error()
				log.Print("the backup failed: ", problem)
			}
		}
		if last = time.Now(); problem != Problem() {
			_ = system.WriteFile(problemFile, []byte(problem), 0o600) // the log has it too
		}
	}
	return nil
}

func take(ctx context.Context, settings nodeapi.BackupConfig, due time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, 6*time.Hour)
	defer cancel()
	subject, folder := settings.Fleet+"-"+settings.Cluster+"-"+settings.Tag, settings.Folder
	if settings.Bucket != nil {
		folder = nodeapi.StateDir + "/outgoing"
		defer os.RemoveAll(folder)
	}
	prune := func(stored []nodeapi.StoredBackup, remove func(name string) error) (err error) {
		stored = slices.DeleteFunc(stored, func(other nodeapi.StoredBackup) bool { return !strings.HasPrefix(other.Name, subject+"-") })
		for _, old := range stored[:max(0, len(stored)-settings.Keep)] {
			err = errors.Join(err, remove(old.Name))
		}
		return err
	}
	pruneFolder := func() error {
		stored, err := inFolder(folder)
		return errors.Join(err, prune(stored, func(name string) error { return os.Remove(filepath.Join(folder, name)) }))
	}
	_ = pruneFolder() // first too, so that a lower keep frees a full disk
	name := backup.Name(subject, due)
	if err := write(ctx, settings, filepath.Join(folder, name)); err != nil {
		return err
	}
	if settings.Bucket == nil {
		log.Printf("%s is stored", name)
		return pruneFolder()
	}
	store, err := settings.Bucket.Open(nil)
	if err != nil {
		return err
	}
	if err := store.Put(ctx, name, filepath.Join(folder, name)); err != nil {
		return err
	}
	log.Printf("%s is stored", name)
	stored, err := backup.InBucket(ctx, store)
	return errors.Join(err, prune(stored, func(name string) error { return store.Remove(ctx, name) }))
}

func write(ctx context.Context, settings nodeapi.BackupConfig, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	db := galera.Root(settings.Database)
	defer db.Close()
	snapshot, err := sqldump.Take(ctx, db)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	writer, err := backup.Create(path, system.Hostname(), backup.Manifest{Fleet: settings.Fleet})
	if err != nil {
		return err
	}
	defer writer.Discard()
	snapshot.Summed = true
	err = writer.Add(backup.DatabaseMember(settings.Cluster), func(w io.Writer) error {
		return snapshot.Write(ctx, &sparing{Writer: w, dir: filepath.Dir(path)})
	})
	if err != nil {
		return err
	}
	writer.Databases[settings.Cluster] = snapshot.Contents
	return writer.Keep(func(*backup.Archive) error { return nil })
}

// sparing stops a backup before it fills the disk under the database.
type sparing struct {
	io.Writer
	dir string
}

func (s *sparing) Write(p []byte) (int, error) {
	const reserve = 1 << 30
	var disk unix.Statfs_t
	if unix.Statfs(s.dir, &disk) == nil && disk.Bavail*uint64(disk.Bsize) < reserve {
		return 0, fmt.Errorf("%s has less than 1 GiB free; lower backups.keep, or send backups to a bucket", s.dir)
	}
	return s.Writer.Write(p)
}

// inFolder lists a folder's backups in order of name.
func inFolder(folder string) (stored []nodeapi.StoredBackup, err error) {
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasSuffix(entry.Name(), backup.Suffix) {
			stored = append(stored, nodeapi.StoredBackup{Name: entry.Name(), Taken: info.ModTime(), Bytes: info.Size(), Place: system.Hostname()})
		}
	}
	return stored, err
}

// List returns the backups in this node's folder.
func List(context.Context, nodeapi.None) ([]nodeapi.StoredBackup, error) {
	settings, err := system.ReadJSON[nodeapi.BackupConfig](nodeapi.BackupFile)
	if err != nil {
		return nil, err
	}
	return inFolder(settings.Folder)
}

// Read writes one of them.
func Read(_ context.Context, name string, output io.Writer) error {
	settings, err := system.ReadJSON[nodeapi.BackupConfig](nodeapi.BackupFile)
	if err != nil {
		return err
	}
	return system.CopyFile(output, filepath.Join(settings.Folder, name))
}
