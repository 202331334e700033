package fleet

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/health"
	"github.com/primetime-cli/primetime/internal/load"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/roles"
	"github.com/primetime-cli/primetime/stacks"
)

// RehearseOptions are what `rehearse` can be told.
type RehearseOptions struct {
	// Rate, if set, is tried once, in place of a search.
	Rate       float64
	Ramp, Hold time.Duration
	From       []string
	Confirm    Confirm
}

// rehearsalLimit is within the life of the nodes' rehearsal unit.
const rehearsalLimit = 45 * time.Minute

type rehearsal struct {
	*planner
	crowd config.Rehearsal
	order load.Order
	// generators are in use, and reserves are added when those cannot keep up.
	generators, reserves []stacks.Machine
}

// Rehearse plays the project's crowd against the fleet as it is.
func (f *Fleet) Rehearse(ctx context.Context, project *config.Project, options RehearseOptions) (verdict load.Verdict, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, rehearsalLimit, errors.New("the rehearsal has run for as long as one may"))
	defer cancel()
	r, err := f.prepareRehearsal(ctx, project, options)
	if err != nil {
		return verdict, err
	}
	if r.crowd.Writes() {
		dismiss, failure := r.engageUnderstudies(ctx, project.RehearsalSecrets)
		defer func() { err = errors.Join(err, dismiss()) }()
		if failure != nil {
			return verdict, failure
		}
	}
	if err := r.tryJourneys(ctx); err != nil {
		return verdict, err
	}
	summary := f.looks(r.seen).Summary()
	verdict = load.Verdict{Web: len(r.mainInRotation()), Target: r.crowd.Arrivals(), TargetMS: load.Milliseconds(r.crowd.Latency.D()), Stages: []load.Stage{}}
	burst := options.Rate
	if options.Rate == 0 {
		most := min(cmp.Or(2*verdict.Target, math.Inf(1)), config.MaxVisitorsPerSecond)
		verdict.Stages, err = load.Search(cmp.Or(verdict.Target/4, 10), most, func(rate float64) (load.Stage, error) { return r.stage(ctx, rate, 2*time.Second, 10*time.Second) })
		if err != nil {
			return verdict, err
		}
		var admission float64
		if summary.Room != nil {
			admission = summary.Room.Rate.PerSecond()
		}
		verdict.Conclude(admission)
		burst = min(cmp.Or(verdict.Target, math.Inf(1)), verdict.Capacity)
		if !verdict.Holds || verdict.Target == 0 {
			burst *= 0.85 // as far as the fleet should be trusted
		}
	}
	if burst == 0 {
		return verdict, nil
	}
	stage, err := r.stage(ctx, burst, options.Ramp, options.Hold)
	verdict.AddBurst(stage)
	return verdict, err
}

func (f *Fleet) prepareRehearsal(ctx context.Context, project *config.Project, options RehearseOptions) (*rehearsal, error) {
	if err := f.prepareRelease(ctx); err != nil {
		return nil, err
	}
	s, status := f.state().Settings, f.Status(ctx)
	if at := slices.IndexFunc(status.Nodes, func(node NodeStatus) bool { return !node.Healthy }); at >= 0 {
		return nil, fault.Refused("%s is not well (%s), so a rehearsal would prove nothing; see `primetime runbook suggest`", status.Nodes[at].Name, status.Nodes[at].Problem)
	} else if status.Emergency || status.closed {
		return nil, fault.Refused("the site is closed, so a rehearsal would meet only the emergency page; see `primetime status`")
	}
	if f.state().cutOver() || s.Config.Provider.Kind != config.Local && !f.InStandby() {
		if err := options.Confirm("The fleet may have real visitors, who would share its nodes and its waiting room with a crowd that is meant to overload it. Go on?"); err != nil {
			return nil, err
		}
	}
	if s.Config.Database.External && !project.Rehearsal.Writes() { // journeys that write get a scratch database
		if err := options.Confirm("The crowd is meant to overload the app, and with it the external database, which a live site may be using. Go on?"); err != nil {
			return nil, err
		}
	}
	if err := f.converge(ctx, f.holding(), nil); err != nil {
		return nil, err
	}
	r := &rehearsal{planner: f.newPlanner(f.holding(), f.surveyAll(ctx)), crowd: project.Rehearsal}
	if len(r.crowd.Journeys) == 0 {
		f.warn("rehearsal.journeys is not set, so every visitor just views the front page")
		r.crowd.Journeys = []config.Journey{{Name: "visit", Weight: 1, Steps: []config.JourneyStep{{Get: "/"}}}}
	}
	r.order = load.Order{
		TLS: s.Config.TLS.On(), Origin: f.Origin(), Host: s.Config.Host(), Names: s.Config.Names(),
		Journeys: r.crowd.Journeys, Returning: r.crowd.Returning, First: time.Now().Unix() % 1e6 * 1e7,
		Patience: max(5*time.Second, 4*r.crowd.Latency.D()), Timeout: s.Config.Timeouts.Queue.D() + max(5*time.Second, 4*r.crowd.Latency.D()),
	}
	for _, balancer := range f.Inventory().Role(topology.Balancer) {
		r.order.Balancers = append(r.order.Balancers, net.JoinHostPort(balancer.Address, map[bool]string{false: "80", true: "443"}[r.order.TLS]))
	}
	return r, r.chooseGenerators(options.From)
}

// chooseGenerators prefers the nodes that the crowd's own requests depend on least.
func (r *rehearsal) chooseGenerators(from []string) error {
	for _, target := range from {
		machines, err := r.Select(target)
		if err != nil {
			return err
		}
		for _, machine := range machines {
			if !roles.Generates(machine.Node) {
				return fault.Usage("%s runs the app that is being measured; name nodes of any role but web", machine.Name)
			} else if !slices.Contains(r.generators, machine) {
				r.generators = append(r.generators, machine)
			}
		}
	}
	if len(from) > 0 {
		return nil
	}
	idle := slices.DeleteFunc(slices.Clone(r.Inventory().Machines), func(machine stacks.Machine) bool {
		return !roles.Generates(machine.Node) || machine.Role == topology.Balancer || r.seen[machine.Name].Database.Writer
	})
	all := append(idle, r.Inventory().Role(topology.Balancer)...)
	r.generators, r.reserves = all[:1:1], all[1:]
	return nil
}

func (r *rehearsal) generate(ctx context.Context, order load.Order, from []stacks.Machine) (merged load.Result, err error) {
	ctx, cancel := context.WithTimeout(ctx, order.Ramp+order.Hold+2*order.Timeout+look)
	defer cancel()
	visitors := int64(order.Rate*(order.Ramp+order.Hold).Seconds()) + int64(len(order.Journeys)) + 1
	r.order.First += visitors * int64(len(from))
	results, err := wait.Map(from, func(machine stacks.Machine) (result load.Result, err error) {
		share := order
		share.Rate, share.First = order.Rate/float64(len(from)), order.First+visitors*int64(slices.Index(from, machine))
		var output bytes.Buffer
		if err = converse(ctx, r.Host(machine.Name), load.Generate, share, &output, ctx.Done()); err == nil {
			err = gob.NewDecoder(&output).Decode(&result)
		}
		return result, about(machine.Name, err)
	})
	for _, result := range results {
		merged.Merge(result)
	}
	return merged, err
}

// tryJourneys finds a slip in a journey before it is taken for a lack of capacity.
func (r *rehearsal) tryJourneys(ctx context.Context) error {
	return r.runStep(ctx, plan.Step{Node: "crowd", Text: "try each journey once", Run: func(ctx context.Context, _ plan.Say) error {
		trial := r.order
		trial.Trial, trial.Hold, trial.Patience, trial.Returning = true, time.Minute, trial.Timeout, 0
		result, err := r.generate(ctx, trial, r.generators[:1])
		if err == nil && len(result.Failures) > 0 {
			return fmt.Errorf("%s\nMend rehearsal.journeys, or see `primetime logs web --service %s`", strings.Join(slices.Sorted(maps.Keys(result.Failures)), "\n"), map[bool]string{true: "rehearsal", false: "app"}[r.crowd.Writes()])
		}
		if result.Queued > result.Admitted {
			r.warn("the waiting room let nobody in, so what lies behind it is not being tried; see `primetime room status`")
		}
		return err
	}})
}

// stage runs one burst, and runs it again from more nodes for as long as the generators are what limits it.
func (r *rehearsal) stage(ctx context.Context, rate float64, ramp, hold time.Duration) (stage load.Stage, err error) {
	order := r.order
	order.Rate, order.Ramp, order.Hold = rate, ramp, hold
	running, stop := context.WithCancel(ctx)
	peak := make(chan health.Fleet, 1)
	go func() { peak <- r.busiest(running) }()
	err = r.runStep(ctx, plan.Step{Node: "crowd", Text: fmt.Sprintf("%.1f visitors a second, for %s", rate, ramp+hold), Run: func(ctx context.Context, _ plan.Say) error {
		result, err := r.generate(ctx, order, r.generators)
		stage = load.Judge(order, result, r.crowd.Latency.D())
		return err
	}})
	stop()
	if stage.Peak = <-peak; err != nil {
		return stage, err
	}
	r.access.Reporter.Println("     " + stage.String())
	if stage.Limited != "" && len(r.reserves) > 0 {
		r.generators, r.reserves = append(r.generators, r.reserves[0]), r.reserves[1:]
		r.access.Reporter.Println("     " + r.generators[len(r.generators)-1].Name + " joins in sending the crowd.")
		return r.stage(ctx, rate, ramp, hold)
	}
	return stage, nil
}

// busiest returns the look with the longest queue, or with none the last. The first is late enough to be of this burst.
func (r *rehearsal) busiest(ctx context.Context) (peak health.Fleet) {
	for pause := 6 * time.Second; ; pause = 2500 * time.Millisecond {
		select {
		case <-ctx.Done():
			return peak
		case <-time.After(pause):
		}
		if looks := r.looks(r.survey(ctx, glance, r.Inventory().Machines)); ctx.Err() == nil && (peak.Summary().Queued < 1 || looks.Summary().Queued > peak.Summary().Queued) {
			peak = looks
		}
	}
}
