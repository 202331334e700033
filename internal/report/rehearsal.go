package report

import (
	"cmp"
	"io"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/primetime-cli/primetime/internal/load"
)

// Rehearsal is a verdict as a page.
type Rehearsal struct {
	load.Verdict
	Name    string
	Written time.Time
}

// Charts draws the search, and then the burst second by second.
func (r Rehearsal) Charts() (drawn []Drawing) {
	target := func(to float64) Series {
		return Series{Name: "target", Tone: "bad", Limit: true, Points: []Point{{0, r.TargetMS}, {to, r.TargetMS}}}
	}
	if stages := r.Ladder(); len(stages) > 0 {
		median, slow := Series{Name: "median", Tone: "second", Dots: true}, Series{Name: "95%", Tone: "main", Dots: true}
		answered := Series{Name: "while it holds", Tone: "good", Dots: true}
		for _, stage := range stages {
			median.Points, slow.Points = append(median.Points, Point{stage.Rate, stage.MedianMS}), append(slow.Points, Point{stage.Rate, stage.P95MS})
			if stage.Holds() {
				answered.Points = append(answered.Points, Point{stage.Rate, stage.Requests})
			}
		}
		highest := stages[len(stages)-1].Rate
		unit := 4 * roundStep(highest/40) // so that each quarter of the axis is a round number
		to := unit * math.Ceil(highest/unit)
		drawn = append(drawn, Chart{Title: "Latency in ms, by visitors a second", Series: []Series{slow, median, target(to)}, To: to, Label: Number, Ceiling: 2 * r.TargetMS}.Draw(),
			Chart{Title: "Requests a second, by visitors a second", Series: []Series{answered}, To: to, Label: Number}.Draw())
	}
	if r.Burst == nil {
		return drawn
	}
	seconds := r.Burst.Result.Seconds[:min(len(r.Burst.Result.Seconds), int(r.Burst.Length/time.Second))]
	line := func(name, tone string, value func(load.Second) float64) Series {
		series := Series{Name: name, Tone: tone}
		for i, second := range seconds {
			series.Points = append(series.Points, Point{float64(i + 1), value(second)})
		}
		return series
	}
	quantile := func(q float64) func(load.Second) float64 {
		return func(s load.Second) float64 { return load.Milliseconds(s.Slowest().Quantile(q)) }
	}
	to, label := r.Burst.Length.Seconds(), func(x float64) string { return Number(x) + " s" }
	return append(drawn,
		Chart{Title: "The burst, each second", To: to, Label: label, Series: []Series{
			line("answers", "main", func(s load.Second) float64 { return float64(s.Answered) }), line("visitors", "second", func(s load.Second) float64 { return float64(s.Visitors) }),
			line("failures", "bad", func(s load.Second) float64 { return float64(s.Failed) }),
		}}.Draw(),
		Chart{Title: "The burst's latency, ms", To: to, Label: label, Series: []Series{line("95%", "main", quantile(0.95)), line("median", "second", quantile(0.5))}}.Draw())
}

// Ladder is the search's stages, the lightest first.
func (r Rehearsal) Ladder() []load.Stage {
	return slices.SortedFunc(slices.Values(r.Stages), func(a, b load.Stage) int { return cmp.Compare(a.Rate, b.Rate) })
}

// StepRow is one step of a journey, in the burst.
type StepRow struct {
	Name                        string
	Requests, Failed            int
	Cached, MedianMS, SlowestMS float64
}

// Steps lists them in order of name.
func (r Rehearsal) Steps() (rows []StepRow) {
	if r.Burst == nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(r.Burst.Result.Steps)) {
		step := r.Burst.Result.Steps[name]
		rows = append(rows, StepRow{
			name, step.All.Count(), step.Failed, 1 - float64(step.App.Count())/float64(max(1, step.All.Count())),
			load.Milliseconds(step.All.Quantile(0.5)), load.Milliseconds(step.All.Quantile(0.95)),
		})
	}
	return rows
}

// Write writes one page that needs nothing else.
func (r Rehearsal) Write(w io.Writer) error {
	return Templates().ExecuteTemplate(w, "rehearsal.html", r)
}
