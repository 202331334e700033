package fleet

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/store"
)

// AuditEntry is one command that changed the fleet, or could have.
type AuditEntry struct {
	Time    time.Time `json:"time"`
	Who     string    `json:"who"`
	Command string    `json:"command"`
	Outcome string    `json:"outcome"`
	Release string    `json:"release"` // live when it ended
}

// Act runs a command under the audit log, and under the fleet-wide lease if it has the store's lock.
// It is logged before it starts too, so that a killed one leaves a trace.
func (f *Fleet) Act(ctx context.Context, line string, run func(context.Context) error) error {
	holder := store.NewHolder(f.access.Command)
	if f.unlock != nil {
		f.acting = holder.Since
		for _, machine := range f.Inventory().Machines { // while the lease is taken and the project is read
			go func(ctx context.Context) { _, _ = f.Host(machine.Name).Client(ctx) }(ctx)
		}
		var lost context.CancelCauseFunc
		ctx, lost = context.WithCancelCause(ctx)
		defer lost(nil)
		release, err := f.lease(ctx, holder, lost)
		if err != nil {
			return err
		}
		defer release()
	}
	note := func(outcome string) {
		if f.store == nil || f.state().Teardown != nil {
			return
		}
		redact := f.access.Reporter.Redact
		if err := f.store.Append(store.AuditLog, AuditEntry{holder.Since.UTC(), holder.Who, redact(line), redact(outcome), f.Release()}); err != nil {
			f.warn("the audit log was not written: %v", err) // which must not stop an incident command
		}
	}
	note("killed, or still running")
	err := run(ctx)
	outcome := "done"
	if err != nil {
		outcome, _, _ = strings.Cut("failed: "+err.Error(), "\n")
	}
	note(outcome)
	return err
}

// Audit returns the log, the oldest first.
func (f *Fleet) Audit() ([]AuditEntry, error) {
	lines, err := store.ReadLog[AuditEntry](f.store, store.AuditLog)
	latest := map[int64]AuditEntry{}
	for _, line := range lines {
		latest[line.Time.UnixNano()] = line
	}
	return append([]AuditEntry{}, slices.SortedFunc(maps.Values(latest), func(a, b AuditEntry) int { return a.Time.Compare(b.Time) })...), err
}
