// Package stacks decides which resources exist. It runs a Pulumi program on an embedded engine, against a
// Provider that makes the real things.
package stacks

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/topology"
)

// ErrPoweredOff is what Dial returns when waiting for the machine would be pointless.
var ErrPoweredOff = errors.New("powered off")

// Platform is a source of machines, shared by all the fleets on it.
type Platform interface {
	Images
	// Fleet returns the provider for the fleet with an id.
	Fleet(id string, identify Identify) Provider
}

// Provider supplies one fleet's machines. Nothing above this interface knows where they run.
type Provider interface {
	Network() Resource[NetworkSpec, Network]
	Machines() Resource[MachineSpec, Machine]
	Entry() Resource[EntrySpec, Entry]

	// Dial opens a connection to a machine's SSH port.
	Dial(ctx context.Context, machine Machine) (net.Conn, error)
	// Powered reports whether a machine is switched on.
	Powered(ctx context.Context, machine Machine) (bool, error)
	PowerOn(ctx context.Context, machine Machine) error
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
}

// Network is the private network as it was made.
type Network struct {
	Range string `json:"range"`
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
}

// EntrySpec describes how traffic enters and leaves the fleet.
type EntrySpec struct {
	Balancers []topology.Node  `json:"balancers"`
	Port      int              `json:"port"`
	Forwards  []config.Forward `json:"forwards,omitempty"`
}

// Entry is where visitors arrive, and the addresses that nodes must use for outside hosts.
type Entry struct {
	URL   string            `json:"url"`
	Hosts map[string]string `json:"hosts"`
	// Public is the address that DNS gives for each open balancer.
	Public map[string]string `json:"public"`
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

// Images is a provider's collection of snapshots, which its fleets share.
type Images interface {
	// Architecture is that of the provider's machines, as Go names it.
	Architecture() string
	Has(ctx context.Context, id string) (bool, error)
	// StartBuilder boots a throwaway machine with network access: from an image, or stock Debian 13 if parent is empty.
	StartBuilder(ctx context.Context, parent string, identity Identity) (Builder, error)
	List(ctx context.Context) ([]Image, error)
	// Prune removes the images that no fleet uses.
	Prune(ctx context.Context) ([]Image, error)
}

// Builder is a machine that images are made on.
type Builder interface {
	Dial(ctx context.Context) (net.Conn, error)
	// Snapshot stops the builder and keeps its disk as an image.
	Snapshot(ctx context.Context, id, label string) error
	Close() error
}
