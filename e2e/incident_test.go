package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// TestIncidents puts one fleet through the troubles of a night, in turn.
func TestIncidents(t *testing.T) {
	const config = "  env: {ONLY_HOST: shop.example}\ndomain: shop.example\ncache: {pages: [/page], ttl: 1m}\n" +
		"cron: [{name: tick, schedule: '* * * * *', run: python3 probe.py tick}]\n"
	f := newProbe(t, "night", config)
	planned := decode[struct{ Steps []struct{ Node, Step string } }](t, f.run("plan", "--json"))
	if _, err := os.Stat(f.path(".primetime")); err == nil {
		t.Error("plan wrote state")
	}
	progress := f.expect(0, words("up")).stderr
	for _, step := range planned.Steps {
		contains(t, progress, fmt.Sprintf("ok   %s: %s (", step.Node, step.Step))
	}
	equal(t, "steps run", strings.Count("\n"+progress, "\nok "), len(planned.Steps))
	f.url = f.status().URL
	f.expectShape(1, 3, 3)

	f.play(func(f *fleet) { f.expectShape(1, 3, 3) },
		scene{"the proxies", proxies},
		scene{"the emergency page", func(f *fleet) { emergencyPage(f, config) }},
		scene{"a hot counter", hotCounter},
		scene{"a writer that dies, freezes and is cut off", func(f *fleet) { failovers(f, 12, 1) }},
		scene{"shared files", sharedFiles},
		scene{"a dead web node", deadWebNode},
		scene{"drain and replace", drainAndReplace},
		scene{"a hung node", func(f *fleet) { hungNode(f, config) }},
		scene{"a stale database node", staleDatabaseNode},
		scene{"a database node that is voted out", votedOut},
		scene{"a restart of the host", hostRestart},
		scene{"cron, through it all", func(f *fleet) {
			f.awaitTick(0)
			minutes := f.events("tick")
			equal(f.t, "minutes with one tick", len(slices.Compact(slices.Clone(minutes))), len(minutes))
		}})
}

// awaitTick returns how many cron ticks have run, once that is more than some.
func (f *fleet) awaitTick(after int) (ticks int) {
	f.t.Helper()
	eventually(f.t, 75*time.Second, "a cron tick", func() bool {
		ticks = len(f.events("tick"))
		return ticks > after
	})
	return ticks
}

func proxies(f *fleet) {
	t, v := f.t, f.visitor()
	headers := decode[map[string]string](t, v.get("/headers", "Host", "shop.example", "X-Forwarded-For", "6.6.6.6", "X-Forwarded-Proto", "https", "X-Forwarded-Host", "evil.example").body)
	equal(t, "what the app saw", fmt.Sprint(headers["host"], " ", headers["x-forwarded-for"], " ", headers["x-forwarded-proto"], " ", headers["x-forwarded-host"]),
		"shop.example 10.77.0.1 http ")
	v.expect(http.StatusNotFound, http.MethodGet, "/.primetime/health", "")
}

func emergencyPage(f *fleet, config string) {
	t, v := f.t, f.visitor()
	closed := func(method, phrase string) {
		t.Helper()
		r := v.expect(http.StatusServiceUnavailable, method, "/order?id=1", "")
		contains(t, r.body, phrase)
		equal(t, "Retry-After", r.header.Get("Retry-After"), "30")
		equal(t, "Cache-Control", r.header.Get("Cache-Control"), "no-store")
	}
	f.run("emergency", "on")
	closed(http.MethodGet, "back in a moment")
	closed(http.MethodPost, "shop.example")

	own := "<h1>100% closed, $uri</h1>" + strings.Repeat("x", 300_000) + "the end"
	f.write("closed.html", own)
	f.write(".primetimeignore", "closed.html\n.primetimeignore\n")
	f.configure(config + "emergency: {page: closed.html}\n")
	f.up()
	closed(http.MethodGet, own)
	f.run("node", "kill", "balancer-1")
	f.run("node", "start", "balancer-1")
	closed(http.MethodGet, own)
	equal(t, "status", f.status().Emergency, true)

	f.write("primetime.yaml", "name: night\napp: {wbe: oops}\n") // a slip in the config must not block the switch
	f.run("emergency", "off")
	v.get("/")
	f.configure(config)
	f.up()

	f.run("exec", "web", "--", "touch /tmp/sick")
	eventually(t, 20*time.Second, "the page to show by itself", v.answers(http.StatusServiceUnavailable))
	eventually(t, 10*time.Second, "every node to be seen as sick", func() bool { return len(f.status().names(func(n nodeStatus) bool { return !n.Healthy })) == 3 })
	closed(http.MethodGet, "back in a moment")
	f.run("exec", "web", "--", "rm /tmp/sick")
	eventually(t, 20*time.Second, "the site to return by itself", v.answers(http.StatusOK))
	f.up()
}

func hotCounter(f *fleet) {
	var buyers sync.WaitGroup
	tally := ledger{servedBy: map[string]bool{}}
	for range 50 {
		v := f.visitor()
		buyers.Go(func() {
			for range 20 {
				tally.request(v, http.MethodPost, "/buy", "")
			}
		})
	}
	buyers.Wait()
	same(f.t, "failures", tally.failures, nil)
	equal(f.t, "nodes that served", len(tally.servedBy), 3)
	equal(f.t, "stock", f.sql("SELECT remaining FROM stock"), "99000")
	const position = "(SELECT variable_value + 0 FROM information_schema.global_status WHERE variable_name = 'INNODB_LSN_%s')"
	flushed := fmt.Sprintf("SET @before = "+position+"; UPDATE stock SET remaining = remaining - 1; SELECT "+position+" > @before;", "CURRENT", "FLUSHED")
	equal(f.t, "commits that were flushed when they returned", strings.Count(f.sql(strings.Repeat(flushed, 20)), "1"), 20)
	equal(f.t, "advisory locks work", f.sql("SELECT GET_LOCK('migration', 1)"), "1")
}

func sharedFiles(f *fleet) {
	f.asApp("web-2", "mkdir -p uploads/a && echo first >uploads/a/note && echo doomed >uploads/a/old")
	f.awaitEverywhere("cat uploads/a/*", "first\ndoomed")
	f.asApp("web-3", "echo second >uploads/a/note && rm uploads/a/old")
	f.awaitEverywhere("cat uploads/a/*", "second")
}

func deadWebNode(f *fleet) {
	t, v := f.t, f.visitor()
	f.asApp("web-3", "echo precious >uploads/only-here")
	f.awaitEverywhere("cat uploads/only-here", "precious")
	f.run("node", "kill", "web-3")
	f.sql("INSERT INTO jobs (queue, kind, subject, due) SELECT 'night-web-3', 'stranded', seq, NOW() FROM seq_1_to_4")
	for range 10 {
		v.post("/", nil)
	}
	equal(t, "its file", f.asApp("web-1", "cat uploads/only-here; echo news >uploads/meanwhile"), "precious")
	equal(t, "problem", f.status().Nodes[3].Problem, "powered off")
	f.expect(3, words("scale 2"), "night-web-3 does not answer", "--discard-data")
	f.expect(3, words("down --yes"), "night-web-3 does not answer")
	v.get("/")
	f.expect(0, words("node jobs web-3"), "4 jobs due")
	f.run("node", "jobs", "web-3", "--move-to", "web-1")
	f.awaitJobs()
	equal(t, "who did the stranded jobs", f.sql("SELECT DISTINCT node FROM events WHERE kind = 'did-stranded'"), "night-web-1")

	f.run("node", "start", "web-3")
	f.awaitEverywhere("cat uploads/meanwhile", "news")
	v.postTo("night-web-3", "/job?kind=own&subject=x", "")
	f.awaitJobs()
	equal(t, "a rebooted worker's queue", f.sql("SELECT node FROM events WHERE kind = 'did-own'"), "night-web-3")
}

func drainAndReplace(f *fleet) {
	t := f.t
	leader, writer := f.expectShape(1, 3, 3)
	const identity = "cat /etc/machine-id; ssh-keygen -yf /etc/ssh/ssh_host_ed25519_key"
	before, address := f.sh("web-3", identity), f.status().Nodes[3].Address
	traffic := f.startLoad(1)
	f.run("node", "drain", leader)
	f.up()
	if now := strings.TrimSpace(f.run("leader")); now == leader {
		t.Error("a drained node still leads cron")
	}
	for range 20 {
		if strings.HasPrefix(f.visitor().get("/").body, leader) {
			t.Fatal("a drained node got a request")
		}
	}
	f.run("node", "undrain", leader)
	f.run("node", "replace", "web-3")
	equal(t, "a new clone's shared file", f.asApp("web-3", "cat uploads/only-here"), "precious")
	f.run("node", "replace", writer)
	traffic.endWithoutFailure(t)

	equal(t, "the replacement's address", f.status().Nodes[3].Address, address)
	for _, line := range sortedLines(f.openSSH("night-web-3", identity)) {
		if strings.Contains(before, line) {
			t.Errorf("the replacement kept %q", line)
		}
	}
}

// hungNode has one node accept SSH and never answer.
func hungNode(f *fleet, config string) {
	t := f.t
	f.configure(config + "timeouts: {step: 6s}\n")
	f.up()
	f.freeze("night-web-2", true)
	stuck := make(chan result)
	go func() { stuck <- f.try("up") }()
	time.Sleep(time.Second)
	f.expect(3, words("scale 4"), "locked by `primetime up`", "ago by")
	f.run("emergency", "on")
	f.run("emergency", "off")
	equal(t, "health of the hung node", f.status().Nodes[2].Healthy, false)
	r := <-stuck
	equal(t, "exit code", r.code, 1)
	contains(t, r.stderr, "night-web-2: look at it", "no answer within 6s")
	f.freeze("night-web-2", false)
	f.configure(config)
	f.up()
}

// staleDatabaseNode crashes the whole cluster after one node has fallen behind.
func staleDatabaseNode(f *fleet) {
	f.run("node", "kill", "db-1")
	f.visitor().post("/order?id=unknown-to-db-1", nil)
	f.run("node", "kill", "db-2")
	f.run("node", "kill", "db-3")
	f.expect(3, words("down --yes"), "no node of the database is serving")
	f.expect(0, words("node start db-1"), "is not restarted while one of its nodes is missing")
	f.run("node", "start", "db-2")
	f.expect(3, words("db recover --yes"), "not restarted without night-db-3")
	f.run("node", "start", "db-3")
	f.run("db", "recover")
	for _, node := range f.status().role("db") {
		equal(f.t, "the row on "+node, f.sh(node, `mariadb -Ne "SELECT COUNT(*) FROM night.events WHERE detail = 'unknown-to-db-1' AND kind = 'order'"`), "1")
	}
}

// votedOut gives one member a write that it cannot apply, after which Galera leaves it running and disconnected.
func votedOut(f *fleet) {
	_, writer := f.expectShape(1, 3, 3)
	member := map[bool]string{true: "night-db-2", false: "night-db-1"}[writer == "night-db-1"]
	f.sh(member, `mariadb -e "SET wsrep_on = OFF; DELETE FROM night.stock"`)
	f.visitor().post("/buy", nil)
	eventually(f.t, time.Minute, "it to come back with the cluster's data", func() bool {
		return f.try("exec", member, "--", `mariadb -Ne "SELECT remaining FROM night.stock"`).stdout == f.sql("SELECT remaining FROM stock")+"\n" &&
			len(f.status().names(func(n nodeStatus) bool { return !n.Healthy })) == 0
	})
}

func hostRestart(f *fleet) {
	url := f.url
	f.visitor().post("/order?id=last-before-restart", nil)
	f.sh("web-2", "echo kept >/srv/app/current/uploads/restart")
	f.run("emergency", "on")
	f.rebootHost()
	equal(f.t, "healthy nodes", len(f.status().names(func(n nodeStatus) bool { return n.Healthy })), 0)
	f.expect(0, words("plan"), "night-db-1: power on")
	f.up()
	equal(f.t, "url", f.url, url)
	f.visitor().expect(http.StatusServiceUnavailable, http.MethodGet, "/", "")
	f.run("emergency", "off")
	f.visitor().post("/order?id=first-after-restart", nil)
	contains(f.t, strings.Join(f.events("order"), " "), "last-before-restart", "first-after-restart")
	equal(f.t, "file", f.sh("web-2", "cat /srv/app/current/uploads/restart"), "kept")
}
