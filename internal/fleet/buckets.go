package fleet

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/primetime-cli/primetime/internal/backup"
	"github.com/primetime-cli/primetime/internal/bucket"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/userfs"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks"
)

func (s settings) buckets() (places []bucket.Settings) {
	if name := s.Config.Uploads.Bucket; name != "" {
		places = append(places, s.Config.Bucket(name, s.Secrets))
	}
	for _, place := range []*bucket.Settings{s.Config.BackupBucket(s.Secrets), s.teardownPlace()} {
		if place != nil && !slices.Contains(places, *place) {
			places = append(places, *place)
		}
	}
	return places
}

// planBuckets also proves new keys, before the app or a backup depends on them.
func (p *planner) planBuckets() (steps []*plan.Step) {
	for _, place := range p.settings.buckets() {
		isRollback := p.proposal != nil && p.proposal.recipe == nil // which must not wait for a store
		if isRollback || p.record.Opened && slices.Contains(p.record.Settings.buckets(), place) {
			continue
		}
		steps = append(steps, p.step(plan.Step{Node: "s3", Text: "create bucket " + place.Name + ", unless it exists", Run: func(ctx context.Context, _ plan.Say) error {
			store, err := place.Open(p.settings.Config.Detours())
			if err != nil {
				return err
			}
			return store.Ensure(ctx)
		}}))
	}
	return steps
}

// Backups lists the scheduled backups, the newest first.
func (f *Fleet) Backups(ctx context.Context) (stored []nodeapi.StoredBackup, err error) {
	if _, err := f.cluster(""); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, look)
	defer cancel()
	store, err := f.backupBucket()
	if store != nil {
		stored, err = backup.InBucket(ctx, store)
	} else if err == nil {
		lists, silent := wait.Map(f.Inventory().Role(topology.DB), func(machine stacks.Machine) ([]nodeapi.StoredBackup, error) {
			list, err := f.Host(machine.Name).Call(ctx, nodeapi.ListBackups, nodeapi.None{})
			return list, about(machine.Name, err)
		})
		if stored = slices.Concat(lists...); silent != nil && len(stored) == 0 {
			return nil, fmt.Errorf("the backups are kept on nodes that do not answer:\n%w", silent)
		} else if silent != nil {
			f.warn("some nodes' backups are not listed:\n%v", silent)
		}
	}
	stored = slices.DeleteFunc(stored, func(b nodeapi.StoredBackup) bool { // staging's data must not pass for the newest
		return strings.HasPrefix(b.Name, f.Name()+".") && !strings.HasPrefix(b.Name, f.backupPrefix()+"-")
	})
	slices.SortFunc(stored, func(a, b nodeapi.StoredBackup) int {
		return cmp.Or(b.Taken.Compare(a.Taken), strings.Compare(b.Name, a.Name))
	})
	return append([]nodeapi.StoredBackup{}, stored...), err
}

// backupBucket returns nil if backups go to a folder.
func (f *Fleet) backupBucket() (*bucket.Bucket, error) {
	s := f.state().Settings
	place := s.Config.BackupBucket(s.Secrets)
	if place == nil {
		return nil, nil
	}
	return place.Open(s.Config.Detours())
}

// FetchBackup copies a scheduled backup to the project's backup folder, and returns its path.
func (f *Fleet) FetchBackup(ctx context.Context, name string) (path string, err error) {
	return f.fetchBackupTo(ctx, name, "")
}

func (f *Fleet) fetchBackupTo(ctx context.Context, name, dir string) (path string, err error) {
	stored, err := f.Backups(ctx)
	if err != nil {
		return "", err
	}
	at := slices.IndexFunc(stored, func(b nodeapi.StoredBackup) bool { return b.Name == name })
	if at < 0 {
		return "", fault.Usage("there is no file or scheduled backup named %s; `primetime db backups` lists them", name)
	}
	if dir, err = f.backupDir(dir); err != nil {
		return "", err
	}
	path = filepath.Join(dir, name)
	return path, f.runStep(ctx, plan.Step{Node: "backup", Text: "fetch " + name, Timeout: f.timeouts().Data.D(), Run: func(ctx context.Context, _ plan.Say) error {
		return userfs.WriteStream(path, func(file io.Writer) error {
			store, err := f.backupBucket()
			if err != nil {
				return err
			} else if store != nil {
				return store.Get(ctx, name, file)
			}
			return f.Host(stored[at].Place).Receive(ctx, nodeapi.ReadBackup, name, file)
		})
	}})
}
