package nodeapi

import (
	"fmt"
	"maps"
	"slices"
)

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
