package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks"
)

const leaseAnswerWait = 4 * time.Second

// share is the part of the lease that one node keeps.
type share struct {
	answer nodeapi.LeaseAnswer
	beats  *io.PipeWriter
	ended  chan struct{}
}

// lease extends the store's lock to other machines. It is taken on every balancer and main database node that answers,
// so two commands exclude each other if they can both reach any one of those. lost is called if it runs out.
func (f *Fleet) lease(ctx context.Context, holder nodeapi.Holder, lost func(error)) (release func(), err error) {
	held, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*24*time.Hour)
	shares, _ := wait.Map(f.lookouts(), func(keeper stacks.Machine) (*share, error) { return f.takeShare(held, keeper.Name, holder), nil })
	shares = slices.DeleteFunc(shares, func(s *share) bool { return s == nil })
	send := func(beat byte) {
		for _, s := range shares {
			go func() { _, _ = s.beats.Write([]byte{beat}) }() // a keeper may have died; the others still hold
		}
	}
	release = func() {
		defer cancel()
		send(nodeapi.LeaseRelease)
		patience := time.NewTimer(time.Second)
		for _, s := range shares {
			select {
			case <-s.ended:
			case <-patience.C:
				return
			}
		}
	}
	var dead *nodeapi.Holder
	for _, s := range shares {
		if other := s.answer.Other; !s.answer.Granted {
			release()
			return nil, store.Locked(other)
		} else if other != nil {
			dead = other
		}
	}
	if dead != nil {
		f.access.Reporter.Println("Taking over the lock from " + dead.String() + ", which is no longer running.")
	}
	go func() {
		// The wall clock, because the monotonic one stands still while a laptop sleeps.
		for last := time.Now().Round(0); held.Err() == nil; last = time.Now().Round(0) {
			send(nodeapi.LeaseBeat)
			if time.Sleep(nodeapi.LeaseLife / 6); len(shares) > 0 && time.Now().Round(0).Sub(last) > nodeapi.LeaseLife {
				lost(errLeaseLost)
			}
		}
	}()
	return release, nil
}

var errLeaseLost = errors.New("this command was suspended for longer than its lock lasts; run it again")

// takeShare returns nil for a node that does not answer.
func (f *Fleet) takeShare(ctx context.Context, name string, holder nodeapi.Holder) *share {
	input, beats := io.Pipe()
	answers, output := io.Pipe()
	s := &share{beats: beats, ended: make(chan struct{})}
	go func() {
		defer close(s.ended)
		defer input.Close()
		defer output.Close()
		_ = f.Host(name).Converse(ctx, nodeapi.HoldLease, holder, input, output)
	}()
	giveUp := time.AfterFunc(leaseAnswerWait, func() { answers.Close() })
	defer giveUp.Stop()
	if json.NewDecoder(answers).Decode(&s.answer) != nil {
		beats.Close()
		return nil
	}
	return s
}
