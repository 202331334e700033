package roles

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/templates"
)

// haproxyUnit stops softly: the listeners close at once, and the process ends with its last request.
func haproxyUnit(description, master string, configs ...string) templates.Unit {
	return templates.Unit{Description: description, Settings: []string{
		"Type=notify",
		"RuntimeDirectory=" + path.Base(path.Dir(master)),
		fmt.Sprintf("ExecStart=/usr/sbin/haproxy -Ws -S %s,mode,600 -f %s", master, strings.Join(configs, " -f ")),
		"ExecReload=" + nodeapi.Program + " reload " + master,
		"KillMode=mixed",
		"KillSignal=SIGUSR1",
		"TimeoutStopSec=2min",
		"Nice=-5",
	}}
}

func (n Node) balancer() nodeapi.Service {
	const settings, fallback = "/etc/haproxy/haproxy.cfg", "/etc/haproxy/unavailable.http"
	trusted := nodeapi.File{Path: "/etc/haproxy/trusted.acl", Mode: publicMode}
	proxies := n.Config.TrustedProxies
	if n.CDN != nil {
		proxies = slices.Concat(proxies, n.CDN.Zone.Ranges)
	}
	for _, machine := range n.Machines {
		if Generates(machine.Node) {
			proxies = append(slices.Clip(proxies), machine.Address)
		}
	}
	trusted.Content = []byte(strings.Join(proxies, "\n") + "\n")
	era := nodeapi.File{Path: nodeapi.CacheEraFile, Mode: publicMode, Content: []byte("era 0\n")}
	certificates, certificateFiles := n.certificates()
	room, roomFiles := n.roomRules()
	var foreign []string
	for _, service := range n.Config.Services {
		if service.Nodes > 0 && service.Run != "" {
			foreign = append(foreign, service.Name)
		}
	}
	rules := public(settings, templates.Balancer{
		Threads: n.CPUs, MaxConnections: n.connections(), Timeouts: n.timeouts(),
		EmergencySwitch: nodeapi.Emergency.File(), TeardownSwitch: nodeapi.Teardown.File(),
		PageSocket: pageSocket, InsideSocket: nodeapi.InsideSocket, FallbackPage: fallback, HealthPath: nodeapi.HealthPath,
		Routes: nodeapi.RoutesFile, StaleBackend: nodeapi.StaleBackend, CacheableHeader: nodeapi.CacheableHeader, Foreign: foreign,
		Names: n.Config.Names(), Certificates: certificates, Thumbprint: n.thumbprint(),
		TrustedFile: trusted.Path, OnlyTrusted: n.CDN != nil && n.Config.CDN.Only, Operator: n.operator(), Cache: n.cacheRules(), Room: room,
	})
	rules.Mode = privateMode // it holds keys
	// HAProxy itself answers for a single failed request, from a page that must fit its buffer.
	const largestFallback = 14 << 10
	page := n.emergencyPage()
	if len(page) > largestFallback {
		page = n.defaultPage()
	}
	header := fmt.Appendf(nil, "HTTP/1.1 503 Service Unavailable\r\nContent-Type: text/html; charset=utf-8\r\n"+
		"Cache-Control: no-store\r\nRetry-After: %d\r\nContent-Length: %d\r\n\r\n", n.retryAfter(), len(page))
	return daemon(nodeapi.BalancerUnit, haproxyUnit("HAProxy, the balancer", nodeapi.BalancerMaster, settings, nodeapi.ServersFile), nodeapi.Reload,
		slices.Concat([]nodeapi.File{trusted, era, {Path: fallback, Mode: publicMode, Content: append(header, page...)}}, certificateFiles, roomFiles, []nodeapi.File{rules})...)
}

func (f Fleet) retryAfter() int { return max(1, int(f.Config.Emergency.RetryAfter.D().Seconds())) }

func (f Fleet) defaultPage() []byte {
	return templates.Render(templates.EmergencyPage{Site: f.site(), RetryAfter: f.retryAfter()})
}

func (f Fleet) emergencyPage() []byte {
	if len(f.EmergencyPage) == 0 {
		return f.defaultPage()
	}
	return f.EmergencyPage
}
