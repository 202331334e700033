package roles

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/templates"
)

// analyticsCookies are set and read by scripts alone, so a visitor who has no others is still anonymous.
const analyticsCookies = `_ga(_\w+)?|_gid|_gat(_[\w-]+)?|_gcl_\w+|__utm[a-z]|_fbp|_fbc|_hj\w+|_clck|_clsk|_pk_[\w.]+|_uetsid|_uetvid|__cf_bm`

// pathsPattern matches a URL whose path fits one of the patterns, in which * is any text.
func pathsPattern(patterns []string) string {
	if len(patterns) == 0 {
		return ""
	}
	alternatives := make([]string, len(patterns))
	for i, pattern := range patterns {
		alternatives[i] = strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, `[^?]*`)
	}
	return `^(` + strings.Join(alternatives, "|") + `)(\?|$)`
}

func (n Node) cache() nodeapi.Service {
	const settings = "/etc/varnish/default.vcl"
	start := strings.Join([]string{
		"/usr/sbin/varnishd -F -f " + settings,
		fmt.Sprintf("-a balancers=%s:%d -a admin=%s", n.Address, nodeapi.CachePort, nodeapi.CacheAdmin),
		fmt.Sprintf("-s malloc,%dm", max(32, n.MemoryMB/8)),
		"-p thread_pool_min=16 -p vsl_space=4m -p listen_depth=4096 -p http_max_hdr=128 -p http_req_hdr_len=16k -p http_resp_hdr_len=16k",
		"-p workspace_client=160k -p workspace_backend=160k -p transit_buffer=1m",
		// Longer than the balancer keeps an idle connection, so that Varnish never closes one as it is reused.
		"-p timeout_idle=300 -p pipe_timeout=3600",
		// Optimising this little VCL would take most of the node's start-up time.
		`-p "cc_command=exec /usr/bin/*-linux-gnu-gcc -O0 -w -pthread -fpic -shared -Wl,-x -o %%o %%s"`,
	}, " ")
	return daemon("varnish.service", templates.Unit{Description: "Varnish", Settings: []string{
		"ExecStart=" + start,
		"ExecReload=/usr/share/varnish/varnishreload -m 2",
		"KillMode=mixed",
	}}, nodeapi.Reload, public(settings, templates.Cache{
		Timeouts: n.timeouts(), TTL: n.Config.Cache.TTL.D(), NginxSocket: webSocket,
		Pages: pathsPattern(n.Config.Cache.Pages), AnalyticsCookies: analyticsCookies,
	}))
}
