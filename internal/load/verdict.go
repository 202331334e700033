package load

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/primetime-cli/primetime/internal/health"
	"github.com/primetime-cli/primetime/internal/room"
	"github.com/primetime-cli/primetime/internal/topology"
)

// Stage is one burst, judged. Its figures leave out the ramp.
type Stage struct {
	Rate     float64 `json:"visitors_per_second"`
	Requests float64 `json:"requests_per_second"`
	Failed   int     `json:"failed"`
	// These are of the requests that reached the app, or of all if none did.
	MedianMS float64 `json:"median_ms"`
	P95MS    float64 `json:"p95_ms"`
	// Trouble is empty if the fleet held.
	Trouble string `json:"trouble,omitempty"`
	// Limited says why the generator, not the fleet, set the pace.
	Limited string `json:"generator_limit,omitempty"`

	Result Result        `json:"-"`
	Length time.Duration `json:"-"`
	// Peak is the fleet at its busiest.
	Peak health.Fleet `json:"-"`
}

// Milliseconds converts a duration for a report.
func Milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// Slowest is the requests that the latency target is about: cached answers must not hide a slow checkout.
func (t Traffic) Slowest() Histogram {
	if len(t.App) > 0 {
		return t.App
	}
	return t.All
}

// Judge holds a burst against the latency target.
func Judge(order Order, result Result, target time.Duration) Stage {
	end := order.Ramp + order.Hold
	held, edge := result.between(order.Ramp, end), max(time.Second, (order.Hold/4).Truncate(time.Second))
	if result.CutShort {
		held = result.between(0, end)
	}
	stage := Stage{
		Rate: order.Rate, Requests: float64(held.Answered) / order.Hold.Seconds(), Failed: result.between(0, end).Failed, Result: result, Length: end, Limited: result.Strained,
		MedianMS: Milliseconds(held.Slowest().Quantile(0.5)), P95MS: Milliseconds(held.Slowest().Quantile(0.95)),
	}
	if late := result.Late.Quantile(0.95); late > max(100*time.Millisecond, target/10) {
		stage.Limited = fmt.Sprintf("visitors set off %s late", late.Round(time.Millisecond))
	}
	growth := result.between(end-edge, end).Slowest().Quantile(0.5) - result.between(order.Ramp, order.Ramp+edge).Slowest().Quantile(0.5)
	switch worst := max(held.App.Quantile(0.95), held.All.Quantile(0.95)); {
	case 200*stage.Failed > held.All.Count():
		stage.Trouble = fmt.Sprintf("%d requests failed, mostly %s", stage.Failed, result.Reasons()[0])
	case worst > target:
		stage.Trouble = fmt.Sprintf("1 request in 20 took over %s", worst.Round(time.Millisecond))
	case result.CutShort:
		stage.Trouble = fmt.Sprintf("a request took over %s", order.Patience)
	case growth > target/5: // it is within the target only because the burst was short
		stage.Trouble = fmt.Sprintf("a backlog was building, by %s", growth.Round(time.Millisecond))
	}
	return stage
}

// Holds reports whether the stage shows that the fleet can take its rate.
func (s Stage) Holds() bool { return s.Trouble == "" && s.Limited == "" }

// Search closes in on the highest rate that holds, to within 5%. It tries none above most.
func Search(first, most float64, try func(rate float64) (Stage, error)) (stages []Stage, err error) {
	const least, mostStages = 0.2, 18
	low, high := 0.0, math.Inf(1)
	for rate := min(max(first, 1), most); len(stages) < mostStages && rate >= least && low < most && high > 1.05*low; {
		stage, err := try(rate)
		if err != nil {
			return stages, err
		}
		if stages = append(stages, stage); stage.Holds() {
			low = rate
		} else {
			high = rate
		}
		switch {
		case low == 0:
			rate /= 3
		case math.IsInf(high, 1):
			rate = min(2*rate, most)
		default:
			rate = math.Sqrt(low * high)
		}
	}
	return stages, nil
}

// Limit is what gives way first.
type Limit string

// Only WebNodes is cured by more of them.
const (
	WebNodes  Limit = "web nodes"
	Database  Limit = "database"
	Balancer  Limit = "balancer"
	Generator Limit = "generator"
	App       Limit = "app"
)

// Verdict is what a rehearsal comes to. Rates are of visitors a second.
type Verdict struct {
	Web      int     `json:"web_nodes"`
	Target   float64 `json:"target"`
	TargetMS float64 `json:"latency_target_ms"`
	Capacity float64 `json:"capacity"`
	Requests float64 `json:"requests_per_second"`
	Holds    bool    `json:"holds"`
	// Bottleneck is empty if nothing gave way, and then the capacity is higher than was tried.
	Bottleneck Limit  `json:"bottleneck,omitempty"`
	Evidence   string `json:"evidence,omitempty"`
	// Nodes is how many web nodes the target needs; 0 if no number of them is known to do.
	Nodes     int       `json:"recommended_nodes,omitempty"`
	Admission room.Rate `json:"recommended_admission,omitempty"`
	Notes     []string  `json:"notes,omitempty"`
	Stages    []Stage   `json:"stages"`
	Burst     *Stage    `json:"burst,omitempty"`
}

// headroom is for a real crowd, which arrives in clumps.
const headroom = 1.15

// Conclude fills in the verdict from its stages. admission is the waiting room's rate, if there is one.
func (v *Verdict) Conclude(admission float64) {
	var best Stage
	for _, stage := range slices.SortedFunc(slices.Values(v.Stages), func(a, b Stage) int { return cmp.Compare(a.Rate, b.Rate) }) {
		if stage.Holds() {
			best = stage
		} else if limit, evidence := stage.Bottleneck(); v.Bottleneck == "" || v.Bottleneck == App && limit != App && limit != Generator {
			v.Bottleneck, v.Evidence = limit, evidence
		}
	}
	v.Capacity, v.Requests, v.Holds = best.Rate, best.Requests, best.Rate > 0 && best.Rate >= v.Target
	if best.Rate == 0 || v.Target == 0 || !v.Holds && v.Bottleneck == Generator { // the generator's limit says nothing of the nodes'
		return
	}
	// The app's work is shared out between visitors at large, and those who have passed the waiting room.
	open, admitted := v.work(best)
	visitors := float64(best.Result.between(0, best.Length).Visitors)
	each := open + admitted
	if each == 0 {
		open, each = 1, 1
	}
	perNode := best.Rate * each / visitors / float64(v.Web) / headroom
	perAdmission := admitted / float64(max(1, best.Result.Admitted))
	wanting := v.Target * float64(best.Result.Queued) / visitors
	base := v.Target * open / visitors
	v.Nodes = int(math.Ceil((base + min(wanting, admission)*perAdmission) / perNode))
	if scales := v.Bottleneck != Database && v.Bottleneck != Balancer && v.Bottleneck != App; !scales && v.Nodes > v.Web {
		if v.Nodes = 0; v.Holds {
			v.Nodes = v.Web
		}
	}
	if spare := float64(cmp.Or(v.Nodes, v.Web))*perNode - base; perAdmission > 0 && spare > 0 {
		perSecond := min(spare/perAdmission, max(wanting, admission), room.MaxPerSecond)
		v.Admission = room.Rate(fmt.Sprintf("%.0f/m", max(1, math.Floor(60*perSecond+1e-6))))
	}
	v.caution(best)
}

// work adds up a stage's seconds in the app, counting each request as long as it takes with no queue.
func (v *Verdict) work(stage Stage) (open, admitted float64) {
	for name, step := range stage.Result.Steps {
		quickest := step.App.Quantile(0.5)
		for _, other := range v.Stages {
			if same := other.Result.Steps[name]; same != nil && same.App.Count() >= 5 {
				quickest = min(quickest, same.App.Quantile(0.5))
			}
		}
		open, admitted = open+quickest.Seconds()*float64(step.App.Count()-step.Admitted), admitted+quickest.Seconds()*float64(step.Admitted)
	}
	return open, admitted
}

// caution says what more web nodes would run into next.
func (v *Verdict) caution(best Stage) {
	for _, look := range best.Peak {
		if then := look.Vitals().CPU * v.Target / best.Rate; !v.Holds && then > 0.8 && (look.Role == topology.Balancer || look.Facts.Database.Writer) {
			v.Notes = append(v.Notes, fmt.Sprintf("%s used %.0f%% of its processors, which would be about %.0f%% at the target; it may need a larger size.", look.Name, 100*look.Vitals().CPU, 100*then))
		}
	}
	if v.Bottleneck == "" && v.Nodes > 1 {
		v.Notes = append(v.Notes, "Nothing gave way, so fewer nodes than this count may do.")
	}
	if v.Nodes > v.Web {
		v.Notes = append(v.Notes, fmt.Sprintf("The count assumes that capacity grows in step with the nodes. Prove it: run `primetime scale %d`, and rehearse again.", v.Nodes))
	}
}

// Bottleneck looks from the inside out, because a slow database also fills the app's queue.
func (s Stage) Bottleneck() (Limit, string) {
	const full = 0.85
	if s.Limited != "" {
		return Generator, s.Limited + "; the fleet may hold more. Give --from more nodes, or larger ones"
	}
	for _, look := range s.Peak {
		switch v := look.Vitals(); {
		case look.Role != topology.DB && look.Role != topology.Replica:
		case v.Paused >= 0.2:
			return Database, fmt.Sprintf("Galera held writes back %.0f%% of the time, for a member that could not keep up; raise database.size", 100*v.Paused)
		case v.LockWaits >= 1:
			return Database, fmt.Sprintf("%.0f transactions at a time waited for a locked row on %s; shorten those that touch a shared row, such as the stock", v.LockWaits, look.Name)
		case v.MaxConnections > 0 && v.Connections >= v.MaxConnections*95/100:
			return Database, fmt.Sprintf("%s had %d of its %d connections in use; size the app's pool from DB_POOL", look.Name, v.Connections, v.MaxConnections)
		case look.Facts.Database.Writer && v.CPU >= full:
			return Database, fmt.Sprintf("%s used %.0f%% of its processors; `primetime check` lists the heaviest queries", look.Name, 100*v.CPU)
		}
	}
	for _, look := range s.Peak {
		if v := look.Vitals(); look.Role == topology.Balancer && v.CPU >= full {
			return Balancer, fmt.Sprintf("%s used %.0f%% of its processors; add a balancer, or raise balancer.size", look.Name, 100*v.CPU)
		}
	}
	if summary := s.Peak.Summary(); summary.Load >= full || summary.Queued >= 1 {
		return WebNodes, fmt.Sprintf("they were %.0f%% in use, with %.0f requests queueing for the app", 100*summary.Load, summary.Queued)
	}
	return App, s.Trouble + ", while no node was full; see the slowest step"
}

// Summary is the verdict in a sentence.
func (v Verdict) Summary() string {
	switch most := map[bool]string{true: "at least "}[v.Bottleneck == "" || v.Bottleneck == Generator]; {
	case v.Capacity == 0 && v.Bottleneck == Generator:
		return "The crowd could not be sent at that rate, so nothing is known of the fleet."
	case v.Capacity == 0:
		return fmt.Sprintf("%d web nodes held no rate that was tried.", v.Web)
	case v.Target == 0:
		return fmt.Sprintf("%d web nodes hold %s%.1f visitors a second.", v.Web, most, v.Capacity)
	default:
		return fmt.Sprintf("%d web nodes hold %s%.1f visitors a second, and %.1f are expected.", v.Web, most, v.Capacity, v.Target)
	}
}

// AddBurst has the last word, since a crowd that stays can break what a short one did not.
func (v *Verdict) AddBurst(burst Stage) {
	v.Burst = &burst
	switch {
	case len(v.Stages) == 0 && burst.Holds():
		v.Capacity, v.Requests, v.Holds = burst.Rate, burst.Requests, true
	case len(v.Stages) == 0:
		v.Bottleneck, v.Evidence = burst.Bottleneck()
	case !burst.Holds():
		v.Holds, v.Nodes, v.Admission = false, 0, "" // the advice rests on what has now given way
		v.Bottleneck, v.Evidence = burst.Bottleneck()
		v.Notes = []string{"The longer burst did not hold, so do not count on this capacity: " + burst.String()}
	}
}

func (s Stage) String() string {
	outcome := cmp.Or(s.Trouble, "it holds")
	if s.Limited != "" {
		outcome = "the generator was the limit: " + s.Limited
	}
	return fmt.Sprintf("%.0f requests a second, median %.0f ms, 95%% within %.0f ms; %s.", s.Requests, s.MedianMS, s.P95MS, outcome)
}
