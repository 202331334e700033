package plan

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/primetime-cli/primetime/internal/fault"
)

type log struct {
	sync.Mutex
	started, warnings []string
}

func (l *log) Started(step *Step) {
	l.Lock()
	defer l.Unlock()
	l.started = append(l.started, step.Text)
}

func (l *log) Warn(text string)                { l.warnings = append(l.warnings, text) }
func (*log) Said(*Step, string)                {}
func (*log) Ended(*Step, time.Duration, error) {}

func TestAFailureStopsOnlyWhatNeedsIt(t *testing.T) {
	pass := func(context.Context, Say) error { return nil }
	p, seen := &Plan{}, &log{}
	hung := p.Add(Step{Node: "web-2", Text: "hung", Timeout: time.Millisecond, Kind: Gate, Run: func(ctx context.Context, _ Say) error {
		<-ctx.Done()
		return context.Cause(ctx)
	}})
	skipped := p.Add(Step{Text: "skipped", Needs: []*Step{hung}, Run: pass})
	p.Add(Step{Text: "also skipped", Needs: []*Step{skipped}, Run: pass})
	optional := p.Add(Step{Text: "optional", After: []*Step{skipped}, Kind: Optional, Run: func(context.Context, Say) error { return errors.New("no") }})
	p.Add(Step{Text: "last", Needs: []*Step{nil, optional}, Run: pass})

	err := p.Run(t.Context(), seen)
	if !slices.Equal(seen.started, []string{"hung", "optional", "last"}) || !slices.Equal(seen.warnings, []string{"optional: no"}) {
		t.Errorf("started %q, warned %q", seen.started, seen.warnings)
	}
	if fault.ExitCode(err) != fault.ExitRefused || !strings.HasPrefix(err.Error(), "web-2: hung: gave up after 1ms") {
		t.Errorf("got %v", err)
	}
}

func TestStepsTakeTurnsAndAreTimedFromTheirOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, turns, began := &Plan{}, semaphore.NewWeighted(2), time.Now()
		for range 10 {
			p.Add(Step{Turns: turns, Timeout: 2 * time.Second, Run: func(ctx context.Context, _ Say) error {
				time.Sleep(time.Second)
				return ctx.Err()
			}})
		}
		if err := p.Run(t.Context(), &log{}); err != nil || time.Since(began) != 5*time.Second {
			t.Errorf("got %v after %s, want five rounds of two", err, time.Since(began))
		}
	})
}
