package nodeapi

import (
	"fmt"
	"time"

	"github.com/primetime-cli/primetime/internal/tree"
)

// ReleaseDraft starts a release from one that the node has.
type ReleaseDraft struct {
	ID   string
	Base string // may be empty
}

// Build turns an uploaded source into a release, in place.
type Build struct {
	Release string
	Command string
	Env     map[string]string
}

// ReleaseFiles selects files of a release.
type ReleaseFiles struct {
	Release string
	Files   tree.Manifest
}

// App is one generation of the app on one node: a release, with everything that its processes are started with.
type App struct {
	Release        string            `json:"release"`
	Version        string            `json:"version"`
	Env            map[string]string `json:"env"`
	Public         string            `json:"public"`
	Kept           []string          `json:"kept"` // below KeptDir
	Processes      []Process         `json:"processes"`
	Host           string            `json:"host"`
	BootTimeout    time.Duration     `json:"boot_timeout"`
	LongestRequest time.Duration     `json:"longest_request"`
	Worker         string            `json:"worker"`
	PendingJobs    string            `json:"pending_jobs"`
	MoveJobs       string            `json:"move_jobs"`
	QueueConfig    [Slots]string     `json:"queue_config"`
}

// Generation identifies the App.
func (a App) Generation() string { return Fingerprint(a) }

// Slots is how many generations a node holds: the live one, and the next or the last.
const Slots = 2

// MainPool names the processes that take every request which no service claims.
const MainPool = "app"

// DetectedConcurrency stands in a queue's config for a limit that the node must work out, once the pool runs.
func DetectedConcurrency(pool string) string { return "<concurrency of " + pool + ">" }

// Task is a command to run once in a staged generation, and once more for each other Data that it must meet.
type Task struct{ Generation, Key, Command, Data string }

// Activation says how warily to move traffic.
type Activation struct {
	Generation string
	Smoke      []string      // paths that must not fail where the old generation's do not
	Watch      time.Duration // how long to look for a jump in errors, and go back at one
}

// Tally counts an app's answers.
type Tally struct {
	Requests int `json:"requests"`
	Errors   int `json:"errors"`
}

// Plus adds two tallies.
func (t Tally) Plus(other Tally) Tally {
	return Tally{t.Requests + other.Requests, t.Errors + other.Errors}
}

// Minus returns what has been counted since an earlier tally. Counters start again when their process does.
func (t Tally) Minus(earlier Tally) Tally {
	if t.Requests < earlier.Requests {
		return t
	}
	return Tally{t.Requests - earlier.Requests, max(0, t.Errors-earlier.Errors)}
}

// Rate is the share of errors.
func (t Tally) Rate() float64 { return float64(t.Errors) / float64(max(t.Requests, 1)) }

// ErrorCounts compares the live generation with the one before it.
type ErrorCounts struct{ Before, Since Tally }

// Jump returns an error if there are clearly more errors than before: at least three, at a rate that is over
// double, or halfway to all, and a point higher.
func (c ErrorCounts) Jump() error {
	before := c.Before.Rate()
	if c.Since.Errors < 3 || c.Since.Rate() <= min(2*before, (1+before)/2)+0.01 {
		return nil
	}
	return fmt.Errorf("errors jumped to %d of %d requests, from %.1f%% before", c.Since.Errors, c.Since.Requests, 100*before)
}

// Process is one HTTP server of the app.
type Process struct {
	Pool    string `json:"pool"`
	Command string `json:"command"`
	Health  string `json:"health"` // empty: any answer to / below 500
}

// Port is where a slot's index'th process listens.
func Port(slot, index int) int { return 10000 + slot*1000 + index }

// JobMove hands one queue's jobs to another.
type JobMove struct{ From, To string }
