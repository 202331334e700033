package store

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	mathrand "math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/primetime-cli/primetime/internal/bucket"
	"github.com/primetime-cli/primetime/internal/nodeapi"
)

// claim is one command's bid for the lock. A bid wins if a listing made after it shows no other that is alive.
// That needs no conditional write, which not every store has, and no clock but the store's.
type claim struct {
	nodeapi.Holder
	Won bool `json:"won"`
}

func (s *Shared) lease(holder nodeapi.Holder) (release func(), err error) {
	name := lockFile + "/" + rand.Text()
	bid := func(won bool) error {
		sent := time.Now().Round(0)
		text, _ := json.Marshal(claim{holder, won})
		err := s.write(name, text)
		if err == nil && won {
			s.leasedUntil.Store(new(sent.Add(nodeapi.LeaseLife - 5*time.Second)))
		}
		return err
	}
	withdraw := func() { _ = briefly(func(ctx context.Context) error { return s.bucket.Remove(ctx, name) }) } // else it runs out
	for attempt := 0; ; attempt++ {
		err := bid(false)
		var rival *claim
		if err == nil {
			rival, err = s.rival(name, holder)
		}
		if err == nil && rival == nil {
			if err = bid(true); err == nil {
				break
			}
		}
		if withdraw(); err != nil {
			return nil, err
		} else if rival.Won || attempt == 8 {
			return nil, Locked(&rival.Holder)
		}
		time.Sleep(mathrand.N(time.Duration(attempt+1) * 200 * time.Millisecond))
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stop:
				return
			case <-time.After(nodeapi.LeaseLife / 6):
				_ = bid(true) // if it keeps failing, so does the command's next write
			}
		}
	}()
	return func() {
		close(stop)
		<-stopped
		withdraw()
	}, nil
}

// rival returns another live claim, the winner's if there is one, and removes the dead.
func (s *Shared) rival(own string, holder nodeapi.Holder) (rival *claim, err error) {
	objects, err := s.list(lockFile)
	at := slices.IndexFunc(objects, func(object bucket.Object) bool { return object.Name == own })
	if at < 0 {
		return nil, errors.Join(err, errors.New(s.path("")+" does not list what was just written to it, and so cannot hold a lock"))
	}
	for _, object := range objects {
		if object.Name == own {
			continue
		}
		var other claim
		text, err := s.read(object.Name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		_ = json.Unmarshal(text, &other) // one that cannot be read still counts until it runs out
		ended := other.Who == holder.Who && errors.Is(syscall.Kill(other.PID, 0), syscall.ESRCH)
		if ended || objects[at].Modified.Sub(object.Modified) > nodeapi.LeaseLife {
			if err := s.remove(object.Name); err != nil {
				return nil, err
			}
		} else if rival == nil || other.Won {
			rival = &other
		}
	}
	return rival, nil
}
