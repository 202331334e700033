package report

import (
	"cmp"
	"io"
	"math"
	"slices"
	"time"

	"github.com/primetime-cli/primetime/internal/health"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/room"
)

// Event is all that is known of a fleet's life.
type Event struct {
	Name              string
	Zone              *time.Location
	Written           time.Time
	Moments           []health.Moment
	Releases, Actions []Line
	Cost              float64
	Currency          string
}

// Line is something that somebody did.
type Line struct {
	Time               time.Time
	Who, What, Outcome string
}

// Incident is a symptom, for as long as it lasted.
type Incident struct {
	health.Symptom
	From time.Time `json:"from"`
	// To is zero if it has not ended.
	To time.Time `json:"to,omitzero"`
}

// Lasted is how long, in words.
func (i Incident) Lasted() string {
	if i.To.IsZero() {
		return "not ended"
	}
	return i.To.Sub(i.From).Round(time.Second).String()
}

// Totals sum the event up. Counts are estimates, from rates taken every ten seconds.
type Totals struct {
	Requests  float64    `json:"requests"`
	Errors    float64    `json:"errors"`
	Peak      float64    `json:"peak_per_second"`
	PeakAt    time.Time  `json:"peak_at,omitzero"`
	HitRate   float64    `json:"hit_rate"`
	MostWeb   int        `json:"most_web_nodes"`
	Incidents []Incident `json:"incidents"`
}

// Totals reads the history through.
func (e Event) Totals() Totals {
	t, app := Totals{Incidents: []Incident{}}, 0.0
	var before health.Moment
	for _, m := range e.Moments {
		seconds := min(m.Time.Sub(before.Time), nodeapi.VitalsWindow*3/2).Seconds()
		if before.Time.IsZero() {
			seconds = nodeapi.VitalsWindow.Seconds()
		}
		t.Requests, t.Errors, app, t.MostWeb = t.Requests+seconds*m.Requests, t.Errors+seconds*m.Errors, app+seconds*m.AppRequests, max(t.MostWeb, m.Web)
		if m.Requests > t.Peak {
			t.Peak, t.PeakAt = m.Requests, m.Time
		}
		for _, ended := range health.Without(before.Symptoms, m.Symptoms) {
			for i := range t.Incidents {
				if t.Incidents[i].To.IsZero() && t.Incidents[i].Same(ended) {
					t.Incidents[i].To = m.Time
				}
			}
		}
		for _, begun := range health.Without(m.Symptoms, before.Symptoms) {
			t.Incidents = append(t.Incidents, Incident{Symptom: begun, From: m.Time})
		}
		before = m
	}
	t.HitRate = health.Summary{Requests: t.Requests, AppRequests: app}.HitRate()
	return t
}

// When words a time in the event's zone.
func (e Event) When(t time.Time) string { return t.In(e.Zone).Format("Mon 2 Jan 15:04:05") }

// Span is the stretch that a set of charts shows.
type Span struct {
	Title  string
	Charts []Drawing
}

// Spans are the whole event, and if that is long also the hour of its peak.
func (e Event) Spans() (spans []Span) {
	if len(e.Moments) == 0 {
		return nil
	}
	first, last, peak := e.Moments[0].Time, e.Moments[len(e.Moments)-1].Time, e.Totals().PeakAt
	if last.Sub(first) > 3*time.Hour && !peak.IsZero() {
		spans = append(spans, Span{"The hour of the peak", Charts(e.Moments, peak.Add(-20*time.Minute), peak.Add(40*time.Minute), e.Zone)})
	}
	return append(spans, Span{"From start to finish", Charts(e.Moments, first, last, e.Zone)})
}

// Charts draws a stretch of history.
func Charts(moments []health.Moment, from, to time.Time, zone *time.Location) (drawn []Drawing) {
	moments = slices.DeleteFunc(slices.Clone(moments), func(m health.Moment) bool { return m.Time.Before(from) || m.Time.After(to) })
	layout := "15:04"
	if to.Sub(from) > 20*time.Hour {
		layout = "Mon 15:04"
	} else if to.Sub(from) < 20*time.Minute {
		layout = time.TimeOnly
	}
	x := func(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }
	line := func(name, tone string, value func(health.Summary) float64) Series {
		series := Series{Name: name, Tone: tone}
		for i, m := range moments {
			if i > 0 && m.Time.Sub(moments[i-1].Time) > 6*nodeapi.VitalsWindow { // nobody was watching
				series.Points = append(series.Points, Point{x(m.Time), math.NaN()})
			}
			series.Points = append(series.Points, Point{x(m.Time), value(m.Summary)})
		}
		return series
	}
	var bands [][2]float64
	for _, incident := range (Event{Moments: moments}).Totals().Incidents {
		bands = append(bands, [2]float64{x(incident.From), x(cmp.Or(incident.To, to))})
	}
	chart := func(title string, series ...Series) {
		drawn = append(drawn, Chart{Title: title, Series: series, From: x(from), To: x(to), Bands: bands, Label: func(at float64) string {
			return time.Unix(int64(at), 0).In(zone).Format(layout)
		}}.Draw())
	}
	chart("Requests a second", line("all", "main", func(s health.Summary) float64 { return s.Requests }),
		line("to the app", "second", func(s health.Summary) float64 { return s.AppRequests }), line("errors", "bad", func(s health.Summary) float64 { return s.Errors }))
	chart("App latency, ms", line("mean", "main", func(s health.Summary) float64 { return s.LatencyMS }))
	chart("Web nodes", line("serving", "good", func(s health.Summary) float64 { return float64(s.Web) }), line("in use", "second", func(s health.Summary) float64 { return s.Load * float64(s.Web) }))
	chart("Waiting", line("in line", "main", func(s health.Summary) float64 { return float64(cmp.Or(s.Room, &room.Status{}).Waiting) }),
		line("at the app", "bad", func(s health.Summary) float64 { return s.Queued }), line("jobs, mail", "second", func(s health.Summary) float64 { return float64(s.Jobs + s.Mail) }))
	return drawn
}

// Write writes one page that needs nothing else.
func (e Event) Write(w io.Writer) error {
	e.Actions = slices.SortedStableFunc(slices.Values(e.Actions), func(a, b Line) int { return a.Time.Compare(b.Time) })
	return Templates().ExecuteTemplate(w, "event.html", e)
}
