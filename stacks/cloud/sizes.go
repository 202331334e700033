package cloud

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/stacks"
)

const (
	defaultSize = "2cpu-4gb"
	// A clone's disk must be no smaller than its builder's.
	defaultBuilder = "2cpu-2gb"
)

func (p *provider) catalogue(ctx context.Context, name string) ([]Size, error) {
	return p.sizes.Get(ctx, name, func() ([]Size, error) { return p.driver.Sizes(ctx, name) })
}

// lookUp returns nil for a size that the region does not have.
func (p *provider) lookUp(ctx context.Context, name string) (*Size, error) {
	named := func(size Size) bool { return size.Name == name }
	usual, err := p.catalogue(ctx, "")
	if found := First(usual, named); found != nil || err != nil {
		return found, err
	}
	others, err := p.catalogue(ctx, name)
	return First(others, named), err
}

// choose takes the cloud's own name for a size, or the first that has as much as 2cpu-4gb says.
func (p *provider) choose(ctx context.Context, name string, diskGB int) (Size, error) {
	where := p.traits.Name + " " + p.settings.Region
	if least, plain := config.PlainSize(name); plain {
		sizes, err := p.catalogue(ctx, "")
		fits := First(sizes, func(size Size) bool {
			return !size.SoldOut && size.CPUs >= least.CPUs && size.MemoryMB >= least.MemoryMB && size.DiskGB >= diskGB
		})
		if !slices.ContainsFunc(sizes, func(size Size) bool { return !size.SoldOut }) {
			return Size{}, cmp.Or(err, Refuse("%s offers no server in a region named %s, or is sold out there; correct provider.region, or choose another", p.traits.Name, p.settings.Region))
		} else if fits == nil {
			return Size{}, Refuse("%s has no server to be had as large as %s, with a disk that fits the image; choose another size", where, name)
		}
		return *fits, nil
	}
	switch size, err := p.lookUp(ctx, name); {
	case size == nil:
		return Size{}, cmp.Or(err, Refuse("%s has no x86 size named %s; use one that it lists, or write it like 2cpu-4gb", where, name))
	case size.SoldOut:
		return Size{}, Refuse("%s is sold out in %s; choose another size, or write it like 2cpu-4gb to take any that fits", name, where)
	case size.DiskGB < diskGB:
		return Size{}, Refuse("%s has a %d GB disk, and the image needs %d GB; choose a larger size, or a provider.builder with a smaller disk", name, size.DiskGB, diskGB)
	default:
		return *size, nil
	}
}

// sizeFor works before the image is baked too.
func (p *provider) sizeFor(ctx context.Context, spec stacks.MachineSpec, snapshots []Snapshot) (Size, error) {
	if baked := First(snapshots, holds(spec.Image)); baked != nil {
		return p.choose(ctx, cmp.Or(spec.Type, defaultSize), baked.DiskGB)
	}
	builder, err := p.choose(ctx, cmp.Or(p.settings.Builder, defaultBuilder), 0)
	if err != nil {
		return builder, fmt.Errorf("for the builder: %w", err)
	}
	return p.choose(ctx, cmp.Or(spec.Type, defaultSize), builder.DiskGB)
}

type priced struct {
	size     Size
	floating bool
}

func (p *provider) priceOf(ctx context.Context, size Size, role topology.Role) (stacks.Price, error) {
	key := priced{size, role == topology.Balancer}
	return p.prices.Get(ctx, key, func() (stacks.Price, error) { return p.driver.Price(ctx, size, key.floating) })
}

func (p *provider) Price(ctx context.Context, spec stacks.MachineSpec) (stacks.Price, error) {
	size, err := p.sizeFor(ctx, spec, nil)
	if err != nil {
		return stacks.Price{}, err
	}
	return p.priceOf(ctx, size, spec.Role)
}
