package nodeapi

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/primetime-cli/primetime/internal/tree"
)

// Fingerprint is a short digest of values that JSON can encode.
func Fingerprint(values ...any) string {
	hash := sha256.New()
	if err := json.NewEncoder(hash).Encode(values); err != nil {
		panic(err)
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}

// File is a file that a node should have.
type File struct {
	Path    string
	Mode    fs.FileMode
	Content []byte
}

// Reaction is what a running service does when its files change.
type Reaction int

// A service that carries traffic and cannot reload must Ignore: it takes the change at its next start.
const (
	Ignore Reaction = iota
	Reload
	Restart
)

// Service is a group of files, and the unit that reads them.
type Service struct {
	Name     string
	Unit     string // empty if Configure is not to start anything
	Files    []File
	OnChange Reaction
}

// Stamp identifies the service's files.
func (s Service) Stamp() string { return Fingerprint(s.Files) }

// Resources is what a machine has to work with.
type Resources struct{ CPUs, MemoryMB, OpenFiles int }

// Facts is everything that one look at a node shows.
type Facts struct {
	Resources
	Program  string               // the version of primetime-node that its units run
	System   string               // the image layer that holds its packages
	Stamps   map[string]string    // by service; absent if its files were edited since
	Units    map[string]UnitState // of each unit that should run
	Web      WebFacts
	Balancer BalancerFacts
	Database DatabaseFacts
}

// UnitState is how a unit is doing.
type UnitState int

// Stopping is no fault: a worker that is told to restart first finishes its job.
const (
	Stopped UnitState = iota
	Starting
	Running
	Stopping
)

// Down lists the units that should run and do not.
func (f Facts) Down() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f.Units)), func(unit string) bool { return f.Units[unit] >= Running })
}

// WebFacts describes a web node.
type WebFacts struct {
	Releases   []string
	Release    string // the live one
	Version    string
	Generation string
	Serving    bool // a request passes through Varnish and nginx to a queue with a healthy process
}

// BalancerFacts describes a balancer.
type BalancerFacts struct {
	Servers    map[string]ServerFacts
	Switches   map[SwitchName]bool
	OldWorkers int // processes from before a reload that still serve connections
}

// ServerFacts is a balancer's view of one web node.
type ServerFacts struct {
	Address  string
	Admitted bool // it gets requests whenever it is Up
	Up       bool
	Requests int
}

// DatabaseFacts describes a database node.
type DatabaseFacts struct {
	Primary   bool // it is part of a majority
	Synced    bool
	Writer    bool
	Accounts  string // the fingerprint of the last Accounts set up
	AppLocked bool
	Leader    string
}

// ReleaseDraft describes a release by how it differs from one that the node has.
type ReleaseDraft struct {
	ID    string
	Base  string // may be empty
	Delta tree.Delta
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
	Release     string            `json:"release"`
	Version     string            `json:"version"`
	Env         map[string]string `json:"env"`
	Public      string            `json:"public"`
	Kept        []string          `json:"kept"` // below KeptDir
	Processes   []Process         `json:"processes"`
	Host        string            `json:"host"`
	BootTimeout time.Duration     `json:"boot_timeout"`
	Worker      string            `json:"worker"`
	Migrate     string            `json:"migrate"`
	PendingJobs string            `json:"pending_jobs"`
	MoveJobs    string            `json:"move_jobs"`
	QueueConfig [Slots]string     `json:"queue_config"`
}

// Generation identifies the App.
func (a App) Generation() string { return Fingerprint(a) }

// Slots is how many generations a node holds: the live one, and the next or the last.
const Slots = 2

// Process is one HTTP server of the app.
type Process struct {
	Command string `json:"command"`
	Health  string `json:"health"` // empty: any answer to / below 500
}

// Port is where a slot's index'th process listens.
func Port(slot, index int) int { return 10000 + slot*1000 + index }

// JobMove hands one queue's jobs to another.
type JobMove struct{ From, To string }

// MailSpool is the mail that a node has not handed on yet.
type MailSpool struct {
	Messages int
	Reason   string
}

// Envelope addresses a mail.
type Envelope struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// CaughtMail is a mail that the inbox took in place of a relay.
type CaughtMail struct {
	Received time.Time `json:"received"`
	Node     string    `json:"node"`
	From     string    `json:"from"`
	To       []string  `json:"to"`
	Raw      []byte    `json:"raw"`
}

// InboxConfig is InboxFile.
type InboxConfig struct {
	Listen      string `json:"listen"`
	Password    string `json:"password"`
	Certificate string `json:"certificate"`
	Key         string `json:"key"`
}

// CronConfig is CronFile.
type CronConfig struct {
	Jobs     []CronJob `json:"jobs"`
	Timezone string    `json:"timezone"`
	Reports  Envelope  `json:"reports"`
	Password string    `json:"password"`
}

// CronJob is a command and its schedule.
type CronJob struct {
	Name     string `json:"name"`
	Schedule string `json:"schedule"`
	Run      string `json:"run"`
}

// Members is MembersFile, which lists the database nodes.
type Members struct {
	Addresses map[string]string `json:"addresses"` // by name
}

// Routing changes which web nodes a balancer uses.
type Routing struct {
	Admit    map[string]string // name to address
	Withdraw []string          // these finish their requests and get no more
}

// SwitchName names a reason for a balancer to show the emergency page.
type SwitchName string

// The switches are separate, so that a failed teardown cannot end an emergency.
const (
	Emergency SwitchName = "emergency"
	Teardown  SwitchName = "teardown"
)

// SwitchNames lists every switch.
func SwitchNames() []SwitchName { return []SwitchName{Emergency, Teardown} }

// File holds the switch's state across restarts.
func (n SwitchName) File() string { return StateDir + "/" + string(n) + ".acl" }

// Switch sets one switch.
type Switch struct {
	Name SwitchName
	On   bool
}

// Position is how far a stopped database node had got.
type Position struct {
	Cluster  string // empty if it holds nothing usable
	Sequence int64
}

// Accounts is the app's database and the logins.
type Accounts struct{ Database, AppPassword, CronPassword string }

// Contents sums up a database, for comparing two copies.
type Contents struct {
	Tables  map[string]TableSum `json:"tables"`
	Objects []string            `json:"objects"` // views, sequences, triggers, routines and events
}

// TableSum does not depend on the order of rows.
type TableSum struct {
	Rows     int64  `json:"rows"`
	Checksum string `json:"checksum"`
}

// Differences says how a copy departs from the original.
func (c Contents) Differences(duplicate Contents) (differences []string) {
	for _, name := range slices.Sorted(maps.Keys(c.Tables)) {
		if want, got := c.Tables[name], duplicate.Tables[name]; want != got {
			differences = append(differences, fmt.Sprintf("table %s has %d rows with checksum %q, not %d with %q", name, got.Rows, got.Checksum, want.Rows, want.Checksum))
		}
	}
	if len(duplicate.Tables) != len(c.Tables) {
		differences = append(differences, fmt.Sprintf("there are %d tables, not %d", len(duplicate.Tables), len(c.Tables)))
	}
	if !slices.Equal(c.Objects, duplicate.Objects) {
		differences = append(differences, fmt.Sprintf("the objects are %q, not %q", duplicate.Objects, c.Objects))
	}
	return differences
}
