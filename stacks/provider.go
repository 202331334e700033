// Package stacks decides which resources exist. It runs a Pulumi program on an embedded engine, against a
// Provider that makes the real things.
package stacks

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net"
	"time"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/topology"
)

var (
	// ErrPoweredOff is what Dial returns when waiting for the machine would be pointless.
	ErrPoweredOff = errors.New("powered off")
	// ErrBooting is what Dial returns for a machine too young to be expected to answer.
	ErrBooting = errors.New("still booting")
	// ErrUnswept is what Sweep returns when all that may be left is on someone else's machine, which does not answer.
	ErrUnswept = errors.New("not cleaned")
)

// Owner is a fleet, as a provider labels its resources. ID is Unborn until the fleet has a store.
type Owner struct{ ID, Name, Environment string }

// Unborn is the id of a fleet that is only being planned.
const Unborn = "new"

// Unlimited is more machines than a fleet can have.
const Unlimited = math.MaxInt32

// Platform returns a fleet's provider. It calls nothing yet, so that an incident command needs no cloud.
type Platform func(Owner, Identify) Provider

// Provider supplies one fleet's machines. Nothing above this interface knows where they run.
type Provider interface {
	Images() Images
	Network() Resource[NetworkSpec, Network]
	Machines() Resource[MachineSpec, Machine]
	Entry() Resource[EntrySpec, Entry]

	// Admit refuses, before anything is made, what a limit or a quota would stop halfway.
	Admit(ctx context.Context, present []Machine, adding []MachineSpec) error
	// Price is what a new machine would cost.
	Price(ctx context.Context, spec MachineSpec) (Price, error)
	// Discover finds the fleet's machines without its state. It may leave out their Image and Type.
	Discover(ctx context.Context) ([]MachineSpec, error)
	// Namesakes returns the ids of other fleets that bill under this one's name and environment.
	Namesakes(ctx context.Context) ([]string, error)

	// AtOnce is how many machines may be worked on together. It is Unlimited unless they share their processors.
	AtOnce() int
	// Dial opens a connection to a machine's SSH port.
	Dial(ctx context.Context, machine Machine) (net.Conn, error)
	// Powered reports whether a machine is switched on.
	Powered(ctx context.Context, machine Machine) (bool, error)
	// PowerOn returns the machine's Public address, which that may have changed.
	PowerOn(ctx context.Context, machine Machine) (string, error)
	// PowerOff cuts the power, without a shutdown.
	PowerOff(ctx context.Context, machine Machine) error
	// Sweep removes everything that belongs to the fleet, recorded or not, and fails if anything is left.
	Sweep(ctx context.Context) error
}

// Resource is one kind of thing that a provider makes. Each can be found from its spec alone, because the CLI
// may die before it learns the result of a call.
type Resource[Spec, State any] interface {
	// Ensure creates the resource, or adopts and finishes the one that is there.
	Ensure(ctx context.Context, spec Spec) (State, error)
	// Inspect says what is there, and changes nothing.
	Inspect(ctx context.Context, spec Spec) (Condition, error)
	// Delete succeeds when the resource is already gone.
	Delete(ctx context.Context, spec Spec) error
}

// Condition is what Inspect finds.
type Condition int

// A Partial resource is half made, or has lost what a restart of the host clears.
const (
	Absent Condition = iota
	Partial
	Intact
)

// NetworkSpec describes the fleet's private network.
type NetworkSpec struct {
	// Image is what new machines are cloned from. The provider keeps it for as long as the network exists.
	Image string `json:"image"`
	// Members are the addresses on a network that someone else made.
	Members []string `json:"members,omitempty"`
}

// Network is the private network as it was made.
type Network struct {
	// Trusted lists the addresses and ranges that may reach the nodes' inner ports. A sealed network has none.
	Trusted []string `json:"trusted,omitempty"`
	// Metadata means that nodes can read their user data, which holds a host key, over the network.
	Metadata bool `json:"metadata,omitempty"`
}

// MachineSpec describes a machine to create. A machine that exists is never changed to match.
type MachineSpec struct {
	topology.Node
	Image       string `json:"image"`
	Type        string `json:"type"` // the provider's name for a size; empty for its default
	Incarnation int    `json:"incarnation"`
}

// Machine is a machine as it was made.
type Machine struct {
	MachineSpec
	Address string        `json:"address"` // on the private network
	Size    topology.Size `json:"size"`

	ID      string    `json:"id,omitempty"`     // the provider's own
	Public  string    `json:"public,omitempty"` // where SSH reaches it
	Price   Price     `json:"price,omitzero"`
	Created time.Time `json:"created,omitzero"`
	// Floating is a balancer's address in Entry, for Dial.
	Floating string `json:"-"`
}

// Price is a machine's, with its disk and addresses. It has no Currency if it is free or unknown.
type Price struct {
	Hourly   float64       `json:"hourly"`
	Currency string        `json:"currency"`
	Unit     time.Duration `json:"unit"` // use is rounded up to this
}

// Amount is a sum of money.
type Amount struct {
	Value    float64 `json:"value"`
	Currency string  `json:"currency"`
}

// Add adds what a price comes to for a time.
func (a *Amount) Add(price Price, used time.Duration) {
	a.Value, a.Currency = a.Value+price.For(used), cmp.Or(a.Currency, price.Currency)
}

// For is the charge for a time.
func (p Price) For(used time.Duration) float64 {
	unit := max(p.Unit, time.Second)
	return p.Hourly * (max(used, 0) + unit - 1).Truncate(unit).Hours()
}

// EntrySpec describes how traffic enters and leaves the fleet.
type EntrySpec struct {
	Balancers []topology.Node `json:"balancers"`
	// Addresses is how many balancers' addresses to hold, so that one outlives the replacement of its machine.
	Addresses int              `json:"addresses,omitempty"`
	Port      int              `json:"port"`
	Forwards  []config.Forward `json:"forwards,omitempty"`
	// Given has the public addresses that the config gives, so that correcting one is a change.
	Given []string `json:"given,omitempty"`
}

// Entry is where visitors arrive, and the addresses that nodes must use for outside hosts.
type Entry struct {
	URL   string            `json:"url"`
	Hosts map[string]string `json:"hosts"`
	// Public is the address that DNS gives for each open balancer.
	Public map[string]string `json:"public"`
	// Routed means that a balancer must itself take the address that is routed to it.
	Routed bool `json:"routed,omitempty"`
}

// Identity is what a machine is told at its first boot. It is never part of an image.
type Identity struct {
	HostKey       []byte
	AuthorizedKey []byte
}

// Identify gives a provider the identity of a machine that it is about to create.
type Identify func(MachineSpec) Identity

// Image is one snapshot. Its ID is a digest of everything that went into it.
type Image struct {
	ID      string    `json:"id"`
	Parent  string    `json:"parent,omitempty"`
	Label   string    `json:"label"`
	Created time.Time `json:"created"`
	Bytes   int64     `json:"bytes"`
	InUse   bool      `json:"in_use"`
}

// Method is how a provider's machines come by the golden image.
type Method int

const (
	// Layered images cost nothing to snapshot. Each layer is kept, for every fleet to share.
	Layered Method = iota
	// Snapshotted images are whole disks, which are slow to make and are billed. They belong to one fleet.
	Snapshotted
	// InPlace means that there is no image and no builder: each machine is given the packages.
	InPlace
)

// Images is a provider's collection of snapshots.
type Images interface {
	// Architecture is that of the provider's machines, as Go names it.
	Architecture() string
	Method() Method
	Has(ctx context.Context, id string) (bool, error)
	// StartBuilder boots a throwaway machine with network access: from an image, or stock Debian 13 if parent is empty.
	StartBuilder(ctx context.Context, parent string, identity Identity) (Builder, error)
	// List and Prune are told which images the fleet uses.
	List(ctx context.Context, used ...string) ([]Image, error)
	// Prune removes the images that no fleet uses.
	Prune(ctx context.Context, used ...string) ([]Image, error)
}

// Builder is a machine that images are made on.
type Builder interface {
	Dial(ctx context.Context) (net.Conn, error)
	// Snapshot stops the builder and keeps its disk as an image.
	Snapshot(ctx context.Context, id, label string) error
	Close() error
}
