package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/roles"
	"github.com/primetime-cli/primetime/stacks"
)

// Grade is how a finding bears on the night.
type Grade string

// Only NoGo fails the check. Unmeasured is for what this fleet gives no way to see.
const (
	NoGo       Grade = "no-go"
	Caution    Grade = "warning"
	Unmeasured Grade = "unmeasured"
	Pass       Grade = "ok"
)

// Finding is one thing that was measured.
type Finding struct {
	Check    string `json:"check"`
	Grade    Grade  `json:"grade"`
	Evidence string `json:"evidence"`
	Remedy   string `json:"remedy,omitempty"`
}

// Readiness is the go or no-go, with the worst findings first.
type Readiness struct {
	Go       bool      `json:"go"`
	Findings []Finding `json:"findings"`
}

// examination is one check in progress.
type examination struct {
	name     string
	findings []Finding
}

func (e *examination) note(grade Grade, remedy, format string, args ...any) {
	e.findings = append(e.findings, Finding{e.name, grade, fmt.Sprintf(format, args...), remedy})
}

// otherwise is the evidence for a check that has found nothing.
func (e *examination) otherwise(format string, args ...any) {
	if len(e.findings) == 0 {
		e.note(Pass, "", format, args...)
	}
}

// examiner holds what several checks read.
type examiner struct {
	*planner
	project *config.Project
	status  Status
	paths   []string
	named   []string // those of the paths that the user expects to work
	// web lists the main web nodes that serve.
	web       []stacks.Machine
	inspected []inspected
}

type check struct {
	name string
	run  func(context.Context, *examination) error
}

// Check measures the running fleet. paths are pages to view besides those that the config names.
func (f *Fleet) Check(ctx context.Context, project *config.Project, paths []string) (Readiness, error) {
	if err := f.requireOpened(); err != nil {
		return Readiness{}, err
	}
	seen := f.surveyAll(ctx)
	x := &examiner{planner: f.newPlanner(f.holding(), seen), project: project, status: f.statusOf(seen)}
	if x.status.closed { // every other check would only find the app stopped
		e := &examination{name: "nodes"}
		err := x.nodes(ctx, e)
		return Readiness{Findings: e.findings}, err
	}
	x.named, x.paths = paths, x.pagesToView(paths)
	x.web = slices.DeleteFunc(f.Inventory().Group(mainWeb), func(machine stacks.Machine) bool { return !seen[machine.Name].Web.Serving })
	readiness := Readiness{}
	var mu sync.Mutex
	examine := func(c check) error {
		e := &examination{name: c.name}
		ctx, cancel := context.WithTimeout(ctx, f.timeouts().Data.D())
		defer cancel()
		if c.name != backupCheck {
			ctx, cancel = context.WithTimeout(ctx, 2*f.timeouts().Step.D())
			defer cancel()
		}
		if err := c.run(ctx, e); err != nil { // what could not be looked at is no go
			e.note(NoGo, "mend that, and check again", "it could not be measured: %v", err)
		}
		mu.Lock()
		defer mu.Unlock()
		for _, finding := range e.findings {
			finding.Evidence = f.access.Reporter.Redact(finding.Evidence)
			readiness.Findings = append(readiness.Findings, finding)
		}
		return nil
	}
	// The measurements of the app come first and one by one, so that none sees another's work.
	ofApp := []check{
		{"clocks", x.clocks}, {"writes", x.writes}, {"sessions", x.sessions}, {"local-state", x.localState}, {"caching", x.caching},
		{"keys", x.keys}, {"memory-tables", x.memoryTables}, {"queries", x.queries},
	}
	ofFleet := []check{
		{"nodes", x.nodes}, {"connections", x.connections}, {"certificate", x.certificate}, {"dns", x.dns}, {"mail", x.mail}, {"cron", x.cron},
		{"queues", x.queues}, {"balancers", x.balancers}, {"standby", x.standby}, {"disk", x.disk}, {"quota", x.quota},
		{backupCheck, x.backup}, {"emergency-page", x.emergencyPage}, {"alerts", x.alerts}, {"teardown", x.teardown},
	}
	steps := &plan.Plan{}
	measured := steps.Add(plan.Step{Node: "check", Text: "view " + strings.Join(x.paths, " ") + " as new visitors", Run: func(context.Context, plan.Say) error {
		for _, c := range ofApp {
			_ = examine(c)
		}
		return nil
	}})
	steps.Add(plan.Step{Node: "check", Text: "look at the fleet, and at what it depends on", After: []*plan.Step{measured}, Run: func(context.Context, plan.Say) error { return wait.Each(ofFleet, examine) }})
	if err := f.run(ctx, steps); err != nil {
		return readiness, err
	}
	rank := func(finding Finding) int {
		return slices.Index([]Grade{NoGo, Caution, Unmeasured, Pass}, finding.Grade)
	}
	slices.SortStableFunc(readiness.Findings, func(a, b Finding) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a.Check, b.Check)) })
	readiness.Go = readiness.Findings[0].Grade != NoGo
	return readiness, nil
}

// pagesToView takes only where journeys start, since a later step may need a login, or change something.
func (x *examiner) pagesToView(named []string) (paths []string) {
	const most = 20
	candidates := slices.Concat([]string{"/"}, named, roles.WarmPaths(x.settings.Config.Cache), x.settings.Config.Deploy.Smoke)
	for _, journey := range x.project.Rehearsal.Journeys {
		if first := journey.Steps[0].Get; first != "" && !journey.Writes {
			candidates = append(candidates, strings.ReplaceAll(first, config.Placeholder, "1"))
		}
	}
	for _, path := range candidates {
		if !slices.Contains(paths, path) && len(paths) < max(most, 1+len(named)) {
			paths = append(paths, path)
		}
	}
	return paths
}

// some lists a few, and counts the rest.
func some(items []string) string {
	const shown = 3
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
	}
	return strings.Join(items, ", ")
}
