// Package health turns looks at the nodes into symptoms and figures. The CLI and the fleet's lookouts both judge by it.
package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/topology"
)

// Look is one node as it was seen.
type Look struct {
	topology.Node
	Facts   nodeapi.Facts
	Silence string // why it did not answer
}

// Subject is what a symptom is about. Runbooks name the ones that they treat.
type Subject string

// The subjects, the most urgent first.
const (
	Database     Subject = "database"
	Disk         Subject = "disk"
	Balancer     Subject = "balancer"
	Closed       Subject = "closed"
	App          Subject = "app"
	Cron         Subject = "cron"
	WebNode      Subject = "web-node"
	Capacity     Subject = "capacity"
	DatabaseNode Subject = "database-node"
	Mail         Subject = "mail"
	Backup       Subject = "backup"
	// OddNode passes its probe, and still serves errors or the wrong release.
	OddNode   Subject = "odd-node"
	OtherNode Subject = "other-node"
	// These two are stages of a move, not faults.
	MoveIn   Subject = "move-in"
	MoveBack Subject = "move-back"
)

// Subjects lists them all, in that order.
func Subjects() []Subject {
	return []Subject{Database, Disk, Balancer, Closed, App, Cron, WebNode, Capacity, DatabaseNode, Mail, Backup, OddNode, OtherNode, MoveIn, MoveBack}
}

// Symptom is one thing that is wrong.
type Symptom struct {
	Subject Subject `json:"subject"`
	Node    string  `json:"node,omitempty"`
	Text    string  `json:"text"`
}

func (s Symptom) String() string { return strings.TrimPrefix(s.Node+": "+s.Text, ": ") }

// Problems that are no fault of the node's.
const (
	NotSetUp = "not set up yet"
	Stopped  = "its app is stopped while the site is closed"
)

// Problem is empty for a node that passes its probe.
func (l Look) Problem() string {
	switch facts, down := l.Facts, l.Facts.Down(); {
	case l.Silence != "":
		return l.Silence
	case len(facts.Units) == 0 || l.Role == topology.Web && facts.Web.Generation == "":
		return NotSetUp
	case len(down) > 0:
		return "not running: " + strings.Join(down, ", ")
	case l.Role == topology.Web && !facts.Web.Serving:
		return "the app fails its health check"
	case l.Role == topology.Balancer && facts.Balancer.Servers == nil:
		return "HAProxy does not answer"
	case l.Role == topology.DB && !facts.Database.Primary:
		return "not part of a majority"
	case l.Role == topology.DB && !facts.Database.Synced:
		return "catching up with the cluster"
	}
	return l.Facts.Replica.Problem
}

// Idled reports whether the node's app and cron should be stopped, whether or not they are.
func (l Look) Idled(siteClosed bool) bool { return siteClosed && l.Facts.Web.Generation != "" }

// Vitals are empty if they are not known.
func (l Look) Vitals() nodeapi.Vitals { return *cmp.Or(l.Facts.Vitals, &nodeapi.Vitals{}) }

func (l Look) servesErrors() bool {
	answers := l.Vitals().Answers
	return l.Role == topology.Web && answers.Errors >= 3 && answers.Rate() >= 0.05
}

// Flags are what a probe does not show.
func (l Look) Flags(release string) (flags []string) {
	if answers := l.Vitals().Answers; l.servesErrors() {
		flags = append(flags, fmt.Sprintf("serves errors (%d of %d answers)", answers.Errors, answers.Requests))
	}
	if runs := l.Facts.Web.Version; runs != "" && runs != release {
		flags = append(flags, "runs release "+runs+", not "+release)
	}
	return flags
}

// Fleet is a look at every node.
type Fleet []Look

func (f Fleet) where(matches func(Look) bool) Fleet {
	return slices.DeleteFunc(slices.Clone(f), func(l Look) bool { return !matches(l) })
}

// Switched reports whether any balancer has a switch on.
func (f Fleet) Switched(name nodeapi.SwitchName) bool {
	return slices.ContainsFunc(f, func(l Look) bool { return l.Facts.Balancer.Switches[name] })
}

// CommonRelease is the one that most nodes run.
func (f Fleet) CommonRelease() (release string) {
	counts := map[string]int{}
	for _, l := range f {
		if runs := l.Facts.Web.Version; runs != "" {
			if counts[runs]++; counts[runs] > counts[release] {
				release = runs
			}
		}
	}
	return release
}

// Leader is the node that is meant to run cron. known is false while the database that says so is down.
func (f Fleet) Leader() (leader string, known bool) {
	known = !slices.ContainsFunc(f, func(l Look) bool { return l.Role == topology.DB })
	for _, l := range f {
		switch database := l.Facts.Database; {
		case l.Facts.LeadsCron:
			return l.Name, true
		case l.Group == topology.Group{Role: topology.DB} && database.Synced && (database.Writer || !known):
			leader, known = database.Leader, true
		}
	}
	return leader, known
}

// Symptoms lists what is wrong, the most urgent first. What only follows from another symptom is left out.
func (f Fleet) Symptoms(release string) (symptoms []Symptom) {
	note := func(when bool, subject Subject, node, format string, args ...any) {
		if when {
			symptoms = append(symptoms, Symptom{subject, node, fmt.Sprintf(format, args...)})
		}
	}
	writers := map[topology.Group]bool{}
	for _, l := range f {
		if l.Role == topology.DB {
			writers[l.Group] = writers[l.Group] || l.Facts.Database.Writer
		}
	}
	for _, cluster := range slices.SortedFunc(maps.Keys(writers), func(a, b topology.Group) int { return cmp.Compare(a.Service, b.Service) }) {
		note(!writers[cluster], Database, "", "the %s has no writer", cluster.Title())
	}
	closed := f.Switched(nodeapi.Teardown)
	note(closed, Closed, "", "the site was closed by `db export --final`, or by a `down`, `db import` or `db restore` that has not finished")
	excused := len(symptoms) > 0
	web := f.where(func(l Look) bool { return l.Role == topology.Web && l.Facts.Web.Generation != "" })
	ailing := func(l Look) bool { return l.Facts.Web.Generation != "" && (!l.Facts.Web.Serving || l.servesErrors()) }
	failing := web.where(func(l Look) bool { return ailing(l) && l.Vitals().Disk.Spare() >= 1 })
	widespread := 2*len(failing) > len(web)
	note(widespread && !excused, App, "", "%d of %d web nodes serve errors or fail their health check, on release %s", len(failing), len(web), release)

	leader, known := f.Leader()
	note(known && leader == "" && len(web) > 0 && !closed, Cron, "", "no node leads cron")
	for _, l := range f {
		problem, vitals := l.Problem(), l.Vitals()
		full := vitals.Disk.Spare() < 1
		explained := ailing(l) && (widespread || excused || full)
		note(full, Disk, l.Name, "%s has only %s free", vitals.Disk.Path, humanize.Bytes(vitals.Disk.Free))
		note(vitals.StuckMail > 0, Mail, l.Name, "%d mails cannot be delivered", vitals.StuckMail)
		note(l.Facts.Database.BackupProblem != "", Backup, "", "the last scheduled backup on %s failed", l.Name)
		if l.Idled(closed) {
			continue
		}
		note(l.Name == leader && l.Facts.Units[nodeapi.CronUnit] != nodeapi.Running, Cron, l.Name, "it leads cron, which is not running there")
		if problem == "" {
			flags := l.Flags(release)
			note(len(flags) > 0 && !explained, OddNode, l.Name, "it passes its probe, but %s", strings.Join(flags, ", and "))
			continue
		}
		switch subject := (map[topology.Role]Subject{topology.Web: WebNode, topology.DB: DatabaseNode, topology.Balancer: Balancer})[l.Role]; {
		case slices.Equal(l.Facts.Down(), []string{nodeapi.MailUnit}):
			note(true, Mail, l.Name, "%s", problem)
		case problem == NotSetUp: // it is not lost, so no runbook should treat it as such
			note(true, OtherNode, l.Name, "%s", problem)
		default:
			note(!explained && (l.Role != topology.DB || writers[l.Group]), cmp.Or(subject, OtherNode), l.Name, "%s", problem)
		}
	}
	summary := f.Summary()
	note(summary.Overloaded() && !excused, Capacity, "", "%.0f requests are queueing for the app", summary.Queued)
	slices.SortStableFunc(symptoms, func(a, b Symptom) int {
		return slices.Index(Subjects(), a.Subject) - slices.Index(Subjects(), b.Subject)
	})
	return symptoms
}
