package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/topology"
)

// certifyStep has the first balancer order, and the others take its certificate.
func (f *Fleet) certifyStep(balancers []topology.Node, want nodeapi.CertificateWant) plan.Step {
	return plan.Step{Node: "site", Text: "get a certificate", Timeout: 4 * time.Minute, Run: func(ctx context.Context, _ plan.Say) error {
		for _, balancer := range balancers {
			if err := f.Host(balancer.Name).Do(ctx, nodeapi.Certify, want); err != nil {
				return about(balancer.Name, err)
			}
			want = nodeapi.Adopt
		}
		return nil
	}}
}

// planCertificate only warns of a failure: before DNS moves, one is to be expected.
func (p *planner) planCertificate() {
	balancers := p.role(topology.Balancer)
	if !p.settings.Config.UsesACME() || !p.tendsEdge || !slices.ContainsFunc(balancers, func(balancer topology.Node) bool {
		served := p.seen[balancer.Name].Certificate
		return served == nil || served.Missing || p.configured[balancer.Name] != nil
	}) {
		return
	}
	step := p.certifyStep(balancers, nodeapi.Obtain)
	step.Kind, step.Needs = plan.Optional, stepsOf(p.configured, balancers)
	p.step(step)
}

// Renew orders a new certificate now.
func (f *Fleet) Renew(ctx context.Context) error {
	if config := f.state().Settings.Config; !config.UsesACME() {
		return fault.Usage("%s orders no certificates; set tls.acme, or replace the files that tls names, and run `primetime up`", f.Name())
	}
	var balancers []topology.Node
	machines := f.Inventory().Role(topology.Balancer)
	seen := f.survey(ctx, glance, machines)
	for _, machine := range machines {
		if seen[machine.Name].Certificate != nil {
			balancers = append(balancers, machine.Node)
		}
	}
	if len(balancers) == 0 {
		return errors.New("no balancer answers; see `primetime status`")
	}
	return f.runStep(ctx, f.certifyStep(balancers, nodeapi.Renew))
}

// Certificates returns what each balancer serves, which is nil for one that does not answer.
func (f *Fleet) Certificates(ctx context.Context) (map[string]*nodeapi.CertificateFacts, error) {
	if !f.state().Settings.Config.TLS.On() {
		return nil, fault.Usage("%s serves no TLS; add tls to the config, and run `primetime up`", f.Name())
	}
	served := map[string]*nodeapi.CertificateFacts{}
	for name, seen := range f.survey(ctx, glance, f.Inventory().Role(topology.Balancer)) {
		served[name] = seen.Certificate
	}
	return served, nil
}
