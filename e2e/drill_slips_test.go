//go:build drills

package e2e

import (
	"net/http"
	"os"
	"strings"
	"testing"
	"time"
)

// TestDrillEverydaySlips has a fleet meet the small mistakes of ten busy days.
func TestDrillEverydaySlips(t *testing.T) {
	const settings = "  build: date +%N >public/built.txt\nweb: {nodes: 1}\ndatabase: {nodes: 1}\nbackups: {every: 5s}\n" +
		"cache: {pages: [/cached/main, /cached/blog, /cached/blog-later*]}\n" +
		"services: [{name: blog, nodes: 1, run: BLOG=1 python3 probe.py serve, health: /up, paths: [/cached/blog*]}]\n"
	f := newProbe(t, "slip", settings)
	f.write("shop.sql.gz", "every customer")
	f.up()
	equal(t, "dumps in the release", f.sh("web-1", "find /srv/app/current/ -name '*.sql.gz'"), "")

	t.Log("a node is warmed with its own pages alone")
	f.run("exec", "all", "--", "rm -f /tmp/rendered /tmp/systemd-private-*/tmp/rendered")
	f.run("cache", "purge")
	f.expect(0, words("cache warm"), "Stored 2 URLs on 2 web nodes")
	const rendered = "cat /tmp/rendered /tmp/systemd-private-*/tmp/rendered 2>/dev/null | sort -u"
	equal(t, "what the main app drew", f.sh("web-1", rendered), "/cached/main")
	equal(t, "what the service drew", f.sh("blog-1", rendered), "/cached/blog")

	t.Log("the main app does not answer for a service that is down")
	f.run("node", "kill", "blog-1")
	eventually(t, 20*time.Second, "the balancer to give the node up", func() bool {
		r, _ := f.visitor().try(http.MethodPost, "/cached/blog-later", "")
		return r.status == http.StatusServiceUnavailable && r.header.Get("Retry-After") != ""
	})
	f.visitor().expect(http.StatusServiceUnavailable, http.MethodGet, "/cached/blog-later", "")
	f.run("node", "start", "blog-1")

	t.Log("a mistyped page fails the check")
	contains(t, f.try("check", "/ketle").stdout, "/ketle answers 404", "correct the path")

	t.Log("Ctrl-C ends a command on the node too")
	const sleeping = "pgrep -cxf 'sleep 317' || true"
	command := f.command("exec", "web-1", "--", "sleep 317; true")
	check(t, command.Start())
	eventually(t, 10*time.Second, "the command", func() bool { return f.sh("web-1", sleeping) == "1" })
	check(t, command.Process.Signal(os.Interrupt))
	equal(t, "it failed", command.Wait() != nil, true)
	eventually(t, 5*time.Second, "the command to end", func() bool { return f.sh("web-1", sleeping) == "0" })

	t.Log("a deployed release is not built again for a change of settings")
	f.edit("second")
	f.run("deploy", "--all-at-once")
	f.configure(settings + "cron: [{name: tick, schedule: \"0 0 * * *\", run: \"true\"}]\n")
	f.up()
	f.run("scale", "2")
	equal(t, "a clone's build", f.sh("web-2", "cat /srv/app/current/public/built.txt"), f.sh("web-1", "cat /srv/app/current/public/built.txt"))

	t.Log("staging's backups are not offered to production")
	newest := find(t, `(slip-db-\S+\.zip)`, f.run("db", "backups"))
	f.sh("db-1", "cd /var/backups/primetime && cp "+newest+" "+strings.Replace(newest, "slip", "slip.staging", 1))
	equal(t, "it is listed", strings.Contains(f.run("db", "backups"), "staging"), false)
}
