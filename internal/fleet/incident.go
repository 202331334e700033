package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/health"
	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/runbooks"
)

// Diagnosis is the fleet's status, with the stage of a move among its symptoms.
func (f *Fleet) Diagnosis(ctx context.Context) Status {
	status, state := f.Status(ctx), f.state()
	steps := slices.DeleteFunc(state.Settings.Config.Steps(), func(step config.TimedStep) bool { return step.Down })
	switch cutOver := state.cutOver(); {
	case state.Standby:
		status.Symptoms = append(status.Symptoms, health.Symptom{Subject: health.MoveIn, Text: "the fleet is in standby"})
	case state.CDN != nil && !cutOver && !status.closed:
		status.Symptoms = append(status.Symptoms, health.Symptom{Subject: health.MoveIn, Text: "DNS still leads to the old host"})
	case (cutOver || state.Loads > 0) && len(steps) > 0 && time.Since(steps[len(steps)-1].At) > 0 && steps[len(steps)-1].Scale < state.Settings.Config.PeakWeb():
		status.Symptoms = append(status.Symptoms, health.Symptom{Subject: health.MoveBack, Text: "the schedule's last scale-down has passed, and the fleet still has the site's data"})
	}
	return status
}

// RunbookInputs are the facts that every runbook is given. node is the one that it is about, if any.
func (f *Fleet) RunbookInputs(status Status, node string) map[string]string {
	state := f.state()
	backups, _ := f.backupDir("") // a step that writes there says why it cannot
	yes := func(is bool) string { return map[bool]string{true: "yes"}[is] }
	inputs := map[string]string{
		"WEB_NODES": strconv.Itoa(state.Web), "RELEASE": status.Release, "NODE": node, "OTHER": "", "ROOM_RATE": "", "DOWN_DATABASE_NODES": "", "BACKUPS": backups,
		"HAS_CDN": yes(state.CDN != nil), "HAS_JOBS": yes(state.Settings.Config.App.MoveJobs != ""),
	}
	if room := status.Traffic.Room; room != nil {
		inputs["ROOM_RATE"] = fmt.Sprintf("%.0f", 60*room.Rate.PerSecond())
	}
	for _, other := range slices.Backward(status.Nodes) {
		if other.Kind == topology.DB && !other.Healthy {
			inputs["DOWN_DATABASE_NODES"] = strings.TrimSpace(other.Name + " " + inputs["DOWN_DATABASE_NODES"])
		}
		if other.Role == mainWeb.Label() && other.Healthy && !other.Drained && other.Name != node {
			inputs["OTHER"] = other.Name
		}
	}
	return inputs
}

// RunbookProgress returns the last run, which has no Values if there was none.
func (f *Fleet) RunbookProgress(name string) (progress runbooks.Progress, err error) {
	_, err = f.store.Load("runbook-"+name, &progress)
	return progress, err
}

// RunbookMarks are the inputs that a person may change between two tries. They are read afresh, since a runbook's
// commands change them too.
func (f *Fleet) RunbookMarks() (map[string]string, error) {
	var fresh record
	orders, err := f.roomOrders()
	err = errors.Join(err, f.store.Require(recordFile, &fresh))
	return map[string]string{"WEB_NODES": strconv.Itoa(fresh.Web), "RELEASE": fresh.Settings.Release.Version, "ROOM_RATE": string(orders.Rate)}, err
}

// SaveRunbookProgress keeps it in the store, so that a colleague can take a run up.
func (f *Fleet) SaveRunbookProgress(name string, progress runbooks.Progress, outcome runbooks.Outcome) (err error) {
	if progress.Left = nil; outcome == runbooks.Stopped {
		if progress.Left, err = f.RunbookMarks(); err != nil {
			progress.Left = nil
		}
	}
	return f.store.Save("runbook-"+name, progress)
}

// Gone reports whether another command has torn the fleet down since it was opened.
func (f *Fleet) Gone() bool {
	_, err := store.Open(f.access.Location)
	return errors.Is(err, store.ErrNoFleet)
}
