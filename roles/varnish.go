package roles

import (
	"fmt"
	"strings"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/shell"
	"github.com/primetime-cli/primetime/templates"
)

// Compiling its VCL would be a tenth of a clone's whole start-up, so the image holds the result, under the digest
// of the C that Varnish generates. Any other VCL is simply compiled.
const (
	vclFile     = "/etc/varnish/default.vcl"
	compiledVCL = "/var/cache/varnish-$(sha256sum <%s | cut -c-32).so"
	compileVCL  = "/usr/bin/*-linux-gnu-gcc -O0 -w -pthread -fpic -shared -Wl,-x -o %o %s"
)

func (f Fleet) vcl() nodeapi.File {
	return public(vclFile, templates.Cache{
		Timeouts: f.timeouts(), TTL: f.Config.Cache.TTL.D(), NginxSocket: webSocket,
		Stale: f.Config.Cache.Stale.D(), CacheableHeader: nodeapi.CacheableHeader, PurgeHeader: nodeapi.PurgeHeader,
		Asset: string(nodeapi.Asset), CookielessPage: string(nodeapi.CookielessPage),
	})
}

// PrecompileVCL returns a script for the image's builder.
func (f Fleet) PrecompileVCL() string {
	return fmt.Sprintf("printf %%s %s >%s && varnishd -j none -n /tmp/varnish -C -f %[2]s -p %s 2>/dev/null",
		shell.Join(string(f.vcl().Content)), vclFile, shell.Join("cc_command="+compileVCL+" && install -m 644 %o "+compiledVCL))
}

func (n Node) cache() nodeapi.Service {
	start := strings.Join([]string{
		"/usr/sbin/varnishd -F -f " + vclFile,
		fmt.Sprintf("-a balancers=%s:%d -a admin=%s", n.Address, nodeapi.CachePort, nodeapi.CacheAdmin),
		fmt.Sprintf("-s malloc,%dm", max(32, n.MemoryMB/8)),
		fmt.Sprintf("-p thread_pools=%d", min(2, (n.CPUs+1)/2)), // each has threads that wake for nothing
		"-p thread_pool_min=16 -p thread_queue_limit=5000 -p vsl_space=4m -p listen_depth=4096 -p http_max_hdr=128 -p http_req_hdr_len=16k -p http_resp_hdr_len=16k",
		"-p workspace_client=160k -p workspace_backend=160k -p transit_buffer=1m",
		// Longer than the balancer keeps an idle connection, so that Varnish never closes one as it is reused.
		"-p timeout_idle=300 -p pipe_timeout=3600",
		strings.NewReplacer("%", "%%", "$", "$$").Replace(`-p "cc_command=cp ` + compiledVCL + ` %o 2>/dev/null || ` + compileVCL + `"`),
	}, " ")
	return daemon("varnish.service", templates.Unit{Description: "Varnish", Settings: []string{
		"ExecStart=" + start,
		"ExecReload=/usr/share/varnish/varnishreload -m 2",
		"ExecReload=/usr/bin/varnishadm ban obj.status != 0", // pages keep the ttl that they were stored with
		"KillMode=mixed",
	}}, nodeapi.Reload, n.vcl())
}
