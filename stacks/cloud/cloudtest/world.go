// Package cloudtest has loopback stand-ins for the clouds: one model of an account, behind each vendor's API.
package cloudtest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"
)

// Machines gives servers something real to run on. Image 0 is stock Debian.
type Machines interface {
	Create(id, image int, public, private, userData string, launchIndex int) error
	Start(id int) error
	Stop(id int, gently bool) error
	Snapshot(id, image int) error
	Delete(id int) error
	// Float leads an address to a machine. One that is routed the machine must take itself.
	Float(id int, address string, routed bool) error
	Withdraw(id int, address string) error
}

// Conditions are how a cloud behaves.
type Conditions struct {
	Quota int // servers; 0 for plenty
	// Faults turns away one call in eight, loses the answer to one change in five, shortens pages, and lists
	// things late.
	Faults                bool
	Latency, Boot, Action time.Duration
	SoldOut               bool
	// Slow is part of the name of the servers that do not boot until it is changed.
	Slow string
}

type kind string

const (
	server   kind = "server"
	image    kind = "image"
	address  kind = "address"
	network  kind = "network"
	subnet   kind = "subnet"
	gateway  kind = "gateway"
	firewall kind = "firewall"
	key      kind = "key"
	group    kind = "group"
	tag      kind = "tag"
	project  kind = "project"
	volume   kind = "volume"
	snapshot kind = "snapshot"
)

type state int

const (
	starting state = iota
	running
	stopping
	stopped
	deleting
)

type size struct {
	name           string
	cpus, gb, disk int
	hourly         float64
}

type thing struct {
	kind    kind
	id      int
	name    string
	labels  map[string]string
	created time.Time
	uses    []int // which cannot be deleted while this exists
	owner   int   // the server or image that this goes with, or an address's holder
	locked  bool
	state   state // an image is running once it is whole

	size            size
	public, private string
	launchIndex     int
	zone            string
	text            string // a key, a description or a range
	ports           []int  // that a firewall opens to all
	project         int
}

// World is one account.
type World struct {
	// Env leads a vendor's client here, and nowhere else.
	Env []string

	t        *testing.T
	machines Machines
	work     sync.WaitGroup

	mu sync.Mutex
	Conditions
	things   []*thing
	lastID   int
	dice     *rand.Rand
	stats    Stats
	finished bool
}

// Stats counts calls. Exceeded are those over a documented limit.
type Stats struct{ Calls, Exceeded, TurnedAway, Lost int }

// Set changes the conditions.
func (w *World) Set(change func(*Conditions)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.Conditions)
}

// Stats returns the counts so far.
func (w *World) Stats() Stats {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.stats
}

// Things lists all that the account has.
func (w *World) Things() (names []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, it := range w.things {
		names = append(names, fmt.Sprint(it.kind, " ", it.id, " ", it.name))
	}
	return names
}

// Server is what a test may know of one.
type Server struct {
	Name, Public, Floating string
	// Domain is its zone or its placement group.
	Domain string
	Open   []int
}

// Servers lists the account's.
func (w *World) Servers() (servers []Server) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, it := range w.all(server) {
		s := Server{Name: it.name, Public: it.public, Domain: it.zone}
		for _, other := range w.things {
			switch {
			case other.kind == firewall && (slices.Contains(it.uses, other.id) || it.labels[other.text] != ""):
				s.Open = append(s.Open, other.ports...)
			case other.kind == group && slices.Contains(it.uses, other.id):
				s.Domain = other.name
			case other.kind == address && other.owner == it.id:
				s.Floating = other.public
			}
		}
		slices.Sort(s.Open)
		servers = append(servers, s)
	}
	return servers
}

func (w *World) all(k kind) []*thing {
	return slices.DeleteFunc(slices.Clone(w.things), func(it *thing) bool { return it.kind != k })
}

// listed leaves out what is too new to show.
func (w *World) listed(k kind) []*thing {
	return slices.DeleteFunc(w.all(k), func(it *thing) bool { return w.Faults && time.Since(it.created) < 700*time.Millisecond })
}

func (w *World) find(k kind, matches func(*thing) bool) *thing {
	if at := slices.IndexFunc(w.things, func(it *thing) bool { return it.kind == k && matches(it) }); at >= 0 {
		return w.things[at]
	}
	return nil
}

func (w *World) byID(k kind, id int) *thing {
	return w.find(k, func(it *thing) bool { return it.id == id })
}

func (w *World) byName(k kind, name string) *thing {
	return w.find(k, func(it *thing) bool { return it.name == name })
}

func (w *World) add(it thing) *thing {
	w.lastID++
	it.id, it.created = w.lastID, time.Now()
	w.things = append(w.things, &it)
	return &it
}

func (w *World) inUse(it *thing) bool {
	return slices.ContainsFunc(w.things, func(other *thing) bool { return slices.Contains(other.uses, it.id) })
}

func (w *World) drop(it *thing) {
	w.things = slices.DeleteFunc(w.things, func(other *thing) bool { return other == it })
}

// newAddress is from a range that is set aside for tests.
func (w *World) newAddress() string {
	w.lastID++
	return fmt.Sprintf("198.18.%d.%d", 1+w.lastID/250, 1+w.lastID%250)
}

func (w *World) overQuota(adding int) bool { return w.Quota > 0 && len(w.all(server))+adding > w.Quota }

func (w *World) must(err error) {
	if err != nil {
		w.t.Errorf("the stand-in's machines: %v", err)
	}
}

// later does slow work on the machines outside the lock, and then finishes an action inside it.
func (w *World) later(delay time.Duration, real func(Machines) error, finish func()) {
	w.work.Go(func() {
		if time.Sleep(delay); w.machines != nil && real != nil {
			w.must(real(w.machines))
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		finish()
	})
}
