// Package schedule says at which minutes a cron job is due, across changes of the clocks.
package schedule

import (
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// Schedule is a five-field cron expression.
type Schedule struct{ spec *cron.SpecSchedule }

var (
	sundayAlone = regexp.MustCompile(`(^|,)7(,|$)`)
	sundayLast  = regexp.MustCompile(`-7(,|$)`)
)

// Parse reads an expression such as "*/5 * * * *" or "@daily".
func Parse(expression string) (Schedule, error) {
	fields := strings.Fields(strings.ToLower(expression))
	if len(fields) == 5 { // crontab(5) allows 7 for Sunday; the library does not
		fields[4] = sundayLast.ReplaceAllString(sundayAlone.ReplaceAllString(fields[4], "${1}0$2"), "-6,0$1")
	}
	parsed, err := cron.ParseStandard(strings.Join(fields, " "))
	if err != nil {
		return Schedule{}, err
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return Schedule{}, errors.New("@every has no fixed ticks")
	}
	spec.Location = time.UTC
	if spec.Next(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return Schedule{}, errors.New("that day never comes")
	}
	return Schedule{spec}, nil
}

const (
	everyHour      = 1<<24 - 1
	longestSetBack = 3 * time.Hour
)

// Due reports whether the job runs in the minute that starts at tick.
//
// A job that runs every hour follows real time. Any other runs once for each time on the wall clock: on its
// first showing when the clocks go back, and straight after the jump when they skip it.
func (s Schedule) Due(tick time.Time, zone *time.Location) bool {
	now := wallClock(tick, zone)
	shown := now.Add(-time.Minute)
	if s.spec.Hour&everyHour != everyHour {
		shown = wallClock(tick.Add(-time.Minute), zone)
		if changed, _ := tick.In(zone).ZoneBounds(); tick.Sub(changed) < longestSetBack {
			if before := wallClock(changed.Add(-time.Minute), zone); before.After(shown) {
				shown = before
			}
		}
	}
	next := s.spec.Next(shown)
	return !next.IsZero() && !next.After(now)
}

func wallClock(t time.Time, zone *time.Location) time.Time {
	_, offset := t.In(zone).Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}
