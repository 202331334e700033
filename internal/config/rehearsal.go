package config

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Limits on a rehearsal.
const (
	MaxVisitorsPerSecond = 50_000
	maxJourneys          = 50
	maxJourneySteps      = 50
)

// Rehearsal describes the expected crowd.
type Rehearsal struct {
	Audience  int       `json:"audience" jsonschema:"How many visitors arrive. Up to 50,000 a second"`
	Within    Duration  `json:"within" jsonschema:"Over how long"`
	Latency   Duration  `json:"latency" jsonschema:"95% of the requests that reach the app must be answered within this"`
	Returning int       `json:"returning" jsonschema:"The percentage who bring the cookies of an earlier one-step visit, and fetch no assets"`
	Secrets   string    `json:"secrets" jsonschema:"A file of test keys, such as .env.rehearsal. It is never shipped"`
	Journeys  []Journey `json:"journeys" jsonschema:"Up to 50 kinds of visitor. By default each views /"`
}

// Journey is what one kind of visitor does.
type Journey struct {
	Name   string        `json:"name" jsonschema:"Names it in the report"`
	Weight int           `json:"weight" jsonschema:"Its share of the crowd. By default 1"`
	Writes bool          `json:"writes" jsonschema:"It changes data by a get"`
	Steps  []JourneyStep `json:"steps" jsonschema:"Required. Up to 50, each with one of get, submit and post"`
}

// JourneyStep has one of Get, Submit and Post.
type JourneyStep struct {
	Get     string            `json:"get" jsonschema:"A path to view"`
	Submit  string            `json:"submit" jsonschema:"The action of a form on the last page, which is sent with its hidden fields"`
	Post    string            `json:"post" jsonschema:"A path to post to"`
	Fields  map[string]string `json:"fields" jsonschema:"Values for submit or post"`
	JSON    string            `json:"json" jsonschema:"A body for post, in place of fields"`
	Headers map[string]string `json:"headers" jsonschema:"Further request headers"`
	Expect  string            `json:"expect" jsonschema:"Text that the answer must have"`
	Status  int               `json:"status" jsonschema:"A 4xx code that ends the journey without failing it, such as the one for sold out"`
}

// Path is where the step leads.
func (s JourneyStep) Path() string { return cmp.Or(s.Get, s.Submit, s.Post) }

// Placeholder, in a step's text, becomes a number that no other visitor has.
const Placeholder = "{n}"

// Writes reports whether any journey may change data.
func (r Rehearsal) Writes() bool {
	return slices.ContainsFunc(r.Journeys, func(journey Journey) bool {
		return journey.Writes || slices.ContainsFunc(journey.Steps, func(step JourneyStep) bool { return step.Get == "" })
	})
}

// Arrivals is the expected number of visitors a second.
func (r Rehearsal) Arrivals() float64 { return float64(r.Audience) / r.Within.D().Seconds() }

func (c *checker) rehearsal() {
	p, r := c.project, &c.project.Rehearsal
	if r.Audience < 0 || r.Arrivals() > MaxVisitorsPerSecond {
		c.fail("rehearsal.audience", "is out of range; use up to %d visitors for each second of rehearsal.within", MaxVisitorsPerSecond)
	}
	if r.Returning < 0 || r.Returning > 90 {
		c.fail("rehearsal.returning", "%d is out of range; use 0 to 90 percent", r.Returning)
	}
	c.limit("rehearsal.journeys", len(r.Journeys), maxJourneys)
	for i := range r.Journeys {
		journey, key := &r.Journeys[i], indexed("rehearsal.journeys", i)
		if _, given := c.lines[key+".weight"]; !given {
			journey.Weight = 1
		}
		journey.Name = cmp.Or(journey.Name, fmt.Sprint("journey ", i+1))
		c.between(key+".weight", journey.Weight, 1, 1000)
		if c.limit(key+".steps", len(journey.Steps), maxJourneySteps); len(journey.Steps) == 0 && !c.failed[key] {
			c.fail(key+".steps", "is required; list some, such as [{get: /}]")
		}
		for j, step := range journey.Steps {
			c.journeyStep(indexed(key+".steps", j), step, j == 0)
		}
	}
	if r.Secrets != "" && p.Path(r.Secrets) == p.Path(p.App.Secrets) {
		c.fail("rehearsal.secrets", "is the app's own file, whose keys a rehearsal must not have; name another, such as .env.rehearsal")
	}
	secrets, problems := parseDotenv(filepath.Join(filepath.Dir(c.file), r.Secrets), c.readFile("rehearsal.secrets", r.Secrets, maxFileBytes))
	maps.DeleteFunc(secrets, func(name, _ string) bool { return slices.Contains(p.provided(), name) })
	p.RehearsalSecrets, c.problems = secrets, append(c.problems, problems...)
}

func (c *checker) journeyStep(key string, step JourneyStep, first bool) {
	switch {
	case step.Path() == "" || step.Path() != step.Get+step.Submit+step.Post:
		c.fail(key, "needs one of get, submit and post, with a path; write it like {get: /}")
	case step.Submit != "" && first:
		c.fail(key, "submits a form of the page before it, and there is none; start with a get")
	case step.JSON != "" && (step.Post == "" || step.Fields != nil), step.Fields != nil && step.Get != "":
		c.fail(key, "has a body that does not suit it; give fields with submit or post, or json with post")
	case step.Status != 0 && (step.Status < 400 || step.Status > 499):
		c.fail(key+".status", "%d cannot be excused; use 400 to 499, since those below are no failure anyway", step.Status)
	default:
		c.url(key, strings.ReplaceAll(step.Path(), Placeholder, "1"))
	}
	for name, value := range step.Headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) || strings.EqualFold(name, "host") {
			c.fail(key+".headers", "%q cannot be sent; give a header's name, other than Host, and a value on one line", name)
		}
	}
}
