package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/primetime-cli/primetime/internal/cloudflare"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/roles"
	"github.com/primetime-cli/primetime/stacks"
)

// emergencyWanted is the operator's last word. It is stored so that a balancer which was dead or not yet made
// follows it too.
func (f *Fleet) emergencyWanted() (on bool, err error) {
	if f.store != nil {
		_, err = f.store.Load(emergencyFile, &on)
	}
	return on, err
}

// followEmergency reads the word again after setting the switch, because `emergency` may run at any moment.
func (f *Fleet) followEmergency(ctx context.Context, balancer string) error {
	on, err := f.emergencyWanted()
	for err == nil {
		set := on
		if err := f.Host(balancer).Do(ctx, nodeapi.SetSwitch, nodeapi.Switch{Name: nodeapi.Emergency, On: set}); err != nil {
			return err
		}
		if on, err = f.emergencyWanted(); on == set {
			break
		}
	}
	return err
}

// Emergency shows or ends the emergency page. It needs no lock and no engine, and with a CDN no node at all.
func (f *Fleet) Emergency(ctx context.Context, on, forceCDN bool) error {
	saveErr := f.store.Save(emergencyFile, on)
	var atCDN bool
	var cdnErr error
	var cdn sync.WaitGroup
	cdn.Go(func() { atCDN, cdnErr = f.switchCDN(ctx, on, forceCDN) })
	patience, cancel := briefly(ctx)
	defer cancel()
	outcomes, _ := wait.Map(f.Inventory().Role(topology.Balancer), func(balancer stacks.Machine) (error, error) {
		return about(balancer.Name, f.Host(balancer.Name).Do(patience, nodeapi.SetSwitch, nodeapi.Switch{Name: nodeapi.Emergency, On: on})), nil
	})
	cdn.Wait()
	missed := errors.Join(outcomes...)
	mayServe := slices.ContainsFunc(outcomes, func(err error) bool { return !errors.Is(err, stacks.ErrPoweredOff) })
	if !slices.Contains(outcomes, nil) && (!atCDN || !on && mayServe) { // the CDN alone can close the site, but not open it
		return errors.Join(errors.New("no balancer took the switch; it is recorded, and `primetime node start` or `primetime up` applies it"), missed, cdnErr, saveErr)
	}
	if missed != nil {
		f.warn("%v; it gets the switch from `primetime node start` or `primetime up`", missed)
	}
	if !on && missed == nil && f.looks(f.survey(ctx, glance, f.Inventory().Role(topology.Balancer))).Switched(nodeapi.Teardown) {
		f.warn("visitors still get the page, because an export, import or teardown has closed the site; `primetime reopen` opens it")
	}
	if cdnErr != nil {
		return fmt.Errorf("the balancers' page is %s, but %w", onOff(on), cdnErr)
	}
	if saveErr != nil {
		return fmt.Errorf("the switch is %s, but was not recorded, so `primetime up` would undo it: %w", onOff(on), saveErr)
	}
	return nil
}

// BypassLink sets the operator's cookie in a browser.
func (f *Fleet) BypassLink() string {
	state, site := f.state(), f.Inventory().Entry.URL
	if state.cutOver() {
		if site = state.Settings.siteURL(); state.CDN.Site.Mechanism() == cloudflare.Assets {
			f.warn("a free zone's page lets nobody past; first point %s at a balancer in your own hosts file", state.Settings.Config.Domain)
		}
	}
	return site + nodeapi.BypassPath + roles.Fleet{Seed: state.Seed}.OperatorKey()
}

// InEmergency reports whether the operator has turned the page on. It asks no node.
func (f *Fleet) InEmergency() bool {
	on, _ := f.emergencyWanted()
	return on
}
