package health

import (
	"cmp"
	"slices"
	"time"

	"github.com/primetime-cli/primetime/internal/room"
	"github.com/primetime-cli/primetime/internal/topology"
)

// Summary is the whole fleet's figures. Rates are for a second. It is stored, as part of a Moment.
type Summary struct {
	// Known is false if no balancer has given its figures.
	Known       bool    `json:"known"`
	Requests    float64 `json:"requests"`
	LastMinute  float64 `json:"last_minute"`
	Errors      float64 `json:"errors"`
	AppRequests float64 `json:"app_requests"`
	LatencyMS   float64 `json:"latency_ms"`
	Queued      float64 `json:"queued"`
	// Load is how much of the web nodes is in use, by processor or by the app's places, whichever is more.
	Load    float64      `json:"load"`
	Web     int          `json:"web"`
	Jobs    int          `json:"jobs"`
	Mail    int          `json:"mail"`
	Queries float64      `json:"queries"`
	Room    *room.Status `json:"room,omitempty"`
}

// HitRate is the share of requests that the app was spared.
func (s Summary) HitRate() float64 {
	if s.Requests == 0 {
		return 0
	}
	return max(0, 1-s.AppRequests/s.Requests)
}

// Overloaded means that each web node has had a queue for the whole of the window, not for a moment.
func (s Summary) Overloaded() bool { return s.Web > 0 && s.Queued >= 2*float64(s.Web) }

// Summary adds up the nodes' vitals.
func (f Fleet) Summary() (s Summary) {
	for _, l := range f.where(func(l Look) bool { return l.Facts.Vitals != nil }) {
		switch v := l.Vitals(); l.Role {
		case topology.Balancer:
			s.Known, s.Room = true, cmp.Or(s.Room, v.Room)
			s.Requests, s.LastMinute, s.Errors = s.Requests+v.Rate, s.LastMinute+v.MinuteRate, s.Errors+v.Rate*v.Answers.Rate()
		case topology.Web:
			s.AppRequests, s.LatencyMS, s.Jobs, s.Mail = s.AppRequests+v.Rate, s.LatencyMS+v.Rate*v.LatencyMS, s.Jobs+v.Jobs, s.Mail+v.Mail
			if l.Service == "" && l.Facts.Web.Serving { // `scale` does nothing for a service's own nodes
				s.Web, s.Queued, s.Load = s.Web+1, s.Queued+v.Queued, s.Load+max(v.Busy, v.CPU)
			}
		case topology.DB, topology.Replica:
			s.Queries += v.Rate
		}
	}
	if s.Load /= float64(max(1, s.Web)); s.AppRequests > 0 {
		s.LatencyMS /= s.AppRequests
	}
	return s
}

// HistoryFormat is the version of a Moment.
const HistoryFormat = 1

// Moment is one line of the fleet's history.
type Moment struct {
	Format int       `json:"format"`
	Time   time.Time `json:"time"`
	Summary
	// Symptoms are those that have lasted long enough for an alert.
	Symptoms []Symptom `json:"symptoms,omitempty"`
}

// Same reports whether two symptoms are one trouble, whose figures may have changed.
func (s Symptom) Same(other Symptom) bool { return s.trouble() == other.trouble() }

func (s Symptom) trouble() Symptom { return Symptom{Subject: s.Subject, Node: s.Node} }

// Without returns the symptoms that are not among the others.
func Without(symptoms, others []Symptom) []Symptom {
	known := map[Symptom]bool{}
	for _, other := range others {
		known[other.trouble()] = true
	}
	return slices.DeleteFunc(slices.Clone(symptoms), func(s Symptom) bool { return known[s.trouble()] })
}

// Among returns the symptoms that are among the others.
func Among(symptoms, others []Symptom) []Symptom { return Without(symptoms, Without(symptoms, others)) }
