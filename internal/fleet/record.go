package fleet

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/primetime-cli/primetime/internal/cloudflare"
	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/credentials"
	"github.com/primetime-cli/primetime/internal/image"
	"github.com/primetime-cli/primetime/internal/release"
	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/internal/timetable"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/stacks"
)

// Files in the store. The emergency switch and the room's orders have their own, because they are written without
// the lock.
const (
	recordFile    = "record"
	emergencyFile = "emergency"
	roomFile      = "room"
)

// record is what the operator has asked for, and the progress that must outlive a killed command.
// What exists is the stack's to say, and what runs is the nodes'.
type record struct {
	Seed     credentials.Seed `json:"seed"`
	Settings settings         `json:"settings"`
	// Web is the number of web nodes: the last `scale`, or web.nodes if that was edited since.
	Web int `json:"web"`
	// Incarnations counts how often each name has been used, so that a replacement gets a new host key.
	Incarnations map[string]int `json:"incarnations"`
	Drained      []string       `json:"drained"`
	// Ordered machines may exist, and bill, without the stack knowing: it records one only once it has booted.
	Ordered []stacks.MachineSpec `json:"ordered,omitempty"`
	// Retired nodes hold nothing any more, and only await deletion.
	Retired []string `json:"retired"`
	// Formed lists the clusters that have existed, by label, so that an empty one is never started in their place.
	Formed []string `json:"formed"`
	// Adopting lists those whose members all have other data staged, which is to replace theirs.
	Adopting []string `json:"adopting"`
	// Loads counts such replacements.
	Loads int `json:"loads"`
	// RedisBackup holds the data of a Redis node that is being replaced.
	RedisBackup string `json:"redis_backup"`
	// Opened means that the app may have written data.
	Opened   bool     `json:"opened"`
	Migrated []string `json:"migrated"`
	History  history  `json:"history"`
	Versions []string `json:"versions"` // all that ever went live, so that none comes to mean two things
	// Project is the fingerprint of the bundle that the project last shipped. After a rollback it is not the live one.
	Project  string     `json:"project"`
	Restore  *restore   `json:"restore"`
	Teardown *teardown  `json:"teardown"`
	CDN      *footprint `json:"cdn"`
	// Exported keeps the site closed after a final export, which would miss any later order, until `up` or `reopen`.
	Exported bool `json:"exported,omitempty"`
	// Dumps has each cluster's last final export, by label.
	Dumps map[string]finalDump `json:"dumps,omitempty"`
	// Standby lasts until `go-live`.
	Standby bool `json:"standby,omitempty"`
	// GoingLive lasts until every node has left standby too.
	GoingLive bool `json:"going_live,omitempty"`
	// Deploying is left set by a deploy that was killed, whether or not a node has switched.
	Deploying bool `json:"deploying,omitempty"`
	// Moved has the public address, by the provider's id, of each machine that got another when it was powered on.
	Moved map[string]string `json:"moved,omitempty"`
	// ScaledUp is when a person last added web nodes.
	ScaledUp time.Time `json:"scaled_up,omitzero"`
	// Late lists the schedule's steps whose time had passed when they were added, as after a slip in a date.
	Late []string `json:"late,omitempty"`
	// Spent is what the machines that are gone have cost.
	Spent stacks.Amount `json:"spent,omitzero"`
}

// settings is what `up` or `deploy` last put on the nodes. Other commands work from it, so that edits in the project never
// reach the fleet by way of a `scale`.
type settings struct {
	Config  config.Config     `json:"config"`
	Secrets map[string]string `json:"secrets"`
	// Earlier is set while the live release has other secrets than these, which mail, alerts and backups keep using.
	Earlier       *earlierSecrets   `json:"earlier_secrets,omitempty"`
	EmergencyPage []byte            `json:"emergency_page"`
	MailCA        []byte            `json:"mail_ca"`
	Edge          config.EdgeInputs `json:"edge"`
	CDN           *cloudflare.Site  `json:"cdn"`

	System string `json:"system"`
	Image  string `json:"image"`
	// Installation stands in for Image on a provider that has none.
	Installation *image.Installation `json:"installation,omitempty"`
	// Baked is the release inside Image.
	Baked   string  `json:"baked"`
	Release Release `json:"release"`
}

type earlierSecrets struct {
	Values map[string]string `json:"values"`
}

// appSecrets are the live release's.
func (s settings) appSecrets() map[string]string {
	if s.Earlier != nil {
		return s.Earlier.Values
	}
	return s.Secrets
}

// Release is a build of the app.
type Release struct {
	ID string `json:"id"`
	release.Name
}

// restore is the backup that the fleet started from.
type restore struct {
	Path string `json:"path"`
	ID   string `json:"id"`
	// Queues are the backup's web nodes whose jobs may still need another node.
	Queues []topology.Node `json:"queues"`
}

// teardown means that the data is saved or given up, and only destruction remains.
type teardown struct {
	Saved
	Digest string `json:"digest"`
}

// Saved says what `down` kept. Backup is empty if it kept nothing.
type Saved struct {
	Backup    string `json:"backup,omitempty"`
	Tables    int    `json:"tables"`
	Rows      int    `json:"rows"`
	Files     int    `json:"files"`
	RedisKeys int    `json:"redis_keys,omitempty"`
	// Stored is the copy in a bucket that a scheduled teardown makes.
	Stored string `json:"stored,omitempty"`
	Report string `json:"report,omitempty"`
	Logs   string `json:"logs,omitempty"`
	// Parked means that the site shows the CDN's page until `dns restore`.
	Parked bool `json:"parked,omitempty"`
}

// cutOver reports whether DNS leads, or may lead, to the fleet.
func (r record) cutOver() bool { return r.CDN != nil && r.CDN.CutOver }

func (s settings) secretValues() []string {
	return slices.AppendSeq(slices.Collect(maps.Values(s.Secrets)), maps.Values(s.appSecrets()))
}

// state returns the record. Its slices and maps are never changed in place, so the copy is safe to keep.
func (f *Fleet) state() record {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.record
}

// update changes the record and saves it, or changes nothing.
func (f *Fleet) update(change func(*record)) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	before, err := json.Marshal(f.record)
	if err != nil {
		return err
	}
	var next record
	if err := json.Unmarshal(before, &next); err != nil {
		return err
	}
	change(&next)
	if next.noteLate(f.record.Settings.Config.Steps()); next.Web > f.record.Web && !f.unattended {
		next.ScaledUp = time.Now()
	}
	if after, _ := json.Marshal(next); string(after) == string(before) {
		return nil
	}
	if err := saveRecord(f.store, next); err != nil {
		return err
	}
	f.record = next
	return nil
}

func (r *record) noteLate(known []config.TimedStep) {
	for _, step := range r.Settings.Config.Steps() {
		key := timetable.Key(step)
		if time.Since(step.At) > 0 && !slices.ContainsFunc(known, func(old config.TimedStep) bool { return timetable.Key(old) == key }) {
			r.Late = with(r.Late, key)
		}
	}
}

// saveRecord writes the spare first, so that it is never the older of the two.
func saveRecord(s *store.Store, r record) error {
	if err := s.Spare().Save(recordFile, r); err != nil {
		return err
	}
	return s.Save(recordFile, r)
}

func without(names []string, unwanted ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(unwanted, name) })
}

func with(names []string, name string) []string { return append(without(names, name), name) }
