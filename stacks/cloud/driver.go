// Package cloud is all that the clouds have in common. A Driver only translates single calls; waiting, adopting,
// batching and sweeping are done here, by listing what the fleet has, acting, and listing again.
package cloud

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/stacks"
)

// Driver is one fleet's view of a cloud: it lists only what is labelled as that fleet's. Its reads retry by
// themselves. A change that fails with anything but a Refusal may or may not have happened.
type Driver interface {
	Traits() Traits
	// Sizes returns the region's x86 sizes, the ones to choose first in front. Given a name it may leave out the rest.
	Sizes(ctx context.Context, name string) ([]Size, error)
	Price(ctx context.Context, size Size, floating bool) (stacks.Price, error)
	// CheckQuota is silent about any quota that the cloud does not publish.
	CheckQuota(ctx context.Context, demand Demand) error
	// Namesakes returns the fleet id of every server that has this fleet's name label.
	Namesakes(ctx context.Context) ([]string, error)

	// Prepare makes or adopts the key, network and firewalls that Launch needs, and returns the network's range.
	Prepare(ctx context.Context, login []byte) (string, error)
	// Fixtures lists what Prepare and Launch have made besides servers, in an order that it can be removed in.
	Fixtures(ctx context.Context) ([]Holding, error)

	Servers(ctx context.Context) ([]Server, error)
	Launch(ctx context.Context, order Order) error
	Act(ctx context.Context, server Server, action Action) error

	Snapshots(ctx context.Context) ([]Snapshot, error)
	Capture(ctx context.Context, server Server, layer, label string) error

	Addresses(ctx context.Context) ([]Address, error)
	Allocate(ctx context.Context) error
	Assign(ctx context.Context, address Address, server Server) error
}

// Traits are the ways in which clouds differ for the logic here.
type Traits struct {
	Name string
	// NetworkLimit is how many servers one network takes.
	NetworkLimit int
	// Batch is how many servers one Launch makes. Zones is how many places a group's servers take turns in.
	Batch, Zones int
	// Routed means that a floating address reaches its server untranslated.
	Routed bool
	// AddressesMove means that a server's public address changes when it restarts or is given a floating one.
	AddressesMove bool
}

// Size is a kind of server.
type Size struct {
	Name string
	topology.Size
	DiskGB  int
	Hourly  float64 // as far as the list of sizes tells
	SoldOut bool
}

// Demand is what a fleet is about to add.
type Demand struct {
	Sizes     []Size // one for each server
	Addresses int
}

// Power is a server's state.
type Power int

// Changing covers every state that ends by itself.
const (
	Changing Power = iota
	On
	Off
)

// Server is one virtual machine.
type Server struct {
	ID, Name, Size  string
	Public, Private string
	Power           Power
	Locked          bool // by an action in progress
	Created         time.Time
}

// Action is something done to a server.
type Action string

// Shutdown only asks.
const (
	Start    Action = "start"
	Shutdown Action = "shut down"
	Cut      Action = "power off"
	Destroy  Action = "delete"
)

// Order is like servers for one Launch. In UserData, each name's part has its position as launch index.
type Order struct {
	Names    []string
	First    topology.Node
	Size     string
	Snapshot string // the cloud's id; empty for stock Debian 13
	UserData string
}

// Holding is anything that a fleet must give back.
type Holding struct {
	What   string
	Remove func(context.Context) error
}

// Snapshot is a builder's disk.
type Snapshot struct {
	Holding
	ID     string
	Image  stacks.Image
	DiskGB int
	Ready  bool
	Failed bool
}

// Address is a floating address. Server is the id of the one that has it, if any.
type Address struct {
	Holding
	ID, IP, Server string
	Locked         bool
}

// Refusal is a cloud's final answer.
type Refusal struct{ error }

func (r Refusal) Unwrap() error { return r.error }

// Refuse makes an error that is not retried.
func Refuse(format string, args ...any) error { return Refusal{fmt.Errorf(format, args...)} }

// Trouble words an error that a driver has nothing to say about.
func Trouble(vendor string, err error) error {
	if refusal, final := errors.AsType[Refusal](err); final {
		return refusal
	} else if err != nil {
		return fmt.Errorf("a call to %s failed; run the command again: %w", vendor, err)
	}
	return nil
}

// The keys of the labels on everything that can have labels. They are a stored format.
const (
	FleetLabel = "primetime-fleet"
	NameLabel  = "primetime-name"
	LayerLabel = "primetime-layer"
)

// PublicPorts are open on a balancer. Every other server opens SSH alone.
func PublicPorts() []int { return []int{80, 443} }

// Range is the private network's, where the cloud lets a fleet choose.
const Range = "10.77.0.0/16"
