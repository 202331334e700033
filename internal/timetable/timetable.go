// Package timetable decides what the event's schedule calls for. It does no input or output, and is given the time.
package timetable

import (
	"fmt"
	"slices"
	"time"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/health"
)

// Key identifies a step. An edit to it makes another step.
func Key(step config.TimedStep) string { return fmt.Sprintf("%d/%d", step.At.Unix(), step.Scale) }

// Progress is what the runners have done. It is stored.
type Progress struct {
	Done map[string]time.Time `json:"done"`
	// Warned is when people were told of the teardown at WarnedOf.
	Warned   time.Time `json:"warned"`
	WarnedOf time.Time `json:"warned_of"`
	// Scaled is when a runner last changed the count, and Grown when it last raised it.
	Scaled time.Time `json:"scaled"`
	Grown  time.Time `json:"grown"`
}

// Postponement moves the teardown that the config has at From. An edit to that time ends it. It is stored.
type Postponement struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

// Situation is all that a decision depends on.
type Situation struct {
	Now    time.Time
	Config *config.Config
	Progress
	// Late lists the steps whose time had passed before they reached the fleet.
	Late      []string
	Postponed Postponement
	Web       int
	// ScaledUp is when a person last added web nodes.
	ScaledUp  time.Time
	Emergency bool
	// Closed means that the site is shut for a teardown, so that no traffic can be lost by finishing it.
	Closed  bool
	Traffic health.Summary
}

// Action is what to do.
type Action string

// Defer is a step that is due, and must wait.
const (
	Nothing   Action = "nothing"
	Scale     Action = "scale"
	Autoscale Action = "autoscale"
	Warn      Action = "warn"
	Defer     Action = "defer"
	Down      Action = "down"
)

// Decision is an action, with its step or its reason.
type Decision struct {
	Action Action           `json:"action"`
	Step   config.TimedStep `json:"step,omitzero"`
	Nodes  int              `json:"nodes,omitempty"`
	Reason string           `json:"reason,omitempty"`
}

// Acts reports whether there is something to carry out.
func (d Decision) Acts() bool { return d.Action != Nothing && d.Action != Defer }

// Steps is the schedule, with its teardown where any postponement has put it.
func (s Situation) Steps() []config.TimedStep {
	steps := s.Config.Steps()
	if last := len(steps) - 1; last >= 0 && steps[last].Down && s.Postponed.From.Equal(steps[last].At) {
		steps[last].At = s.Postponed.To.In(s.Config.Zone())
	}
	return steps
}

// Teardown returns the teardown that is still to come, if there is one.
func (s Situation) Teardown() (config.TimedStep, bool) {
	steps := s.Steps()
	if len(steps) == 0 {
		return config.TimedStep{}, false
	}
	last := steps[len(steps)-1]
	return last, last.Down && !slices.Contains(s.Late, Key(last))
}

// Earliest is the soonest that the teardown can begin, since its warning must have its whole time.
func (s Situation) Earliest(teardown config.TimedStep) time.Time {
	warned := s.Now
	if s.WarnedOf.Equal(teardown.At) {
		warned = s.Warned
	}
	if fair := warned.Add(s.Config.Event.Warning.D()); fair.After(teardown.At) {
		return fair.In(s.Config.Zone())
	}
	return teardown.At
}

// current returns the latest scale step whose time has come, and whether it raises the count that went before. One
// that repeats the count may lead into an airing, and so counts as raising it, unless it is the last.
func (s Situation) current() (step config.TimedStep, raises bool) {
	planned := s.Config.Web.Nodes
	scalings := slices.DeleteFunc(slices.Clone(s.Steps()), func(step config.TimedStep) bool { return step.Down })
	for i, next := range scalings {
		if !next.At.After(s.Now) {
			step, raises, planned = next, next.Scale > planned || next.Scale == planned && i < len(scalings)-1, next.Scale
		}
	}
	return step, raises
}

// Outcome says where a step stands.
func (s Situation) Outcome(step config.TimedStep) string {
	current, _ := s.current()
	switch done, isDone := s.Done[Key(step)]; {
	case isDone:
		return "done at " + done.In(s.Config.Zone()).Format(time.DateTime)
	case slices.Contains(s.Late, Key(step)):
		return "skipped: its time had passed when it was added"
	case step.Down && step.At.After(s.Now) && step.At.Equal(s.Postponed.To):
		return fmt.Sprintf("in %s, postponed from %s", step.At.Sub(s.Now).Round(time.Second), s.Postponed.From.In(s.Config.Zone()).Format(time.DateTime))
	case step.At.After(s.Now):
		return "in " + step.At.Sub(s.Now).Round(time.Second).String()
	case !step.Down && step.At.Before(current.At):
		return "skipped: a later step overtook it"
	}
	return Due
}

// Due is the outcome of a step that the next run is to do.
const Due = "due"

// Decide returns one action. After it is done, another may be due.
func (s Situation) Decide() Decision {
	teardown, tearsDown := s.Teardown()
	ending := tearsDown && !teardown.At.After(s.Now)
	waiting := Decision{Action: Nothing}
	if tearsDown && !s.WarnedOf.Equal(teardown.At) && !teardown.At.Add(-s.Config.Event.Warning.D()).After(s.Now) {
		waiting = Decision{Action: Warn, Step: teardown}
	} else if tearsDown && !s.Earliest(teardown).After(s.Now) {
		reason := s.objection(0)
		if reason == "" || s.Closed {
			return Decision{Action: Down, Step: teardown}
		}
		waiting = Decision{Action: Defer, Step: teardown, Reason: reason}
	}
	step, raises := s.current()
	_, done := s.Done[Key(step)]
	switch {
	case step.Scale == 0 || done || slices.Contains(s.Late, Key(step)) || s.Closed && (ending || waiting.Action == Warn):
	case step.Scale >= s.Web || raises:
		if !ending { // nodes for an event that is over
			return Decision{Action: Scale, Step: step, Nodes: max(step.Scale, s.Web)}
		}
	case s.objection(step.Scale) == "":
		return Decision{Action: Scale, Step: step, Nodes: step.Scale}
	case waiting.Action == Nothing:
		waiting = Decision{Action: Defer, Step: step, Reason: s.objection(step.Scale)}
	}
	if auto := s.autoscale(step.Scale); auto.Action != Nothing && !s.Closed && (auto.Nodes > s.Web || waiting.Action == Nothing) && waiting.Action != Warn {
		return auto
	}
	return waiting
}

// objection is why web nodes must not be cut to a count just now. It is empty if they may.
func (s Situation) objection(nodes int) string {
	const fullest = 0.7
	t, event := s.Traffic, s.Config.Event
	switch {
	case s.Emergency:
		return "the emergency page is on"
	case s.Now.Sub(s.ScaledUp) < event.Hold.D():
		return "someone added web nodes at " + s.ScaledUp.In(s.Config.Zone()).Format("15:04") + ", within event.hold"
	case !t.Known:
		return "no balancer says how much traffic there is"
	case max(t.Requests, t.LastMinute) > event.Busy.PerSecond():
		return fmt.Sprintf("the site is busy: %.0f requests a second, and event.busy is %s", max(t.Requests, t.LastMinute), event.Busy)
	case t.Overloaded() || t.Room != nil && t.Room.Waiting > 0:
		return "the site is busy: visitors are queueing"
	case nodes > 0 && t.AppRequests > 0 && t.Load*float64(t.Web) > fullest*float64(nodes):
		return fmt.Sprintf("the site is busy: its work would fill %.1f nodes", t.Load*float64(t.Web))
	}
	return ""
}

// settling is how long a new count is given before it is judged: the vitals must be of the new nodes alone.
const settling = 30 * time.Second

// autoscale never goes below the count that the schedule has set.
func (s Situation) autoscale(scheduled int) Decision {
	bounds, t := s.Config.Event.Autoscale, s.Traffic
	if bounds == nil || s.Now.Sub(s.Scaled) < settling {
		return Decision{Action: Nothing}
	}
	floor := max(bounds.Min, scheduled)
	fewer := max(floor, s.Web-max(1, s.Web/4))
	switch {
	case s.Web < bounds.Min:
		return Decision{Action: Autoscale, Nodes: bounds.Min, Reason: "the fleet is below event.autoscale.min"}
	case t.Overloaded() && s.Web < bounds.Max:
		return Decision{Action: Autoscale, Nodes: min(bounds.Max, s.Web+(s.Web+1)/2), Reason: fmt.Sprintf("%.0f requests are queueing for the app", t.Queued)}
	case fewer < s.Web && s.Now.Sub(s.Grown) >= s.Config.Event.Hold.D() && s.objection(fewer) == "":
		return Decision{Action: Autoscale, Nodes: fewer, Reason: "the site is quiet"}
	}
	return Decision{Action: Nothing}
}
