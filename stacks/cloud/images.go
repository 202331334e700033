package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/stacks"
)

type images struct{ *provider }

func (p *provider) Images() stacks.Images { return images{p} }

func (images) Architecture() string  { return "amd64" }
func (images) Method() stacks.Method { return stacks.Snapshotted }

func holds(layer string) func(Snapshot) bool {
	return func(snapshot Snapshot) bool { return snapshot.Image.ID == layer && snapshot.Ready }
}

func (i images) Has(ctx context.Context, id string) (bool, error) {
	if id == "" {
		return false, nil
	}
	snapshots, err := i.driver.Snapshots(ctx)
	return slices.ContainsFunc(snapshots, holds(id)), err
}

func (i images) List(ctx context.Context, used ...string) ([]stacks.Image, error) {
	snapshots, err := i.driver.Snapshots(ctx)
	list := []stacks.Image{}
	for _, snapshot := range snapshots {
		snapshot.Image.InUse = slices.Contains(used, snapshot.Image.ID)
		list = append(list, snapshot.Image)
	}
	slices.SortFunc(list, func(a, b stacks.Image) int { return a.Created.Compare(b.Created) })
	return list, err
}

func (i images) Prune(ctx context.Context, used ...string) ([]stacks.Image, error) {
	list, err := i.List(ctx, used...)
	if err := cmp.Or(err, i.removeBuilders(ctx)); err != nil {
		return nil, err
	}
	var unused []Snapshot
	return slices.DeleteFunc(list, func(image stacks.Image) bool { return image.InUse }), Achieve(ctx, func() (Progress, error) {
		snapshots, err := i.driver.Snapshots(ctx)
		unused = slices.DeleteFunc(snapshots, func(snapshot Snapshot) bool { return slices.Contains(used, snapshot.Image.ID) })
		return doneIf(len(unused) == 0), err
	}, func() (err error) {
		for _, snapshot := range unused {
			err = errors.Join(err, snapshot.Remove(ctx))
		}
		return err
	})
}

// removeBuilders deletes those of killed commands. The fleet's lock rules out any other.
func (p *provider) removeBuilders(ctx context.Context) error {
	_, err := p.tidied.Get(ctx, struct{}{}, func() (struct{}, error) {
		return struct{}{}, p.destroy(ctx, func(server Server) bool {
			spec, _ := parseServerName(p.owner, server.Name)
			return spec.Role == BuilderRole
		})
	})
	return err
}

type builder struct {
	*provider
	machine stacks.Machine
}

func (i images) StartBuilder(ctx context.Context, parent string, identity stacks.Identity) (stacks.Builder, error) {
	if err := i.removeBuilders(ctx); err != nil {
		return nil, err
	}
	b := &builder{provider: i.provider}
	b.machine.MachineSpec = stacks.MachineSpec{
		Node: topology.Group{Role: BuilderRole}.Node(i.owner.Name, 1+rand.IntN(99999)), Image: parent, Type: cmp.Or(i.settings.Builder, defaultBuilder),
	}
	server, err := i.obtain(ctx, b.machine.MachineSpec, identity)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start a builder: %w", err), b.Close())
	}
	b.machine.ID, b.machine.Public = server.ID, server.Public
	return b, nil
}

func (b *builder) Dial(ctx context.Context) (net.Conn, error) { return b.provider.Dial(ctx, b.machine) }

func (b *builder) Snapshot(ctx context.Context, id, label string) error {
	polite, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	if b.power(polite, b.machine, Shutdown, Off) != nil { // the build has ended with a sync
		if err := b.PowerOff(ctx, b.machine); err != nil {
			return err
		}
	}
	var server *Server
	var failed *Snapshot
	return Achieve(ctx, func() (Progress, error) {
		servers, err := b.watch.fresh(ctx) // first: a snapshot may be listed only once its server is unlocked
		if server = byID(servers, b.machine.ID); server == nil {
			return Missing, cmp.Or(err, errors.New("the builder has been deleted"))
		}
		snapshots, err := b.driver.Snapshots(ctx)
		switch {
		case slices.ContainsFunc(snapshots, holds(id)):
			return Done, err
		case server.Locked || slices.ContainsFunc(snapshots, func(snapshot Snapshot) bool { return snapshot.Image.ID == id && !snapshot.Failed }):
			return Underway, cmp.Or(err, sleep(ctx, 2*lookEvery)) // it takes minutes, and the rate limit is needed afterwards
		}
		failed = First(snapshots, func(snapshot Snapshot) bool { return snapshot.Image.ID == id })
		return Missing, err
	}, func() error {
		if failed != nil { // it may hold the name
			if err := failed.Remove(ctx); err != nil {
				return err
			}
		}
		return b.driver.Capture(ctx, *server, id, fmt.Sprintf("%.100s", label)) // a list of packages can outgrow a cloud's field
	})
}

// Close has a deadline of its own, since a builder bills even after a Ctrl-C.
func (b *builder) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	return machines{b.provider}.Delete(ctx, b.machine.MachineSpec)
}
