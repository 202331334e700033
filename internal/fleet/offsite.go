package fleet

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"strings"

	"github.com/primetime-cli/primetime/internal/bucket"
	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/release"
	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/internal/userfs"
)

// A scheduled teardown leaves everything in a bucket, because its own machine may be gone a moment later.

func (s settings) teardownPlace() *bucket.Settings { return s.Config.TeardownBucket(s.Secrets) }

// openTeardownPlace proves that the bucket can be written and read.
func (f *Fleet) openTeardownPlace(ctx context.Context) (*bucket.Bucket, error) {
	s := f.state().Settings
	if s.teardownPlace() == nil {
		return nil, fault.Refused("the teardown's backup needs a place that outlives both the fleet and the timer's machine; set event.backup_to to s3://BUCKET/PREFIX, and run `primetime up`")
	}
	ctx, cancel := context.WithTimeout(ctx, look)
	defer cancel()
	probe := "." + f.store.ID + ".probe"
	place, err := s.teardownPlace().Open(s.Config.Detours())
	if err == nil {
		err = cmp.Or(place.Ensure(ctx), place.Write(ctx, probe, []byte(probe)), place.Get(ctx, probe, io.Discard))
		_ = place.Remove(ctx, probe) // keys that may not delete are all the safer
	}
	if err != nil {
		return nil, fault.Refused("the teardown's backup could not be stored: %w; check event.backup_to, and the keys in the secrets file", err)
	}
	return place, nil
}

// storeOffSite counts the backup as stored only once the bucket has given back the very bytes that were proved.
func (f *Fleet) storeOffSite(ctx context.Context, place *bucket.Bucket, saved *teardown) error {
	if place == nil || saved.Backup == "" || saved.Stored != "" {
		return nil
	}
	name := filepath.Base(saved.Backup)
	return f.runStep(ctx, plan.Step{Node: "backup", Text: "store it in " + place.String() + ", and read it back", Kind: plan.Gate, Timeout: f.timeouts().Data.D(), Run: func(ctx context.Context, _ plan.Say) error {
		if err := place.Put(ctx, name, saved.Backup); err != nil {
			return err
		}
		if err := compareStored(ctx, place, name, saved.Digest); err != nil {
			return err
		}
		for _, path := range without([]string{saved.Report, saved.Logs}, "") {
			if err := place.Put(ctx, filepath.Base(path), path); err != nil {
				f.warn("%v", err)
			}
		}
		saved.Stored = place.String() + name
		return nil
	}})
}

func compareStored(ctx context.Context, place *bucket.Bucket, name, digest string) error {
	hash := sha256.New()
	if err := place.Get(ctx, name, hash); err != nil {
		return err
	} else if hex.EncodeToString(hash.Sum(nil)) != digest {
		return fmt.Errorf("%s%s is not the backup that was proved", place, name)
	}
	return nil
}

// openStored returns the bucket and the name that s3://BUCKET/PREFIX/NAME stands for.
func openStored(c *config.Config, secrets map[string]string, address string) (*bucket.Bucket, string, error) {
	folder, name := path.Split(strings.TrimPrefix(address, "s3://"))
	place, err := c.Bucket(folder, secrets).Open(c.Detours())
	return place, name, err
}

// fetchStored copies a backup from a bucket to the project's backup folder. Any other path it returns as it is.
func (f *Fleet) fetchStored(ctx context.Context, c *config.Config, secrets map[string]string, address string) (string, error) {
	if !strings.HasPrefix(address, "s3://") {
		return address, nil
	}
	place, name, err := openStored(c, secrets, address)
	dir, dirErr := f.backupDir("")
	if err := cmp.Or(err, dirErr); err != nil {
		return "", fault.Usage("%s: %w", address, err)
	}
	copied := filepath.Join(dir, name)
	return copied, f.runStep(ctx, plan.Step{Node: "backup", Text: "fetch " + address, Timeout: c.Timeouts.Data.D(), Run: func(ctx context.Context, _ plan.Say) error {
		return userfs.WriteStream(copied, func(file io.Writer) error { return place.Get(ctx, name, file) })
	}})
}

// FetchParked moves the DNS records that a scheduled teardown left in the bucket to where `down` would have put them.
func FetchParked(ctx context.Context, c *config.Config, secrets map[string]string, location store.Location) error {
	settings, path := c.TeardownBucket(secrets), parkedPath(location)
	if settings == nil || !c.UsesCDN() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, look)
	defer cancel()
	place, err := settings.Open(c.Detours())
	if err != nil {
		return err
	}
	var text bytes.Buffer
	if err := place.Get(ctx, filepath.Base(path), &text); bucket.IsMissing(err) || err == nil && text.Len() == 0 {
		return nil
	} else if err != nil {
		return fmt.Errorf("look for DNS records that a scheduled teardown has kept: %w", err)
	}
	if err := cmp.Or(userfs.MkdirIgnored(filepath.Dir(path), release.BackupPattern), userfs.WriteFile(path, text.Bytes())); err != nil {
		return err
	}
	if place.Remove(ctx, filepath.Base(path)) != nil { // the keys may not delete
		return place.Write(ctx, filepath.Base(path), nil)
	}
	return nil
}
