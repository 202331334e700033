// Package plan holds work as a value, so that what is printed is what is run.
package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/primetime-cli/primetime/internal/fault"
)

// Step is one piece of work. It starts as soon as the steps before it and its turn allow, so one slow node holds up no other.
type Step struct {
	Node    string        `json:"node,omitempty"`
	Text    string        `json:"step"`
	Timeout time.Duration `json:"-"` // zero only for a step made of other plans
	// Needs must succeed first; After must only have ended. Nil entries stand for work that was not needed.
	Needs []*Step `json:"-"`
	After []*Step `json:"-"`
	// Ready waits for a part of another step's work, and says whether that came about.
	Ready func(context.Context) bool `json:"-"`
	// Turns, if not nil, is shared by steps of which only so many may run at once. Timeout counts from the turn.
	Turns *semaphore.Weighted                      `json:"-"`
	Kind  Kind                                     `json:"-"`
	Run   func(ctx context.Context, say Say) error `json:"-"`
}

// Kind says what a step's failure means.
type Kind int

const (
	// Ordinary failures fail the command.
	Ordinary Kind = iota
	// Gate failures mean that data would be lost by going on.
	Gate
	// Optional failures are warnings.
	Optional
)

// Say tells the user what a step is waiting for, or has found.
type Say func(format string, args ...any)

func (s *Step) String() string {
	if s.Node == "" {
		return s.Text
	}
	return s.Node + ": " + s.Text
}

// Plan is a list of steps, each after those that it waits for.
type Plan struct {
	Steps []*Step
}

// Add appends a step, and returns it for later ones to wait for.
func (p *Plan) Add(step Step) *Step {
	p.Steps = append(p.Steps, &step)
	return &step
}

// Reporter shows progress. Its methods are called concurrently.
type Reporter interface {
	Started(step *Step)
	Said(step *Step, text string)
	Ended(step *Step, took time.Duration, err error)
	Warn(text string)
}

type outcome struct {
	ended  chan struct{}
	passed bool
	err    error
}

// Run runs every step whose needs are met, and returns all the failures.
func (p *Plan) Run(ctx context.Context, reporter Reporter) error {
	outcomes := map[*Step]*outcome{}
	for _, step := range p.Steps {
		outcomes[step] = &outcome{ended: make(chan struct{})}
	}
	var all sync.WaitGroup
	for _, step := range p.Steps {
		all.Go(func() {
			result := outcomes[step]
			defer close(result.ended)
			for _, earlier := range slices.Concat(step.Needs, step.After) {
				if earlier != nil {
					<-outcomes[earlier].ended
				}
			}
			met := !slices.ContainsFunc(step.Needs, func(need *Step) bool { return need != nil && !outcomes[need].passed })
			if met && (step.Ready == nil || step.Ready(ctx)) && ctx.Err() == nil {
				result.err = step.run(ctx, reporter)
				result.passed = result.err == nil
			}
		})
	}
	all.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	var failures []error
	for _, step := range p.Steps {
		failures = append(failures, outcomes[step].err)
	}
	return errors.Join(failures...)
}

func (s *Step) run(ctx context.Context, reporter Reporter) error {
	if s.Turns != nil {
		if err := s.Turns.Acquire(ctx, 1); err != nil {
			return err
		}
		defer s.Turns.Release(1)
	}
	stepCtx := ctx
	if s.Timeout > 0 {
		var cancel context.CancelFunc
		stepCtx, cancel = context.WithTimeoutCause(ctx, s.Timeout, errNoAnswer)
		defer cancel()
	}
	began := time.Now()
	reporter.Started(s)
	err := s.Run(stepCtx, func(format string, args ...any) { reporter.Said(s, fmt.Sprintf(format, args...)) })
	reporter.Ended(s, time.Since(began), err)
	if err == nil {
		return nil
	}
	if ctx.Err() == nil && stepCtx.Err() != nil {
		err = fmt.Errorf("gave up after %s: %w", s.Timeout, err)
	}
	switch err = fmt.Errorf("%s: %w", s, err); s.Kind {
	case Gate:
		return fault.Refused("%w", err)
	case Optional:
		reporter.Warn(err.Error())
		return nil
	default:
		return err
	}
}

var errNoAnswer = errors.New("no answer")
