package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/internal/timetable"
)

// Only the first of these is written under the lock.
const (
	progressFile  = "schedule"
	postponedFile = "postponed"
	timerFile     = "timer"
	toldFile      = "told"
)

// Timer is the last that was heard of a timer or a workflow.
type Timer struct {
	Who   string    `json:"who"`
	Heard time.Time `json:"heard"`
}

// timerLife allows for a CI service, whose scheduled runs come late.
const timerLife = 30 * time.Minute

// Schedule is the fleet's schedule, and how far it has got.
type Schedule struct {
	Zone      string            `json:"timezone"`
	Steps     []ScheduledStep   `json:"steps"`
	Autoscale *config.Autoscale `json:"autoscale,omitempty"`
	Timer     Timer             `json:"timer,omitzero"`
	Armed     bool              `json:"armed"`
	BackupTo  string            `json:"backup_to,omitempty"`
}

// ScheduledStep is a step and where it stands.
type ScheduledStep struct {
	config.TimedStep
	Outcome string `json:"outcome"`
}

// situation leaves out what only the nodes know.
func (f *Fleet) situation() (timetable.Situation, error) {
	state := f.state()
	s := timetable.Situation{Now: time.Now(), Config: &state.Settings.Config, Late: state.Late, ScaledUp: state.ScaledUp, Closed: state.Teardown != nil}
	s.Web, s.Done = max(state.Web, f.Inventory().Count(mainWeb)), map[string]time.Time{}
	_, err := f.store.Load(progressFile, &s.Progress)
	_, postponedErr := f.store.Load(postponedFile, &s.Postponed)
	return s, errors.Join(err, postponedErr)
}

// timedSteps is a config's schedule, with the teardown where a postponement has put it.
func (f *Fleet) timedSteps(c *config.Config) []config.TimedStep {
	s := timetable.Situation{Config: c}
	if f.store != nil {
		_, _ = f.store.Load(postponedFile, &s.Postponed) // `schedule` reports one that cannot be read
	}
	return s.Steps()
}

// Schedule asks no node.
func (f *Fleet) Schedule() (Schedule, error) {
	s, err := f.situation()
	schedule := Schedule{Zone: s.Config.Event.Timezone, Steps: []ScheduledStep{}, Autoscale: s.Config.Event.Autoscale}
	for _, step := range s.Steps() {
		schedule.Steps = append(schedule.Steps, ScheduledStep{step, s.Outcome(step)})
	}
	if place := f.state().Settings.teardownPlace(); place != nil {
		schedule.BackupTo = place.String()
	}
	_, timerErr := f.store.Load(timerFile, &schedule.Timer)
	schedule.Armed = time.Since(schedule.Timer.Heard) < timerLife
	return schedule, errors.Join(err, timerErr)
}

// ScheduleDiffers reports whether a project has edits to its event that the fleet has not taken.
func (f *Fleet) ScheduleDiffers(project *config.Project) bool {
	return nodeapi.Fingerprint(project.Event) != nodeapi.Fingerprint(f.state().Settings.Config.Event)
}

// NoteTimer records that a timer is at work.
func (f *Fleet) NoteTimer(kind string) error {
	return f.store.Save(timerFile, Timer{kind + " of " + store.NewHolder("").Who, time.Now().UTC()})
}

// ForgetTimer records that it no longer is.
func (f *Fleet) ForgetTimer() error { return f.store.Save(timerFile, Timer{}) }

// Postpone moves the teardown: by a length of time, or to a time that is not before the config's. It needs no lock.
func (f *Fleet) Postpone(when string) (time.Time, error) {
	s, err := f.situation()
	teardown, scheduled := s.Teardown()
	if err := errors.Join(err, f.refuseDuringTeardown()); err != nil {
		return time.Time{}, err
	} else if !scheduled {
		return time.Time{}, fault.Usage("%s has no teardown ahead of it; see `primetime schedule show`", f.Name())
	}
	var by config.Duration
	until, err := s.Config.EventTime(when)
	if by.UnmarshalText([]byte(when)) == nil {
		until, err = s.Earliest(teardown).Add(by.D()).Truncate(time.Second), nil
	}
	planned := s.Config.Steps()[len(s.Steps())-1].At
	switch {
	case err != nil:
		return until, fault.Usage("%w. Or give hours and minutes, such as 48h or 90m", err)
	case until.Before(planned) || !until.After(s.Now):
		return until, fault.Usage("that is past, or before the config's teardown of %s; to end the fleet sooner, run `primetime down`", planned.Format(whenLayout))
	case until.Sub(planned) > mostPostponed:
		return until, fault.Usage("%s is over 30 days after the config's teardown; if you mean it, edit event.schedule and run `primetime up`", until.Format(whenLayout))
	}
	return until, f.store.Save(postponedFile, timetable.Postponement{From: planned, To: until})
}

// mostPostponed catches a slip in the year, for which a fleet would go on billing.
const mostPostponed = 30 * 24 * time.Hour

const whenLayout = "Mon 2006-01-02 15:04 MST"

// Decide says what the schedule calls for now. It asks the nodes only if the answer could depend on them.
func (f *Fleet) Decide(ctx context.Context) (timetable.Decision, error) {
	s, err := f.situation()
	if err != nil {
		return timetable.Decision{}, err
	}
	if decision := s.Decide(); decision.Action == timetable.Nothing && s.Config.Event.Autoscale == nil {
		return decision, nil
	}
	status := f.Status(ctx)
	s.Traffic, s.Emergency, s.Closed = status.Traffic, status.Emergency || f.InEmergency(), s.Closed || status.closed
	return s.Decide(), nil
}

// Describe puts a step in words.
func Describe(step config.TimedStep) string {
	if step.Down {
		return "the teardown of " + step.At.Format(whenLayout)
	}
	return fmt.Sprintf("the step to %d web nodes of %s", step.Scale, step.At.Format(whenLayout))
}

// AlertOnce does not repeat a subject within an hour, however many runs meet with it.
func (f *Fleet) AlertOnce(ctx context.Context, subject, body string) error {
	told := map[string]time.Time{}
	if _, err := f.store.Load(toldFile, &told); err != nil || time.Since(told[subject]) < time.Hour {
		return err
	}
	if err := f.Alert(ctx, subject, body); err != nil {
		return err
	}
	maps.DeleteFunc(told, func(_ string, when time.Time) bool { return time.Since(when) > time.Hour })
	told[subject] = time.Now()
	return f.store.Save(toldFile, told)
}

// Carry does what was decided, and alerts of how it went. The caller has the lock, and decided under it.
func (f *Fleet) Carry(ctx context.Context, d timetable.Decision) error {
	f.unattended = true
	s, err := f.situation()
	if err != nil {
		return err
	}
	switch d.Action {
	case timetable.Warn:
		body := "The site will be closed, its data saved, and every node destroyed.\nTo keep it longer: primetime schedule postpone 6h"
		if _, err := f.openTeardownPlace(ctx); err != nil {
			body += "\n\nAs things are it will be refused: " + err.Error()
		}
		if err := f.Alert(ctx, "The fleet will be torn down at "+s.Earliest(d.Step).Format(whenLayout), body); err != nil {
			return fmt.Errorf("%w\nThere is no teardown without a warning", err)
		}
		s.Warned, s.WarnedOf = s.Now, d.Step.At
	case timetable.Down:
		return f.tearDownOnTime(ctx, s, d.Step)
	default:
		if err := f.Scale(ctx, d.Nodes, false); err != nil {
			return errors.Join(err, f.AlertOnce(ctx, fmt.Sprintf("Scaling to %d web nodes has failed", d.Nodes), err.Error()+"\n\nThe next run tries again."))
		}
		if s.Scaled = time.Now(); d.Nodes > s.Web {
			s.Grown = s.Scaled
		}
		if d.Action == timetable.Scale {
			s.Done[timetable.Key(d.Step)], d.Reason = s.Scaled, "this was "+Describe(d.Step)
		}
		defer func() {
			if err := f.Alert(ctx, fmt.Sprintf("The fleet now has %d web nodes", d.Nodes), fmt.Sprintf("It had %d: %s.", s.Web, d.Reason)); err != nil {
				f.warn("%v", err)
			}
		}()
	}
	return f.store.Save(progressFile, s.Progress)
}

func (f *Fleet) tearDownOnTime(ctx context.Context, s timetable.Situation, step config.TimedStep) error {
	place, err := f.openTeardownPlace(ctx)
	var saved Saved
	if err == nil {
		saved, err = f.Down(ctx, DownOptions{bucket: place, lastWord: func() error {
			now, err := f.situation()
			if teardown, _ := now.Teardown(); err == nil && teardown.At.After(step.At) {
				return errors.New("the teardown has just been postponed")
			}
			return err
		}})
	}
	if err != nil {
		next := "The next run tries again."
		if f.state().Teardown == nil { // trying at every run would close the site at every run
			next, s.WarnedOf = "The fleet and its data are kept. The teardown is announced and tried again, unless you postpone it.", time.Time{}
			err = errors.Join(err, f.store.Save(progressFile, s.Progress))
		}
		return errors.Join(err, f.AlertOnce(ctx, "The teardown has failed", err.Error()+"\n\n"+next))
	}
	body := "It held no data."
	if saved.Stored != "" {
		body = fmt.Sprintf("Its backup has %d tables, %d rows and %d files, and lies beside its report and logs. To bring it back:\nprimetime up --restore %s", saved.Tables, saved.Rows, saved.Files, saved.Stored)
	}
	if saved.Parked {
		body += "\n\nVisitors get the CDN's emergency page. Once the old host has the final data, run: primetime dns restore"
	}
	f.access.Reporter.Println(body)
	if err := f.Alert(ctx, "The fleet is torn down", body); err != nil {
		f.warn("%v", err)
	}
	return nil
}

// PrepareTimer refuses a schedule that could not be kept with nobody there, and proves the way that alerts take.
func (f *Fleet) PrepareTimer(ctx context.Context, project *config.Project) error {
	s, err := f.situation()
	_, tearsDown := s.Teardown()
	switch {
	case err != nil:
		return err
	case f.ScheduleDiffers(project):
		return fault.Refused("the config's event is not the one that the fleet has; first run `primetime up`")
	case s.Config.Event.Autoscale == nil && len(s.Steps()) == 0:
		return fault.Usage("there is nothing to arm; add event.schedule or event.autoscale, and run `primetime up`")
	case !f.state().Settings.alertsReachPeople():
		return fault.Refused("alerts would reach nobody; %s", alertsRemedy)
	case tearsDown:
		if _, err := f.openTeardownPlace(ctx); err != nil {
			return err
		}
	}
	return f.Alert(ctx, "The schedule is being armed", "Alerts will arrive this way.")
}

const alertsRemedy = "set mail.provider and mail.reports_to, or alerts.webhook_secret, and run `primetime up`"
