package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks"
)

const leaseAnswerWait = 4 * time.Second

// share is the part of the lease that one node keeps, for as long as its connection lasts.
type share struct {
	keeper stacks.Machine
	answer nodeapi.LeaseAnswer
	beats  *io.PipeWriter
	ended  chan struct{}
}

// send does not wait for a keeper that hangs.
func (s *share) send(beat byte) { go func() { _, _ = s.beats.Write([]byte{beat}) }() }

// tenancy is one command's hold on the lease.
type tenancy struct {
	*Fleet
	holder  nodeapi.Holder
	held    atomic.Int32 // shares
	leaving chan struct{}
	lost    func(error)
}

// lease extends the store's lock to other machines. It is taken on every balancer and main database node that answers,
// so two commands exclude each other if they can both reach any one of those. lost is called if it runs out.
func (f *Fleet) lease(ctx context.Context, holder nodeapi.Holder, lost func(error)) (release func(), err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*24*time.Hour)
	shares, _ := wait.Map(f.lookouts(), func(keeper stacks.Machine) (*share, error) { return f.takeShare(ctx, keeper, holder), nil })
	shares = slices.DeleteFunc(shares, func(s *share) bool { return s == nil })
	t := &tenancy{Fleet: f, holder: holder, leaving: make(chan struct{}), lost: lost}
	go func() {
		defer cancel()
		_ = wait.Each(shares, func(s *share) error { t.keep(ctx, s); return nil })
	}()
	release = func() {
		defer cancel()
		close(t.leaving)
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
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
	return release, nil
}

// keep holds a share until the command leaves, and takes it again whenever its connection drops.
func (t *tenancy) keep(ctx context.Context, s *share) {
	for keeper := s.keeper; ; s = t.takeShare(ctx, keeper, t.holder) {
		switch {
		case s == nil:
		case s.answer.Granted:
			t.hold(s)
		case s.answer.Other != nil && !s.answer.Other.Since.Equal(t.holder.Since) && t.held.Load() == 0:
			t.lost(fmt.Errorf("this command lost touch with the nodes, and its lock passed to %s; run it again once that has ended", s.answer.Other))
		}
		select {
		case <-t.leaving:
			return
		case <-time.After(time.Second):
		}
		// A node that is on its way out must not be given the node program again.
		now, _ := t.Inventory().Find(keeper.Name)
		if state := t.state(); now.MachineSpec != keeper.MachineSpec || state.Teardown != nil || slices.Contains(state.Retired, keeper.Name) {
			return
		}
	}
}

func (t *tenancy) hold(s *share) {
	t.held.Add(1)
	defer t.held.Add(-1)
	for over := false; !over; {
		last := time.Now().Round(0) // the wall clock, because the monotonic one stands still while a laptop sleeps
		s.send(nodeapi.LeaseBeat)
		select {
		case <-t.leaving:
			s.send(nodeapi.LeaseRelease)
			<-s.ended
			return
		case <-s.ended:
			over = true
		case <-time.After(nodeapi.LeaseLife / 6):
		}
		if time.Now().Round(0).Sub(last) > nodeapi.LeaseLife {
			t.lost(errLeaseLost)
		}
	}
}

var errLeaseLost = errors.New("this command was suspended for longer than its lock lasts; run it again")

// takeShare returns nil for a node that does not answer.
func (f *Fleet) takeShare(ctx context.Context, keeper stacks.Machine, holder nodeapi.Holder) *share {
	input, beats := io.Pipe()
	answers, output := io.Pipe()
	s := &share{keeper: keeper, beats: beats, ended: make(chan struct{})}
	go func() {
		defer close(s.ended)
		defer input.Close()
		defer output.Close()
		_ = f.Host(keeper.Name).Converse(ctx, nodeapi.HoldLease, holder, input, output)
	}()
	giveUp := time.AfterFunc(leaseAnswerWait, func() { answers.Close() })
	defer giveUp.Stop()
	if json.NewDecoder(answers).Decode(&s.answer) != nil {
		beats.Close()
		return nil
	}
	return s
}
