//go:build drills

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestDrillServices(t *testing.T) {
	const base = "web: {nodes: 2}\ndatabase: {nodes: 1}\ndeploy: {canary: 1ms}\nservices:\n" +
		"  - {name: hot, paths: [/slow], processes: 1, concurrency: 1}\n"
	const chat = "  - {name: chat, run: PROBE_CHAT=1 python3 probe.py serve, paths: [/environment, /headers*], processes: 2, sticky: true"
	f := newProbe(t, "split", base)
	f.up()

	t.Run("a saturated service leaves the main app free", func(t *testing.T) {
		var crowd sync.WaitGroup
		for range 100 {
			v := f.visitor()
			crowd.Go(func() {
				if r, err := v.try(http.MethodGet, "/slow?seconds=0.1", ""); r.status != http.StatusOK {
					t.Errorf("got %d, %v", r.status, err)
				}
			})
		}
		waiting := func() (requests int) {
			for _, node := range f.status().Nodes {
				requests += node.Requests
			}
			return requests
		}
		eventually(t, 5*time.Second, "the crowd to queue", func() bool { return waiting() > 60 })
		for range 20 {
			f.visitor().get("/")
		}
		if waiting() < 10 {
			t.Error("the main app answered only once the crowd had gone")
		}
		crowd.Wait()
	})

	// where tells which node and process answer a visitor, and checks that it is always the same one.
	where := func(v *visitor, agent string) string {
		t.Helper()
		seen := map[string]bool{}
		for range 6 {
			r := v.get("/headers", "User-Agent", agent)
			seen[r.header.Get("X-Node")+":"+r.header.Get("X-Port")] = true
		}
		equal(t, "processes that served one client", len(seen), 1)
		for place := range seen {
			return place
		}
		return ""
	}
	expectSticky := func(prefix string) {
		t.Helper()
		contains(t, f.visitor().get("/environment").body, "PROBE_CHAT")
		nodes, ports := map[string]bool{}, map[string]bool{}
		for i := range 40 {
			v := f.visitor()
			place := where(v, fmt.Sprint("browser ", i))
			equal(t, "where its cookie leads", where(v, "another browser"), place)
			contains(t, place, prefix)
			node, port, _ := strings.Cut(place, ":")
			nodes[node], ports[port] = true, true
		}
		equal(t, "nodes and processes that clients spread over", fmt.Sprint(len(nodes), len(ports)), "2 2")
	}

	roomy := strings.Replace(base, "concurrency: 1", "concurrency: 8", 1)
	startTraffic := func() *load {
		traffic := f.startLoad(0.2)
		traffic.client(f, 10*time.Millisecond, func(v *visitor, _ string) { traffic.request(v, http.MethodGet, "/headers", "") })
		return traffic
	}
	traffic, v := startTraffic(), f.visitor()
	f.configure(roomy + chat + "}\n")
	f.run("deploy")
	expectSticky("split-web-")
	f.configure(roomy + chat + ", nodes: 2}\n")
	f.run("deploy")
	expectSticky("split-chat-")
	same(t, "its nodes", f.status().role("chat"), []string{"split-chat-1", "split-chat-2"})
	f.expectShape(1, 2, 1)
	f.expect(0, words("up"), "Nothing to do")
	f.sh("chat-2", "echo kept >/srv/app/current/uploads/transcript")
	traffic.endWithoutFailure(t)

	// Closing the site takes every route off the balancer.
	f.run("db", "export", "--final", "--yes", t.TempDir()+"/final.sql")
	v.expect(http.StatusServiceUnavailable, http.MethodGet, "/headers", "")
	contains(t, f.try("status").stdout, "the site was closed")
	f.run("up")
	expectSticky("split-chat-")
	f.expectShape(1, 2, 1)

	traffic = startTraffic()
	f.configure(roomy)
	f.run("deploy")
	traffic.endWithoutFailure(t)
	equal(t, "after it is removed", v.get("/environment").body, "{}")
	same(t, "its nodes", f.status().role("chat"), nil)
	equal(t, "its files", f.sh("web-2", "cat /srv/app/current/uploads/transcript"), "kept")
	f.expect(0, words("up"), "Nothing to do")
}
