package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/bucket"
	"github.com/primetime-cli/primetime/internal/room"
)

// Event is when the fleet grows, shrinks and goes. Its time zone is also cron's.
type Event struct {
	Timezone  string      `json:"timezone" jsonschema:"The zone of the schedule and of cron, such as America/Chicago. Required with a schedule"`
	Schedule  []EventStep `json:"schedule" jsonschema:"Up to 200 steps"`
	Autoscale *Autoscale  `json:"autoscale" jsonschema:"Add and remove web nodes as requests queue"`
	Busy      room.Rate   `json:"busy" jsonschema:"No node is removed while the balancers answer more requests than this"`
	Hold      Duration    `json:"hold" jsonschema:"Nor for this long after someone has added web nodes"`
	Warning   Duration    `json:"warning" jsonschema:"The least time from a teardown's alert to the teardown"`
	BackupTo  string      `json:"backup_to" jsonschema:"s3://BUCKET/PREFIX, where a teardown leaves the data. By default backups.to, if that is a bucket"`
}

// EventStep is one timed change to the fleet.
type EventStep struct {
	At    string `json:"at" jsonschema:"Required. A time such as 2027-03-05 17:00"`
	Scale int    `json:"scale" jsonschema:"The number of web nodes to go to"`
	Down  bool   `json:"down" jsonschema:"Tear the fleet down, in place of scale"`
}

// Autoscale bounds the number of web nodes that queueing may lead to.
type Autoscale struct {
	Min int `json:"min" jsonschema:"The fewest web nodes"`
	Max int `json:"max" jsonschema:"The most"`
}

// TimedStep is an EventStep whose time has been read. Scale is 0 for a teardown.
type TimedStep struct {
	At    time.Time `json:"at"`
	Scale int       `json:"scale,omitempty"`
	Down  bool      `json:"down,omitempty"`
}

const maxSteps = 200

// Steps is the schedule in order of time, up to its first teardown.
func (c *Config) Steps() (steps []TimedStep) {
	for _, step := range c.Event.Schedule {
		at, _ := c.EventTime(step.At) // checked when the config was read
		steps = append(steps, TimedStep{at, step.Scale, step.Down})
	}
	slices.SortStableFunc(steps, func(a, b TimedStep) int { return a.At.Compare(b.At) })
	if last := slices.IndexFunc(steps, func(step TimedStep) bool { return step.Down }); last >= 0 {
		return steps[:last+1]
	}
	return steps
}

// PeakWeb is the most web nodes that the schedule or autoscaling may ask for.
func (c *Config) PeakWeb() (peak int) {
	for _, step := range c.Steps() {
		peak = max(peak, step.Scale)
	}
	if c.Event.Autoscale != nil {
		return max(peak, c.Event.Autoscale.Max)
	}
	return peak
}

// TeardownBucket is where a scheduled teardown leaves the data. It is nil if the config names no such place.
func (c *Config) TeardownBucket(secrets map[string]string) *bucket.Settings {
	if c.Event.BackupTo == "" {
		return c.BackupBucket(secrets)
	}
	return new(c.Bucket(strings.TrimPrefix(c.Event.BackupTo, "s3://"), secrets))
}

// Zone is the event's time zone.
func (c *Config) Zone() *time.Location {
	zone, _ := time.LoadLocation(c.Event.Timezone) // checked when the config was read
	return cmp.Or(zone, time.UTC)
}

const timeLayout = "2006-01-02 15:04"

// EventTime reads a time in the event's zone, unless it has an offset of its own. With the error for a time that a
// change of the clocks skips or repeats, it returns one of the readings.
func (c *Config) EventTime(text string) (time.Time, error) {
	spelled := strings.Replace(strings.ToUpper(strings.Join(strings.Fields(text), " ")), "T", " ", 1)
	for _, layout := range []string{timeLayout, time.DateTime} {
		for _, offset := range []string{"Z07:00", " Z07:00"} {
			if at, err := time.Parse(layout+offset, spelled); err == nil {
				return at.In(c.Zone()), nil
			}
		}
		wall, err := time.Parse(layout, spelled)
		if err != nil {
			continue
		}
		at, _ := time.ParseInLocation(layout, spelled, c.Zone())
		var readings []string
		for _, near := range []time.Time{at.Add(-24 * time.Hour), at.Add(24 * time.Hour)} {
			_, offset := near.Zone()
			if reading := wall.Add(-time.Duration(offset) * time.Second).In(c.Zone()); reading.Format(layout) == wall.Format(layout) {
				readings = append(readings, strconv.Quote(reading.Format(layout+" -07:00")))
			}
		}
		switch readings = slices.Compact(readings); len(readings) {
		case 0:
			return at, fmt.Errorf("%q is skipped when the clocks change in %s; choose another time", text, c.Zone())
		case 2:
			return at, fmt.Errorf("%q is repeated when the clocks change in %s; write %s or %s", text, c.Zone(), readings[0], readings[1])
		}
		return at, nil
	}
	return time.Time{}, fmt.Errorf("%q is not a time; write it like \"2027-03-05 17:00\", and give its zone as event.timezone", text)
}

func (c *checker) eventTime(key, text string) time.Time {
	at, err := c.project.EventTime(text)
	if err != nil {
		c.fail(key, "%v", err)
	}
	return at
}

func (c *checker) event() {
	p := c.project
	if _, err := time.LoadLocation(p.Event.Timezone); err != nil || p.Event.Timezone == "Local" || p.Event.Timezone == "" {
		c.fail("event.timezone", "%q is not a time zone; write it like America/Chicago, with its capitals", p.Event.Timezone)
	}
	if zone := p.Event.Timezone; slices.Contains([]string{"EST", "MST"}, zone) {
		c.warn("event.timezone", "%s has no summer time; name a place, such as America/New_York or America/Denver", zone)
	}
	c.limit("event.schedule", len(p.Event.Schedule), maxSteps)
	taken, acted := map[int64]bool{}, p.Steps()
	for i, step := range p.Event.Schedule {
		key := indexed("event.schedule", i)
		if _, given := c.lines["event.timezone"]; !given {
			c.fail("event.timezone", "is required with a schedule, whose times would otherwise have no zone; add one such as America/Chicago")
		}
		at := c.eventTime(key+".at", step.At)
		if taken[at.Unix()] {
			c.fail(key+".at", "another step has the same time; keep one")
		} else if end := acted[len(acted)-1].At; at.After(end) && !end.IsZero() {
			c.warn(key+".at", "is after the teardown, so this step will never run; check its date")
		}
		if taken[at.Unix()] = true; (step.Scale > 0) == step.Down {
			c.fail(key, "needs one action; give either scale, with 1 or more, or down: true")
		}
		c.between(key+".scale", step.Scale, 0, MaxWebNodes)
	}
	if auto := p.Event.Autoscale; auto != nil {
		c.between("event.autoscale.min", auto.Min, 1, MaxWebNodes)
		c.between("event.autoscale.max", auto.Max, max(1, auto.Min), MaxWebNodes)
	}
}
