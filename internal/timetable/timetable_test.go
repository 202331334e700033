package timetable

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/health"
)

func at(clock string) time.Time {
	parsed, _ := time.Parse(time.DateTime, "2027-03-05 "+clock+":00")
	return parsed
}

// twoAirings is a quiet fleet of 3 that goes to 20, 5, 12 and 3, and is torn down at 22:00.
func twoAirings(now string) Situation {
	c := config.Defaults()
	for clock, scale := range map[string]int{"10:00": 20, "12:00": 5, "14:00": 12, "16:00": 3, "22:00": 0} {
		c.Event.Schedule = append(c.Event.Schedule, config.EventStep{At: "2027-03-05 " + clock, Scale: scale, Down: scale == 0})
	}
	return Situation{Now: at(now), Config: &c, Web: 3, Done: map[string]time.Time{}, Traffic: health.Summary{Known: true, Web: 3}}
}

func TestDecisions(t *testing.T) {
	warned := func(clock string) func(*Situation) {
		return func(s *Situation) {
			s.Warned, s.WarnedOf, s.Done[Key(s.Steps()[3])] = at(clock), at("22:00"), at("16:00")
		}
	}
	auto := func(web int, queued float64) func(*Situation) {
		return func(s *Situation) {
			s.Config.Event.Autoscale, s.Web, s.Traffic.Web, s.Traffic.Queued = &config.Autoscale{Min: 2, Max: 10}, web, web, queued
		}
	}
	for _, c := range []struct {
		now    string
		change func(*Situation)
		want   string
	}{
		{"09:59", nil, "nothing 0"},
		{"10:00", nil, "scale 20"},
		{"10:00", func(s *Situation) { s.Web = 30 }, "scale 30"},
		{"10:00", func(s *Situation) { s.Emergency = true }, "scale 20"},
		{"14:30", nil, "scale 12"},
		{"14:30", func(s *Situation) { s.Late = []string{Key(s.Steps()[2])} }, "nothing 0"},
		{"12:00", func(s *Situation) { s.Web = 20 }, "scale 5"},
		{"12:00", func(s *Situation) { s.Web, s.Emergency = 20, true }, "defer 0 the emergency"},
		{"12:00", func(s *Situation) { s.Web, s.ScaledUp = 20, at("11:45") }, "defer 0 someone added"},
		{"12:00", func(s *Situation) { s.Web, s.Traffic.LastMinute = 20, 51 }, "defer 0 the site is busy"},
		{"12:00", func(s *Situation) { s.Web, s.Traffic.Known = 20, false }, "defer 0 no balancer"},
		{"12:00", func(s *Situation) {
			s.Web, s.Traffic = 20, health.Summary{Known: true, Web: 20, AppRequests: 9, Load: 0.5}
		}, "defer 0 the site is busy: its work would fill 10.0"},
		{"23:00", nil, "warn 0"},
		{"22:00", warned("21:00"), "down 0"},
		{"22:00", warned("21:30"), "nothing 0"},
		{"22:00", func(s *Situation) { warned("21:00")(s); s.Postponed = Postponement{at("22:00"), at("23:30")} }, "nothing 0"},
		{"22:00", func(s *Situation) { warned("21:00")(s); s.Postponed = Postponement{at("20:00"), at("23:30")} }, "down 0"},
		{"22:00", func(s *Situation) { warned("21:00")(s); s.Traffic.Requests = 500 }, "defer 0 the site is busy"},
		{"22:00", func(s *Situation) { warned("21:00")(s); s.Late = []string{Key(s.Steps()[4])} }, "nothing 0"},
		{"21:30", nil, "scale 3"},
		{"10:00", func(s *Situation) { s.Web, s.Config.Web.Nodes = 30, 20 }, "scale 30"},
		{"10:00", func(s *Situation) {
			s.Web, s.Config.Web.Nodes, s.Config.Event.Schedule = 30, 20, []config.EventStep{{At: "2027-03-05 10:00", Scale: 20}}
		}, "scale 20"},
		{"21:30", func(s *Situation) { s.Closed = true }, "warn 0"}, // a closed site refuses to scale, for ever
		{"09:00", auto(4, 50), "autoscale 6"},
		{"09:00", auto(9, 50), "autoscale 10"},
		{"09:00", auto(10, 50), "nothing 0"},
		{"09:00", auto(8, 0), "autoscale 6"},
		{"09:00", auto(2, 0), "nothing 0"},
		{"13:00", func(s *Situation) { auto(5, 0)(s); s.Done[Key(s.Steps()[1])] = at("12:00") }, "nothing 0"},
	} {
		s := twoAirings(c.now)
		if c.change != nil {
			c.change(&s)
		}
		if d := s.Decide(); !strings.HasPrefix(fmt.Sprint(d.Action, " ", d.Nodes, " ", d.Reason), c.want) {
			t.Errorf("at %s with %d nodes: got %+v, want %s", c.now, s.Web, d, c.want)
		}
	}
}

func TestAnErraticTimerDoesNoStepTwiceOrOutOfTurn(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 7))
	for range 300 {
		s, last := twoAirings("09:00"), time.Time{}
		for gone := false; !gone; s.Now = s.Now.Add(time.Duration(random.ExpFloat64() * float64(time.Hour))) {
			s.Emergency = random.IntN(4) == 0
			switch d := s.Decide(); d.Action {
			case Scale:
				if !d.Step.At.After(last) || d.Step.At.After(s.Now) || s.Emergency && d.Nodes < s.Web {
					t.Fatalf("%+v at %s, after the step of %s", d, s.Now, last)
				}
				s.Done[Key(d.Step)], s.Web, last = s.Now, d.Nodes, d.Step.At
			case Warn:
				s.Warned, s.WarnedOf = s.Now, d.Step.At
			case Down:
				if gone = true; s.Emergency || s.Warned.IsZero() || s.Now.Sub(s.Warned) < time.Hour || s.Now.Before(at("22:00")) {
					t.Fatalf("torn down at %s, warned at %s", s.Now, s.Warned)
				}
			}
			if s.Now.Sub(at("22:00")) > 100*time.Hour {
				t.Fatal("never torn down")
			}
		}
	}
}
