package roles

import (
	"slices"

	"golang.org/x/crypto/acme"

	"github.com/primetime-cli/primetime/internal/cloudflare"
	"github.com/primetime-cli/primetime/internal/credentials"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/templates"
)

// certificates returns what HAProxy is to load for port 443, which is nothing without TLS.
func (n Node) certificates() (path string, files []nodeapi.File) {
	switch {
	case !n.Config.TLS.On():
		return "", nil
	case n.Config.TLS.ACME == nil:
		path = "/etc/haproxy/site.pem"
		return path, []nodeapi.File{{Path: path, Mode: privateMode, Content: slices.Concat(n.Edge.Certificate, n.Edge.Key)}}
	}
	certificate, key := n.Seed.Certificate(nodeapi.PlaceholderName)
	return nodeapi.CertificatesDir, []nodeapi.File{{Path: nodeapi.CertificatesDir + "/placeholder.pem", Mode: privateMode, Content: slices.Concat(certificate, key)}}
}

const acmeAccount = "acme account"

// thumbprint is what lets any balancer answer any HTTP challenge.
func (n Node) thumbprint() string {
	if n.Config.TLS.ACME == nil {
		return ""
	}
	thumbprint, _ := acme.JWKThumbprint(n.Seed.TLSKey(acmeAccount).Public()) // it knows P-256
	return thumbprint
}

func (n Node) steward() nodeapi.Service {
	settings := nodeapi.StewardConfig{Names: n.Config.Names(), CDN: n.CDN}
	for i, peer := range n.group(balancers) {
		if settings.Balancers = append(settings.Balancers, nodeapi.BalancerPlace{Private: peer.Address, Public: n.Public[peer.Name]}); peer.Name == n.Name {
			settings.Self = i
		}
	}
	if account := n.Config.TLS.ACME; n.Config.UsesACME() {
		settings.ACME = &nodeapi.ACMEConfig{Directory: account.Directory, Email: account.Email, Authority: n.Edge.Authority}
		settings.ACME.AccountKey = credentials.EncodeKey(n.Seed.TLSKey(acmeAccount))
		settings.ACME.SiteKey = credentials.EncodeKey(n.Seed.TLSKey("site of " + account.Directory)) // so that another authority means another order
	}
	return daemon(nodeapi.StewardUnit, templates.Unit{Description: "Certificates and DNS", Settings: []string{
		"ExecStart=" + nodeapi.Program + " steward", "SyslogIdentifier=steward",
	}}, nodeapi.Restart, private(nodeapi.StewardFile, settings))
}

// OperatorKey lets its holder past the emergency page and the waiting room.
func (f Fleet) OperatorKey() string { return f.Seed.Password("operator bypass") }

func (f Fleet) operator() templates.Operator {
	return templates.Operator{Cookie: nodeapi.OperatorCookie, Path: nodeapi.BypassPath, Key: f.OperatorKey()}
}

// CDNPage returns the emergency page, and the script that serves it. A page too large for a Snippet gives way to
// the built-in one.
func (f Fleet) CDNPage() (page, script []byte, ownPageFits bool) {
	render := func(page []byte) []byte {
		return templates.Render(templates.EdgeScript{Page: string(page), RetryAfter: f.retryAfter(), Operator: f.operator()})
	}
	if script = render(f.emergencyPage()); f.CDN.Mechanism() == cloudflare.Snippet && len(script) > cloudflare.MaxSnippetBytes {
		return f.defaultPage(), render(f.defaultPage()), false
	}
	return f.emergencyPage(), script, true
}
