package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// latencies has three visitors ask for a 50 ms page for a while, and returns how long each request took, sorted.
func (f *fleet) latencies(span time.Duration) (all []time.Duration) {
	var visitors sync.WaitGroup
	var mu sync.Mutex
	for range 3 {
		v := f.visitor()
		visitors.Go(func() {
			for i, end := 0, time.Now().Add(span); i < loadRequests && time.Now().Before(end); i++ {
				began := time.Now()
				if r, err := v.try(http.MethodGet, "/slow?seconds=0.05", ""); r.status != http.StatusOK {
					f.t.Errorf("got %d, %v", r.status, err)
					return
				}
				mu.Lock()
				all = append(all, time.Since(began))
				mu.Unlock()
			}
		})
	}
	visitors.Wait()
	slices.Sort(all)
	return all
}

// blockedProcess runs four single-threaded processes, and leaves the fleet to find out that they are.
func blockedProcess(t *testing.T, seconds int) (f *fleet, normal, blocked []time.Duration) {
	f = newProject(t, "block", "testdata/probe")
	f.write("primetime.yaml", "name: block\n"+strings.Replace(probeApp, "probe.py serve", "probe.py serve one", 1)+"  processes: 4\n"+smallest)
	f.up()
	span := time.Duration(seconds) * time.Second
	normal = f.latencies(span / 3)
	var blocker sync.WaitGroup
	v := f.visitor()
	blocker.Go(func() {
		if r, err := v.try(http.MethodGet, fmt.Sprint("/slow?seconds=", seconds), ""); r.status != http.StatusOK {
			t.Errorf("the blocking request got %d, %v", r.status, err)
		}
	})
	time.Sleep(200 * time.Millisecond)
	blocked = f.latencies(span - time.Second)
	blocker.Wait()
	return f, normal, blocked
}

// TestNoRequestQueuesBehindABlockedProcess needs no fine timing: one that did would wait for seconds.
func TestNoRequestQueuesBehindABlockedProcess(t *testing.T) {
	f, _, blocked := blockedProcess(t, 6)
	if slices.Max(blocked) > 3*time.Second {
		t.Errorf("a request waited %s", slices.Max(blocked))
	}

	// With its only process blocked, the request behind runs out of queue time, and the blocker out of its own.
	f.configure("  concurrency: 1\ntimeouts: {queue: 500ms, request: 4s}\n" + smallest)
	f.run("deploy", "--all-at-once")
	blocker, v := make(chan reply), f.visitor()
	go func() {
		r, _ := v.try(http.MethodPost, "/slow?seconds=30", "")
		blocker <- r
	}()
	eventually(t, 3*time.Second, "the blocker", func() bool { return f.status().Nodes[1].Requests == 1 })
	contains(t, f.visitor().expect(http.StatusServiceUnavailable, http.MethodGet, "/", "").body, "back in a moment")
	equal(t, "the blocker's status", (<-blocker).status, http.StatusGatewayTimeout)
}

func TestServices(t *testing.T) {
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
	traffic, v := f.startLoad(0.2), f.visitor()
	traffic.client(f, 10*time.Millisecond, func(v *visitor, _ string) { traffic.request(v, http.MethodGet, "/headers", "") })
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

	f.configure(roomy)
	f.run("deploy")
	traffic.endWithoutFailure(t)
	equal(t, "after it is removed", v.get("/environment").body, "{}")
	same(t, "its nodes", f.status().role("chat"), nil)
	equal(t, "its files", f.sh("web-2", "cat /srv/app/current/uploads/transcript"), "kept")
	f.expect(0, words("up"), "Nothing to do")
}
