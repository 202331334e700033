package nodeapi

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io/fs"
	"maps"
	"slices"

	"github.com/primetime-cli/primetime/internal/room"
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
	Program     string               // the version of primetime-node that its units run
	System      string               // the image layer that holds its packages
	Stamps      map[string]string    // by service; absent if its files were edited since
	Units       map[string]UnitState // of each unit that should run
	Web         WebFacts
	Balancer    BalancerFacts
	Certificate *CertificateFacts
	Database    DatabaseFacts
	Replica     ReplicaFacts
	RoomOrders  room.Instant // when the latest that it knows were given
	Vitals      *Vitals      // nil unless its watcher is running
	LeadsCron   bool         // with an external database
	GoneLive    bool         // a web node knows that standby has ended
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
	Settled    bool // nothing of another generation is running
	Errors     ErrorCounts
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
	Server   Server
	Admitted bool // it gets requests whenever it is Up
	Up       bool
	Requests int
}

// DatabaseFacts describes a database node.
type DatabaseFacts struct {
	Primary   bool // it is part of a majority
	Synced    bool
	Writer    bool
	Term      int64  // of the writer that it knows of
	Accounts  string // the fingerprint of the last Accounts set up
	AppLocked bool
	Leader    string
	Founded   int64 // when the cluster got its data, in Unix seconds
	Binlog    bool
	// BackupProblem is why the last scheduled backup that this node took has failed.
	BackupProblem string
}

// ReplicaFacts describes a replica.
type ReplicaFacts struct {
	Build   string `json:"build"`   // empty until it has the data and its pool's SQL
	Problem string `json:"problem"` // why it is out of its pool
	Failing bool   `json:"failing"` // waiting alone will not mend it
}
