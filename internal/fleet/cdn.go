package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/primetime-cli/primetime/internal/cloudflare"
	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/internal/wait"
)

// footprint is what the fleet may have put in a zone. It is written before each change, so that a killed command
// leaves nothing that `down` does not know of.
type footprint struct {
	Site    cloudflare.Site   `json:"site"`
	Detours map[string]string `json:"detours"` // to its API
	// Page is the fingerprint of the staged page, once it is there.
	Page string `json:"page"`
	// CutOver means that DNS leads, or may lead, to the fleet in place of Replaced.
	CutOver  bool                `json:"cut_over"`
	Replaced []cloudflare.Record `json:"replaced"`
}

// cdn is for a fleet that has a footprint. A token in the environment wins, in case the stored one was revoked.
func (f *Fleet) cdn() *cloudflare.Client {
	state := f.state()
	site := state.CDN.Site
	site.Token = cmp.Or(config.Token(), site.Token)
	f.access.Reporter.Hide(site.Token)
	return site.Open(state.CDN.Detours)
}

func labelOf(location store.Location, domain string) string {
	return "primetime_" + nodeapi.Fingerprint(location.Name, location.Environment, domain)
}

// findSite looks the zone up. A fleet that knows it already does without an answer, since `up` also revives.
func (f *Fleet) findSite(ctx context.Context, project *config.Project) (*cloudflare.Site, error) {
	state := f.state()
	if state.cutOver() && (!project.UsesCDN() || !slices.Equal(project.Names(), state.CDN.Site.Names)) {
		return nil, fault.Refused("domain, aliases or cdn has changed while DNS leads to the fleet; set it back, or first run `primetime dns restore`")
	}
	if !project.UsesCDN() {
		return nil, nil
	}
	site := cloudflare.Site{
		API: project.CDN.API, Token: config.Token(), Label: labelOf(f.access.Location, project.Domain), Names: project.Names(), WorkersPaid: project.CDN.WorkersPaid,
	}
	known := state.Settings.CDN
	if known != nil {
		site.Token = cmp.Or(site.Token, known.Token)
	}
	if site.Token == "" {
		return nil, fault.Usage("cdn needs an API token; set %s for this command, after which the fleet remembers it", config.TokenVariable)
	}
	f.access.Reporter.Hide(site.Token)
	lookup, cancel := briefly(ctx)
	defer cancel()
	var err error
	if site.Zone, err = site.Open(project.Detours()).FindZone(lookup); err != nil && known != nil && slices.Equal(known.Names, site.Names) {
		f.warn("the zone is taken to be as it was: %v", err)
		return known, nil
	}
	return &site, err
}

// planStagedPage leaves the page uploaded, so that turning it on is one small call.
func (p *planner) planStagedPage(ctx context.Context) {
	if !p.tendsEdge {
		return
	}
	site, was := p.settings.CDN, p.record.CDN
	var removed *plan.Step
	if was != nil && (site == nil || site.Mechanism() != was.Site.Mechanism() || site.Zone.ID != was.Site.Zone.ID || !slices.Equal(site.Names, was.Site.Names)) {
		removed = p.step(plan.Step{Node: "cdn", Text: "remove the emergency page's " + string(was.Site.Mechanism()), Run: func(ctx context.Context, _ plan.Say) error {
			if err := p.cdn().Unstage(ctx); err != nil {
				return err
			}
			return p.update(func(r *record) {
				if r.CDN.Page = ""; !r.CDN.CutOver {
					r.CDN = nil
				}
			})
		}})
	}
	if site == nil {
		return
	}
	page, script, fits := p.fleet().CDNPage()
	detours := p.settings.Config.Detours()
	stamp := nodeapi.Fingerprint(site, page, script, detours)
	if was != nil && was.Page == stamp && !p.lacksPage(ctx) {
		return
	}
	p.step(plan.Step{Node: "cdn", Text: "stage the emergency page as a " + string(site.Mechanism()), Needs: []*plan.Step{removed}, Run: func(ctx context.Context, _ plan.Say) error {
		if !fits {
			p.warn("emergency.page is too large for a Snippet, so the CDN gets the built-in page; keep yours under 28 kB")
		}
		err := p.update(func(r *record) {
			r.CDN = cmp.Or(r.CDN, &footprint{})
			r.CDN.Site, r.CDN.Detours = *site, detours
		})
		if err == nil {
			err = p.cdn().Stage(ctx, page, script)
		}
		if err == nil && p.state().CDN.CutOver && p.InEmergency() {
			err = p.cdn().Show(ctx, true)
		}
		if err != nil {
			return err
		}
		return p.update(func(r *record) { r.CDN.Page = stamp })
	}})
}

// lacksPage finds a page that someone has removed from the zone. It does without an answer, since `up` also revives.
func (f *Fleet) lacksPage(ctx context.Context) bool {
	ctx, cancel := briefly(ctx)
	defer cancel()
	staged, err := f.cdn().Staged(ctx)
	return err == nil && !staged
}

// switchCDN reports whether the CDN took the switch. Until DNS leads to the fleet its page would close the old
// host, so it is turned on only if forced.
func (f *Fleet) switchCDN(ctx context.Context, on, force bool) (bool, error) {
	switch edge := f.state().CDN; {
	case edge == nil && force:
		return false, fault.Usage("%s has no CDN page; add cdn to the config, and run `primetime up`", f.Name())
	case edge == nil, !edge.CutOver && IsParked(f.access.Location): // a parked site has nothing behind the page
		return false, nil
	case on && !edge.CutOver && !force:
		f.warn("the CDN's page stays off, because DNS does not lead to this fleet; --cdn turns it on anyway")
		return false, nil
	}
	if err := f.cdn().Show(ctx, on); err != nil {
		return false, fmt.Errorf("the CDN's page did not turn %s: %w", onOff(on), err)
	}
	f.access.Reporter.Println("The CDN's page is " + onOff(on) + ".")
	return true, nil
}

// clearZone undoes the cut-over, and with everything also the staged page. The page goes last: it covers the change.
func clearZone(ctx context.Context, client *cloudflare.Client, replaced []cloudflare.Record, everything bool) error {
	if err := client.PointBack(ctx, replaced); err != nil {
		return err
	}
	if err := client.UncacheAssets(ctx); err != nil {
		return err
	}
	if !everything {
		return client.Show(ctx, false)
	}
	return errors.Join(client.Unstage(ctx), clearChallenges(ctx, client))
}

func clearChallenges(ctx context.Context, client *cloudflare.Client) error {
	return wait.Each(client.Names, func(name string) error { return client.SetText(ctx, cloudflare.ChallengeName(name), "") })
}
