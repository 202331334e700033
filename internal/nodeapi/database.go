package nodeapi

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/primetime-cli/primetime/internal/bucket"
)

// Position is how far a stopped database node had got.
type Position struct {
	Cluster  string // empty if it holds nothing usable
	Sequence int64
}

// Founding lists the UUIDs under which a cluster's members are to meet.
type Founding struct {
	Members []string
	Self    int
}

// Accounts is the app's database and the logins.
type Accounts struct {
	Database        string `json:"database"`
	AppPassword     string `json:"app_password"`
	ReaderPassword  string `json:"reader_password"`
	CronPassword    string `json:"cron_password"`
	ReplicaPassword string `json:"replica_password"`
}

// Members is MembersFile, which lists a node's cluster.
type Members struct {
	Addresses map[string]string `json:"addresses"` // by name
	Heartbeat bool              `json:"heartbeat"` // for replicas to measure their lag by
}

// DatabaseRoute is one entry of ProxyFile: an address on this node, and the servers behind it.
type DatabaseRoute struct {
	Listen   string   `json:"listen"`
	Socket   bool     `json:"socket"` // it also takes the socket that "localhost" means
	Members  []string `json:"members"`
	Replicas []string `json:"replicas"` // used in place of the writer, while any is ready
}

// DatabaseAt is the address of a host's MariaDB, or of a route to one.
func DatabaseAt(host string) string { return fmt.Sprintf("%s:%d", host, DatabasePort) }

// MainDatabase is where a node's proxy leads to the main cluster's writer.
var MainDatabase = DatabaseAt("127.0.0.1")

// DatabaseSocket is what "localhost" means to a client.
const DatabaseSocket = "/run/mysqld/mysqld.sock"

// ReplicaConfig is ReplicaFile.
type ReplicaConfig struct {
	Address  string        `json:"address"`
	Members  []string      `json:"members"`
	Accounts Accounts      `json:"accounts"`
	MaxLag   time.Duration `json:"max_lag"`
	SQL      []string      `json:"sql"`
}

// Build identifies a copy of the data that a cluster was founded with, altered by the pool's SQL.
func (c ReplicaConfig) Build(founded int64) string { return Fingerprint(c.SQL, founded) }

// BackupConfig is BackupFile.
type BackupConfig struct {
	Every    time.Duration    `json:"every"`
	Keep     int              `json:"keep"`
	Folder   string           `json:"folder"`
	Bucket   *bucket.Settings `json:"bucket"`
	Fleet    string           `json:"fleet"`
	Tag      string           `json:"tag"` // tells this fleet's backups from those of another with its name
	Cluster  string           `json:"cluster"`
	Database string           `json:"database"`
}

// StoredBackup is a backup that the schedule took.
type StoredBackup struct {
	Name  string    `json:"name"`
	Taken time.Time `json:"taken"`
	Bytes int64     `json:"bytes"`
	Place string    `json:"place"` // a node or a bucket
}

// DumpRequest asks for a database as SQL.
type DumpRequest struct {
	Database string
	Portable bool // for MySQL 8 and older MariaDB
}

// Staging asks for a dump to be loaded beside the live database.
type Staging struct {
	Accounts Accounts
	MemoryMB int
	Sum      bool // fill in the report's Contents
	Keep     bool // for AdoptStaged
}

// LoadReport says what a dump held.
type LoadReport struct {
	Tables   int      `json:"tables"`
	Rows     int64    `json:"rows"`
	Notes    []string `json:"notes"`
	Contents Contents `json:"-"`
}

// Handover is one node's staged data on its way to the other members.
type Handover struct {
	Address, Token string
	Takers         int
}

// Contents sums up a database, for comparing two copies.
type Contents struct {
	Tables  map[string]TableSum `json:"tables"`
	Objects []string            `json:"objects"` // views, sequences, triggers, routines and events
}

// TableSum does not depend on the order of rows. A table that changed under its dump has no checksum.
type TableSum struct {
	Rows     int64  `json:"rows"`
	Checksum string `json:"checksum"`
}

// Differences says how a copy departs from the original.
func (c Contents) Differences(duplicate Contents) (differences []string) {
	for _, name := range slices.Sorted(maps.Keys(c.Tables)) {
		if want, got := c.Tables[name], duplicate.Tables[name]; want.Rows != got.Rows || want.Checksum != got.Checksum && want.Checksum != "" {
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
