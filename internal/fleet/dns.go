package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/primetime-cli/primetime/internal/cloudflare"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/roles"
)

// DNS is where the site's names lead.
type DNS struct {
	Fleet    []cloudflare.Record `json:"fleet"`
	Others   []cloudflare.Record `json:"others"`
	Replaced []cloudflare.Record `json:"replaced"`
}

func (d DNS) parked() bool {
	return slices.ContainsFunc(d.Fleet, func(record cloudflare.Record) bool { return record.Content == cloudflare.Nowhere })
}

func (d DNS) ledElsewhere() bool { return len(d.Fleet) == 0 && len(d.Others) > 0 }

// DNS asks the zone.
func (f *Fleet) DNS(ctx context.Context) (DNS, error) {
	edge := f.state().CDN
	if edge == nil {
		return DNS{}, fault.Usage("%s manages no DNS; add cdn to the config, and run `primetime up`", f.Name())
	}
	ours, others, err := f.cdn().Pointers(ctx)
	return DNS{append([]cloudflare.Record{}, ours...), append([]cloudflare.Record{}, others...), append([]cloudflare.Record{}, edge.Replaced...)}, err
}

// readyAddresses lists the balancers that could serve the CDN's visitors, or refuses.
func (f *Fleet) readyAddresses(ctx context.Context) (addresses []string, err error) {
	mode, err := f.cdn().SSLMode(ctx)
	if err != nil {
		return nil, err
	}
	problem := "no balancer has a healthy web node; see `primetime status`"
	for name, seen := range f.survey(ctx, glance, f.Inventory().Role(topology.Balancer)) {
		switch served := seen.Certificate; {
		case !slices.ContainsFunc(slices.Collect(maps.Values(seen.Balancer.Servers)), func(server nodeapi.ServerFacts) bool { return server.Up }):
		case mode != "off" && mode != "flexible" && (served == nil || mode != "full" && (served.Missing || served.Expires.Before(time.Now()))):
			problem = fmt.Sprintf("the zone's SSL mode is %s, and the balancers have no certificate for it; set tls, run `primetime up`, and see `primetime tls status`", mode)
		default:
			addresses = append(addresses, f.Inventory().Entry.Public[name])
		}
	}
	if len(addresses) == 0 {
		return nil, fault.Refused("%s. DNS is unchanged", problem)
	}
	return slices.Sorted(slices.Values(addresses)), nil
}

// CutOver leads the site's names to the balancers, and records what that replaces. confirm is shown those records.
func (f *Fleet) CutOver(ctx context.Context, confirm func(replacing []cloudflare.Record) error) error {
	now, err := f.DNS(ctx)
	if err := errors.Join(err, f.refuseDuringTeardown()); err != nil {
		return err
	}
	if f.InStandby() || f.state().GoingLive {
		return fault.Refused("%s is in standby, wholly or in part, so visitors' jobs would not run and their mail would be caught; first run `primetime go-live`", f.Name())
	}
	addresses, err := f.readyAddresses(ctx)
	if err != nil {
		return err
	}
	if s := f.state().Settings; !f.state().CDN.CutOver {
		if err := FetchParked(ctx, &s.Config, s.Secrets, f.access.Location); err != nil {
			return err
		}
	}
	left, err := f.parkedBefore() // by the last fleet, whose place this one takes
	if err != nil {
		return err
	}
	if err := confirm(now.Others); err != nil {
		return err
	}
	err = f.update(func(r *record) {
		if r.CDN.CutOver, r.CDN.Replaced = true, cloudflare.Merge(r.CDN.Replaced, now.Others); left != nil && !now.ledElsewhere() {
			r.CDN.Replaced = cloudflare.Merge(r.CDN.Replaced, left.Replaced)
		}
	})
	if err != nil {
		return err
	}
	return f.runStep(ctx, plan.Step{Node: "cdn", Text: "lead DNS to the balancers", Timeout: f.timeouts().Step.D(), Run: func(ctx context.Context, _ plan.Say) error {
		client := f.cdn()
		if err := client.CacheAssets(ctx, roles.AssetExtensions()); err != nil {
			return err
		}
		if err := client.Point(ctx, addresses, f.state().CDN.Replaced); err != nil {
			return err
		}
		if err := client.Purge(ctx); err != nil {
			f.warn("the CDN may still have the old host's files; run `primetime cache purge`: %v", err)
		}
		if left != nil {
			err = removeParked(f.access.Location)
		}
		return errors.Join(err, client.Show(ctx, f.InEmergency()))
	}})
}

// RestoreDNS puts back the records that CutOver replaced, and ends the CDN's page.
func (f *Fleet) RestoreDNS(ctx context.Context) error {
	edge := f.state().CDN
	if edge == nil {
		return RestoreParked(ctx, f.access, false)
	} else if !edge.CutOver {
		return f.restoreInherited(ctx)
	}
	return f.runStep(ctx, plan.Step{Node: "cdn", Text: "lead DNS back", Timeout: f.timeouts().Step.D(), Run: func(ctx context.Context, _ plan.Say) error {
		if err := clearZone(ctx, f.cdn(), edge.Replaced, false); err != nil {
			return err
		}
		return f.update((*record).noteLedBack)
	}})
}

func (r *record) noteLedBack() { r.CDN.CutOver, r.CDN.Replaced = false, nil }

func (f *Fleet) restoreInherited(ctx context.Context) error {
	zone, err := f.DNS(ctx)
	if err != nil {
		return err
	}
	if inherited, err := f.inheritParked(ctx, zone); err != nil {
		return err
	} else if inherited && !IsParked(f.access.Location) {
		return f.refuseWithoutParked()
	}
	return RestoreParked(ctx, f.access, false)
}

// dnsSettles is how long Cloudflare is given to stop using an address. Its proxied records need no TTL to pass.
const dnsSettles = 10 * time.Second

// unpublish takes a leaving balancer out of DNS, before its address is given up.
func (p *planner) unpublish(ctx context.Context, name string, say plan.Say) error {
	if edge := p.state().CDN; edge == nil || !edge.CutOver {
		return nil
	}
	if p.seen.answers(name) { // or it would put itself back
		if err := p.stopUnits(ctx, name, say, nodeapi.StewardUnit); err != nil {
			return err
		}
	}
	public := p.Inventory().Entry.Public
	var serving, kept, gone []string
	for _, balancer := range p.Inventory().Role(topology.Balancer) {
		if slices.Contains(p.staying, balancer.Node) {
			serving = append(serving, public[balancer.Name])
		}
		if !slices.Contains(p.leaving, balancer) {
			kept = append(kept, public[balancer.Name])
		}
	}
	client := p.cdn()
	ours, _, err := client.Pointers(ctx)
	for _, record := range ours {
		gone = append(gone, record.Content)
	}
	if err == nil {
		err = client.Tend(ctx, serving, without(gone, kept...))
	}
	if err != nil || !p.seen.answers(name) {
		return err
	}
	say("waiting for the CDN to follow DNS")
	select {
	case <-time.After(dnsSettles):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// refuseStrays runs before `down` closes anything, and so also proves the token.
func (f *Fleet) refuseStrays(ctx context.Context, discard bool) error {
	if f.state().CDN == nil {
		return nil
	}
	strays, err := f.cdn().Strays(ctx, slices.Sorted(maps.Values(f.Inventory().Entry.Public)))
	if err != nil && discard { // a zone that is gone must not keep the fleet running
		return nil
	} else if err == nil && len(strays) > 0 {
		err = fmt.Errorf("these records, which Primetime did not make, would be left on addresses that anyone may get next: %v; point them elsewhere", strays)
	}
	if err != nil {
		return fault.Refused("%w. Nothing was changed", err)
	}
	return nil
}
