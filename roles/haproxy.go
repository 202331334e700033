package roles

import (
	"cmp"
	"fmt"
	"path"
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
	data := templates.Balancer{
		Threads: n.CPUs, MaxConnections: n.connections(), Timeouts: n.timeouts(),
		PageSocket: pageSocket, FallbackPage: fallback, HealthPath: nodeapi.HealthPath, Routes: nodeapi.RoutesFile, ClientHeader: nodeapi.ClientHeader,
	}
	for _, name := range nodeapi.SwitchNames() {
		data.Switches = append(data.Switches, name.File())
	}
	// HAProxy itself answers for a single failed request, from a page that must fit its buffer.
	const largestFallback = 14 << 10
	page := n.EmergencyPage
	if len(page) == 0 || len(page) > largestFallback {
		page = n.defaultPage()
	}
	header := fmt.Appendf(nil, "HTTP/1.1 503 Service Unavailable\r\nContent-Type: text/html; charset=utf-8\r\n"+
		"Cache-Control: no-store\r\nRetry-After: %d\r\nContent-Length: %d\r\n\r\n", n.retryAfter(), len(page))
	return daemon(nodeapi.BalancerUnit, haproxyUnit("HAProxy, the balancer", nodeapi.BalancerMaster, settings, nodeapi.ServersFile), nodeapi.Reload,
		public(settings, data), nodeapi.File{Path: fallback, Mode: publicMode, Content: append(header, page...)})
}

func (n Node) retryAfter() int { return max(1, int(n.Config.Emergency.RetryAfter.D().Seconds())) }

func (n Node) defaultPage() []byte {
	return templates.Render(templates.EmergencyPage{Site: cmp.Or(n.Config.Domain, n.Config.Name), RetryAfter: n.retryAfter()})
}
