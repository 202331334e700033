package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/primetime-cli/primetime/internal/bucket"
	"github.com/primetime-cli/primetime/internal/config"
)

const callTimeout = 20 * time.Second

// Shared is a shelf in a bucket. A log is a folder there, with an object for each line.
type Shared struct {
	bucket *bucket.Bucket
	// leasedUntil is on the wall clock, which unlike the monotonic one runs on while a laptop sleeps.
	leasedUntil atomic.Pointer[time.Time]
}

// Share returns a fleet's place in a bucket.
func Share(place *bucket.Bucket, name, environment string) *Shared {
	return &Shared{bucket: place.Below(name + "." + environment)}
}

// tombstone tells a colleague who still has a fleet's key that it was torn down, not lost.
func tombstone(id string) string { return "gone/" + id }

func briefly(call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	err := call(ctx)
	if err != nil && !bucket.IsMissing(err) {
		return fmt.Errorf("%w\nThe state's bucket must exist, and open to the keys in %s and %s", err, config.StateAccessVariable, config.StateSecretVariable)
	}
	return err
}

func (s *Shared) path(name string) string { return s.bucket.String() + name }

func (s *Shared) read(name string) ([]byte, error) {
	var content bytes.Buffer
	err := briefly(func(ctx context.Context) error { return s.bucket.Get(ctx, name, &content) })
	if bucket.IsMissing(err) {
		return nil, fs.ErrNotExist
	}
	return content.Bytes(), err
}

var errLeaseLost = errors.New("this command could not renew its lock in time, and another may have it now; run it again")

// change refuses once a lease has run out.
func (s *Shared) change(call func(context.Context) error) error {
	if until := s.leasedUntil.Load(); until != nil && time.Now().After(*until) {
		return errLeaseLost
	}
	return briefly(call)
}

func (s *Shared) write(name string, data []byte) error {
	return s.change(func(ctx context.Context) error { return s.bucket.Write(ctx, name, data) })
}

func (s *Shared) remove(name string) error {
	return s.change(func(ctx context.Context) error { return s.bucket.Remove(ctx, name) })
}

// began anchors the monotonic clock, so that one command's lines keep their order whatever the wall clock does.
var began = time.Now()

func (s *Shared) appendLine(name string, line []byte) error {
	return s.write(fmt.Sprintf("%s/%d-%s", name, began.UnixNano()+int64(time.Since(began)), rand.Text()[:8]), line)
}

// list names objects from the top of the shelf. An empty folder stands for all.
func (s *Shared) list(folder string) (objects []bucket.Object, err error) {
	place := s.bucket
	if folder != "" {
		place, folder = place.Below(folder), folder+"/"
	}
	err = briefly(func(ctx context.Context) error {
		return place.List(ctx, func(object bucket.Object) {
			object.Name = folder + object.Name
			objects = append(objects, object)
		})
	})
	return objects, err
}

func each(objects []bucket.Object, work func(i int, name string) error) error {
	var all errgroup.Group
	all.SetLimit(32)
	for i, object := range objects {
		all.Go(func() error { return work(i, object.Name) })
	}
	return all.Wait()
}

func (s *Shared) lines(name string) ([][]byte, error) {
	objects, err := s.list(name)
	if err != nil {
		return nil, err
	}
	lines := make([][]byte, len(objects))
	err = each(objects, func(i int, name string) (err error) {
		lines[i], err = s.read(name)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) { // the log is being removed
		return nil, nil
	}
	return lines, err
}

func (s *Shared) removeLog(name string) error {
	objects, err := s.list(name)
	objects = slices.DeleteFunc(objects, func(object bucket.Object) bool {
		return strings.HasPrefix(object.Name, lockFile+"/") || strings.HasPrefix(object.Name, tombstone(""))
	})
	return errors.Join(err, each(objects, func(_ int, name string) error { return s.remove(name) }))
}

func (s *Shared) clear() error { return s.removeLog("") }
