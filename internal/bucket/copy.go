package bucket

import (
	"context"
	"crypto/md5"
	"encoding/hex"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"
)

// Copied is the outcome of CopyFolder.
type Copied struct {
	Copied  int   `json:"copied"`
	Bytes   int64 `json:"bytes"`
	Present int   `json:"already_there"`
	// Clashes are files whose name the bucket has with other content, which is kept: the app may have written it.
	Clashes []string `json:"clashes"`
	// Skipped are links, devices, and names that S3 cannot hold.
	Skipped []string `json:"skipped"`
}

const (
	copiesAtOnce = 8
	longestKey   = 1024
	// digestField holds a file's MD5, which the ETag is not for an object that is large or encrypted.
	digestField = "Primetime-Md5"
)

// CopyFolder adds a folder's files to the bucket. Run again, it sends only those that are still missing.
func (b *Bucket) CopyFolder(ctx context.Context, dir string, progress func(Copied)) (Copied, error) {
	etags, outcome := map[string]string{}, Copied{Clashes: []string{}, Skipped: []string{}}
	if err := b.List(ctx, func(object Object) { etags[object.Name] = object.etag }); err != nil {
		return outcome, err
	}
	var mu sync.Mutex
	note := func(change func()) {
		mu.Lock()
		defer mu.Unlock()
		change()
		progress(outcome)
	}
	copies, ctx := errgroup.WithContext(ctx)
	copies.SetLimit(copiesAtOnce)
	walkErr := filepath.WalkDir(dir+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		relative, _ := filepath.Rel(dir, path)
		name := filepath.ToSlash(relative)
		if !entry.Type().IsRegular() || !utf8.ValidString(name) || len(b.Prefix+name) > longestKey {
			note(func() { outcome.Skipped = append(outcome.Skipped, name) })
			return nil
		}
		copies.Go(func() error {
			size, digest, err := digestOf(path)
			etag, taken := etags[name]
			if err == nil && taken && etag != digest {
				var info minio.ObjectInfo
				info, err = b.client.StatObject(ctx, b.Name, b.Prefix+name, minio.StatObjectOptions{})
				etag = info.UserMetadata[digestField]
			} else if err == nil && !taken {
				err = b.put(ctx, name, path, map[string]string{digestField: digest})
			}
			switch {
			case err != nil:
			case !taken:
				note(func() { outcome.Copied, outcome.Bytes = outcome.Copied+1, outcome.Bytes+size })
			case etag == digest:
				note(func() { outcome.Present++ })
			default:
				note(func() { outcome.Clashes = append(outcome.Clashes, name) })
			}
			return err
		})
		return ctx.Err()
	})
	if err := copies.Wait(); err != nil {
		return outcome, err
	}
	slices.Sort(outcome.Clashes)
	return outcome, walkErr
}

func digestOf(path string) (size int64, digest string, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, "", err
	}
	defer file.Close()
	hash := md5.New()
	size, err = io.Copy(hash, file)
	return size, hex.EncodeToString(hash.Sum(nil)), err
}
