package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/room"
	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/stacks"
)

// Key is what a colleague needs to open the fleet's state.
func (f *Fleet) Key() string { return f.store.Key() }

// StatePlace is the folder or bucket that holds the state.
func (f *Fleet) StatePlace() string { return f.store.Place() }

// Join lets this user open a fleet that a colleague started.
func Join(location store.Location, key string) error {
	return store.Join(location, key, func(s *store.Store) error { return s.Require(recordFile, new(record)) })
}

// rebuild makes a lost store again: the machines from the provider, and the record from the spare beside the key.
func (f *Fleet) rebuild(ctx context.Context) error {
	return f.runStep(ctx, plan.Step{Node: "state", Text: "is gone; rebuild it from the provider", Timeout: f.timeouts().Build.D(), Run: func(ctx context.Context, _ plan.Say) error {
		found, err := f.provider.Discover(ctx)
		if err != nil {
			return err
		}
		return f.store.Refill(func(s *store.Store) error {
			if err := stacks.Init(s); err != nil {
				return err
			}
			state, pools := f.state(), f.record.Settings.Config.Pools()
			for i := range found {
				if spec := &found[i]; spec.Image == "" {
					spec.Image, spec.Type = state.Settings.Image, pools[spec.Group].Size
				}
			}
			if len(found) > 0 {
				if err := errors.Join(f.stack.Apply(ctx, layoutOf(state.Settings, found)), f.reload()); err != nil {
					return err
				}
			}
			seen := f.survey(ctx, glance, f.Inventory().Machines)
			emergency := slices.ContainsFunc(found, func(spec stacks.MachineSpec) bool { return seen[spec.Name].Balancer.Switches[nodeapi.Emergency] })
			f.record.catchUp(found, seen)
			return errors.Join(saveRecord(s, f.record), s.Save(emergencyFile, emergency), s.Save(roomFile, f.followedOrders(ctx, seen)))
		})
	}})
}

// followedOrders are the latest that a balancer's waiting room knows, if any does.
func (f *Fleet) followedOrders(ctx context.Context, seen survey) (orders room.Orders) {
	ctx, cancel := briefly(ctx)
	defer cancel()
	for name, sighted := range seen {
		if sighted.RoomOrders > orders.Given {
			if view, err := f.Host(name).Call(ctx, nodeapi.ViewRoom, sighted.RoomOrders); err == nil {
				orders = view.Orders
			}
		}
	}
	return orders
}

// catchUp errs on the side of keeping things, because the spare misses whatever a colleague has done since.
func (r *record) catchUp(found []stacks.MachineSpec, seen survey) {
	retired := r.Retired
	r.Retired = nil
	for _, spec := range found {
		facts := seen[spec.Name]
		if slices.Contains(retired, spec.Name) && spec.Incarnation < r.Incarnations[spec.Name] {
			r.Retired = append(r.Retired, spec.Name)
			continue
		}
		r.Incarnations[spec.Name] = spec.Incarnation
		r.Opened = r.Opened || facts.Web.Generation != ""
		if _, working := facts.Units[nodeapi.WorkerUnit]; working || facts.GoneLive {
			r.Standby = false
		}
		if spec.Role == topology.DB && facts.Database.Accounts != "" {
			r.Formed = with(r.Formed, spec.Label())
		}
		if spec.Group == mainWeb {
			r.Web = max(r.Web, spec.Index)
		}
	}
}

// refuseNamesakes keeps a fleet whose state and key are both gone from billing unnoticed.
func refuseNamesakes(ctx context.Context, provider stacks.Provider, name string) error {
	ids, err := provider.Namesakes(ctx)
	if err != nil || len(ids) == 0 {
		return err
	}
	return fault.Refused("a fleet named %s is running there (%s), and its state is not here. If it is a colleague's, share its state, or use another environment with -e. "+
		"To destroy it and its data, run `primetime down --discard-data --fleet-id %s`", name, strings.Join(ids, ", "), ids[0])
}

// RefuseNamesakes is for a `down` that finds no fleet of its own.
func RefuseNamesakes(ctx context.Context, access Access, settings config.Provider) error {
	if settings.Kind == config.Local { // which would ask for root only to say no
		return nil
	}
	platform, err := access.Platform(settings)
	if err != nil {
		return err
	}
	return refuseNamesakes(ctx, platform(access.owner(stacks.Unborn), nil), access.Location.Name)
}

// DestroyLost destroys a fleet whose store has been deleted, and saves nothing.
func DestroyLost(ctx context.Context, access Access, lost *store.LostError) error {
	var spare record
	spare.Settings.Config.Provider.Kind = config.ProviderKind(lost.Provider)
	if _, err := lost.Spare().Load(recordFile, &spare); err != nil {
		return err
	}
	if err := Destroy(ctx, access, spare.Settings.Config.Provider, lost.ID); err != nil {
		return err
	}
	return store.Forget(access.Location.Home, lost.ID)
}

// Destroy needs nothing of a fleet but its id, and saves nothing.
func Destroy(ctx context.Context, access Access, settings config.Provider, id string) error {
	platform, err := access.Platform(settings)
	if err != nil {
		return err
	}
	return sweep(ctx, platform(access.owner(id), nil), access.Reporter, true)
}

func sweep(ctx context.Context, provider stacks.Provider, reporter Reporter, discard bool) error {
	err := provider.Sweep(ctx)
	if discard && errors.Is(err, stacks.ErrUnswept) {
		reporter.Warn(fmt.Sprint(err))
		return nil
	}
	return err
}
