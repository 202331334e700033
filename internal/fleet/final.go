package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/topology"
)

// finalDump is a final export that was written whole.
type finalDump struct {
	At time.Time `json:"at"`
	// Outdated means that the site has been open since.
	Outdated bool `json:"outdated,omitempty"`
}

func (d finalDump) taken() string { return d.At.Local().Format(time.DateTime) }

// CloseForExport shuts the site as `down` does, so that an export misses nothing. Only Up and Reopen open it again.
func (f *Fleet) CloseForExport(ctx context.Context, discard bool) error {
	if _, err := f.cluster(""); err != nil {
		return err
	}
	if err := f.requireOpened(); err != nil {
		return err
	}
	if err := f.tidy(ctx); err != nil {
		return err
	}
	g := f.current()
	g.discard = discard
	p := f.newPlanner(g, f.surveyAll(ctx))
	// Once the site is closed, a dead web node has nothing to add to the database.
	if err := p.requireData(f.formedClusters(), !discard && !p.staysClosed()); err != nil {
		return err
	}
	p.planClosing(f.formedClusters())
	if err := p.execute(ctx); err != nil {
		return f.backOut(ctx, err)
	}
	return f.update(func(r *record) { r.Exported = true })
}

func (p *planner) staysClosed() bool { return p.record.Exported && !p.reopens }

// planStayingClosed is for the web nodes that were down when the site was closed, and have started the app since.
func (p *planner) planStayingClosed() {
	for _, node := range p.role(topology.Web) {
		if !halted(p.seen[node.Name].Facts) {
			p.step(plan.Step{
				Node: node.Name, Text: "stop its app, as the site is closed", Timeout: p.settings.Config.Timeouts.Drain.D(),
				Run: func(ctx context.Context, say plan.Say) error { return p.haltApp(ctx, node.Name, say) },
			})
		}
	}
}

// NoteFinalExport records that a cluster's dump has been written since the site was closed.
func (f *Fleet) NoteFinalExport(shard string) error {
	cluster, err := f.cluster(shard)
	if err != nil {
		return err
	}
	return f.update(func(r *record) {
		if r.Dumps == nil {
			r.Dumps = map[string]finalDump{}
		}
		r.Dumps[cluster.Label()] = finalDump{At: time.Now().UTC()}
	})
}

// Reopen opens a closed site on the release that it had.
func (f *Fleet) Reopen(ctx context.Context) error {
	if err := f.tidy(ctx); err != nil {
		return err
	}
	g := f.opening()
	g.reopens = true
	return f.converge(ctx, g, f.noteReopening)
}

// noteReopening comes before the site opens, so that a killed command errs towards another export.
func (f *Fleet) noteReopening(r *record) {
	if r.Exported {
		f.warn("this reopens the site, so its final export will lack orders; take another before the site moves")
	}
	r.Exported = false
	for label, dump := range r.Dumps {
		r.Dumps[label] = finalDump{At: dump.At, Outdated: true}
	}
}

// OutdatedExport is nil unless the site has been open since its last final export.
func (f *Fleet) OutdatedExport() error {
	dumps := f.state().Dumps
	for _, label := range slices.Sorted(maps.Keys(dumps)) {
		if dump := dumps[label]; dump.Outdated {
			return fmt.Errorf("the site has been open since the final export of %s at %s, which lacks any later order", label, dump.taken())
		}
	}
	return nil
}

func (f *Fleet) refuseOutdatedExport(options DownOptions) error {
	outdated := f.OutdatedExport()
	if outdated != nil && options.DNSBack && !options.Discard {
		return fault.Refused("%w; give the old host a new `primetime db export --final`. If it has the data by other means, leave out --dns-back, and run `primetime dns restore` afterwards", outdated)
	} else if outdated != nil {
		f.warn("%v", outdated)
	}
	return nil
}

// exportNote says where the final export of a closed site stands.
func (f *Fleet) exportNote() string {
	if dump, written := f.state().Dumps[mainCluster.Label()]; written && !dump.Outdated {
		return fmt.Sprintf("the final export of %s is whole, and the site has been closed since", dump.taken())
	}
	return "no final export has been written since the site was closed; unless one is running, run `primetime db export --final` again"
}
