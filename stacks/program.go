package stacks

import (
	"encoding/json"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// Resource types and property names. They are part of the stored format.
const (
	packageName = "primetime"
	networkType = packageName + ":index:Network"
	machineType = packageName + ":index:Machine"
	entryType   = packageName + ":index:Entry"

	specKey  = "spec"
	stateKey = "state"
)

// Layout is every resource that a fleet should have. Applying it deletes whatever it leaves out.
type Layout struct {
	Network  NetworkSpec
	Machines []MachineSpec
	Entry    EntrySpec
}

func (l Layout) program(ctx *pulumi.Context) error {
	network, err := register(ctx, networkType, "network", l.Network)
	if err != nil {
		return err
	}
	behindEntry := []pulumi.Resource{network}
	for _, spec := range l.Machines {
		machine, err := register(ctx, machineType, spec.Name, spec, network)
		if err != nil {
			return err
		}
		if slices.Contains(l.Entry.Balancers, spec.Node) {
			behindEntry = append(behindEntry, machine)
		}
	}
	_, err = register(ctx, entryType, "entry", l.Entry, behindEntry...)
	return err
}

type registered struct{ pulumi.CustomResourceState }

// register passes the spec as one JSON property, so that the Go type stays its only schema.
func register(ctx *pulumi.Context, kind, name string, spec any, after ...pulumi.Resource) (pulumi.Resource, error) {
	encoded, err := json.Marshal(spec)
	if err != nil {
		return nil, err
	}
	resource := &registered{}
	return resource, ctx.RegisterResource(kind, name, pulumi.Map{specKey: pulumi.String(encoded)}, resource, pulumi.DependsOn(after))
}
