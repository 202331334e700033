package load

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"
)

// Histogram counts durations in steps of 2%.
type Histogram map[int]int

const growth = 1.02

func (h *Histogram) add(took time.Duration) {
	h.merge(Histogram{int(math.Round(math.Log(float64(max(took, time.Microsecond))) / math.Log(growth))): 1})
}

func (h *Histogram) merge(other Histogram) {
	if *h == nil {
		*h = Histogram{}
	}
	for step, count := range other {
		(*h)[step] += count
	}
}

// Count is how many it holds.
func (h Histogram) Count() (count int) {
	for _, some := range h {
		count += some
	}
	return count
}

// Quantile is 0 if it is empty.
func (h Histogram) Quantile(q float64) time.Duration {
	left := q * float64(h.Count())
	for _, step := range slices.Sorted(maps.Keys(h)) {
		if left -= float64(h[step]); left <= 0 {
			return time.Duration(math.Pow(growth, float64(step)))
		}
	}
	return 0
}

// Traffic sums up some requests. App has those that no cache answered; polls of the waiting room are in neither.
type Traffic struct {
	All, App Histogram
	Failed   int
}

func (t *Traffic) merge(other Traffic) {
	t.All.merge(other.All)
	t.App.merge(other.App)
	t.Failed += other.Failed
}

// Second has the visitors and the requests that began in it, and the number of answers that ended in it.
type Second struct {
	Traffic
	Visitors, Answered int
}

// Step is one step of one journey. Admitted counts the requests to the app that came from past the waiting room.
type Step struct {
	Traffic
	Admitted int
}

// Result is what a burst met with.
type Result struct {
	Seconds []Second
	Steps   map[string]*Step
	// Queued visitors met the waiting room, and Admitted ones passed it.
	Queued, Admitted int
	Failures         map[string]int
	// Late is how far behind their time the visitors set off, and Strained why the generator could send no more.
	Late     Histogram
	Strained string
	// CutShort means that a request ran out of patience.
	CutShort bool
}

func (r *Result) second(since time.Duration) *Second {
	for len(r.Seconds) <= int(since/time.Second) {
		r.Seconds = append(r.Seconds, Second{})
	}
	return &r.Seconds[since/time.Second]
}

func (r *Result) step(name string) *Step {
	if r.Steps == nil {
		r.Steps = map[string]*Step{}
	}
	if r.Steps[name] == nil {
		r.Steps[name] = &Step{}
	}
	return r.Steps[name]
}

func (r *Result) fail(reason string, count int) {
	const mostReasons = 20
	if r.Failures == nil {
		r.Failures = map[string]int{}
	}
	if r.Failures[reason] > 0 || len(r.Failures) < mostReasons {
		r.Failures[reason] += count
	}
}

// Merge adds another generator's result.
func (r *Result) Merge(other Result) {
	for i, second := range other.Seconds {
		own := r.second(time.Duration(i) * time.Second)
		own.merge(second.Traffic)
		own.Visitors, own.Answered = own.Visitors+second.Visitors, own.Answered+second.Answered
	}
	for name, step := range other.Steps {
		r.step(name).merge(step.Traffic)
		r.step(name).Admitted += step.Admitted
	}
	for reason, count := range other.Failures {
		r.fail(reason, count)
	}
	r.Late.merge(other.Late)
	r.Queued, r.Admitted, r.Strained, r.CutShort = r.Queued+other.Queued, r.Admitted+other.Admitted, cmp.Or(r.Strained, other.Strained), r.CutShort || other.CutShort
}

// between sums up a stretch of the burst.
func (r *Result) between(from, to time.Duration) (sum Second) {
	for _, second := range r.Seconds[min(int(from/time.Second), len(r.Seconds)):min(int(to/time.Second), len(r.Seconds))] {
		sum.merge(second.Traffic)
		sum.Visitors, sum.Answered = sum.Visitors+second.Visitors, sum.Answered+second.Answered
	}
	return sum
}

// Reasons lists the failures, the commonest first.
func (r *Result) Reasons() (reasons []string) {
	for _, reason := range slices.SortedFunc(maps.Keys(r.Failures), func(a, b string) int { return cmp.Or(r.Failures[b]-r.Failures[a], cmp.Compare(a, b)) }) {
		reasons = append(reasons, fmt.Sprintf("%s (%d times)", reason, r.Failures[reason]))
	}
	return reasons
}
