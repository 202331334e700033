//go:build drills

package e2e

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestDrillFailover(t *testing.T) {
	f := newProbe(t, "fail", "web: {nodes: 4}\n")
	f.up()
	longest := failovers(f, 50, 5)
	if t.Logf("the longest wait was %.1fs", longest.Seconds()); longest > 8*time.Second {
		t.Error("that is over 8s")
	}
}

// TestDrillFullCPU also breaks the cron leader twice, since the ten minutes must pass anyway.
func TestDrillFullCPU(t *testing.T) {
	const span = 10 * time.Minute
	f := newProbe(t, "burn", "web: {nodes: 4}\ncron: [{name: tick, schedule: '* * * * *', run: python3 probe.py tick}]\n")
	f.up()
	began, tl := time.Now(), f.openTill(50)
	for _, role := range []string{"db", "web"} {
		f.run("exec", role, "--", fmt.Sprintf("for i in $(seq $(nproc)); do systemd-run --quiet timeout %.0f sha1sum /dev/zero; done", span.Seconds()+15))
	}
	for name, fault := range map[string]func(string) func(){
		"killed": func(leader string) func() {
			f.run("node", "kill", leader)
			return func() { f.run("node", "start", leader) }
		},
		"cut off": func(leader string) func() { return f.cutOff(f.status().Nodes, leader, "db") },
	} {
		time.Sleep(time.Until(time.Now().Add(15 * time.Second).Truncate(time.Minute).Add(45 * time.Second))) // so that a tick falls in the gap
		took := cronFailover(f, fault)
		if t.Logf("cron leader %s: another leads after %.0fs", name, took.Seconds()); took > time.Minute {
			t.Error("that is over a minute")
		}
	}
	leader := f.run("leader")
	time.Sleep(time.Until(began.Add(span + 5*time.Second)))
	t.Log("load:", f.sh("db-1", "cat /proc/loadavg"))
	tl.balance(f, 0)
	equal(t, "the cron leader", f.run("leader"), leader)
	equal(t, "members given up", strings.Count(f.run("logs", "db", "--service", "mariadb", "--lines", "100000"), "suspected node without join message"), 0)
	ticks := f.events("tick")
	t.Logf("%d ticks ran", len(ticks))
	equal(t, "distinct ticks", len(slices.Compact(slices.Clone(ticks))), len(ticks))
	equal(t, "minutes from the first tick to the last", must(strconv.Atoi(ticks[len(ticks)-1]))-must(strconv.Atoi(ticks[0]))+1, len(ticks))
}

func TestDrillRecovery(t *testing.T) {
	f := newProbe(t, "mend", "web: {nodes: 1}\n")
	f.up()
	tl := f.openTill(10)
	_, writer := f.expectShape(1, 1, 3)
	others := f.status().names(func(n nodeStatus) bool { return n.Role == "db" && !n.Writer })
	f.run("node", "kill", others[0])
	time.Sleep(8 * time.Second)
	f.run("node", "kill", writer)
	f.run("node", "kill", others[1])
	f.run("exec", "web", "--", "systemctl restart primetime-database-proxy") // so that no client waits
	tl.stop()
	for _, node := range append(others, writer) {
		f.expect(3, words("db recover --yes"), "is not restarted without")
		f.run("node", "start", node)
	}
	f.run("db", "recover")
	tl.balance(f, 0)

	t.Log("a minority takes no writes, and a node that is gone for good can be given up")
	f.run("node", "kill", "db-2")
	f.run("node", "kill", "db-3")
	eventually(t, 30*time.Second, "the writer to step down", func() bool { return len(f.status().names(func(n nodeStatus) bool { return n.Writer })) == 0 })
	if f.try("exec", "db-1", "--", "mariadb", "mend", "-e", "DELETE FROM sales").code == 0 {
		t.Error("one node of three took a write")
	}
	f.run("node", "start", "db-2")
	f.run("node", "kill", "db-1")
	f.run("node", "start", "db-1")
	f.expect(3, words("db recover --discard-data"), "Delete mend-db-3")
	f.run("db", "recover", "--discard-data", "--yes")
	f.expectShape(1, 1, 3)
	tl.balance(f, 0)

	t.Log("a cluster of one is replaced, and gets its first replica, under load")
	f.configure("web: {nodes: 1}\ndatabase: {nodes: 1}\n")
	f.up()
	traffic := f.startLoad(0.1)
	f.run("node", "replace", "db-1")
	f.configure("web: {nodes: 1}\ndatabase: {nodes: 1, replicas: [{name: copy}]}\n")
	f.up()
	traffic.endWithoutFailure(t)
	f.expectShape(1, 1, 1)
	f.expectNothingLost(&traffic.ledger)
	f.awaitAnswer("DATABASE_REPLICA_URL", "SELECT @@hostname, COUNT(*) FROM events WHERE kind = 'order'", fmt.Sprint("mend-copy-1 ", len(traffic.orders)))

	t.Log("a replica follows an import, and bad SQL of its own is named")
	f.write("old.sql", dumpFixture("mysql8"))
	f.run("db", "import", "old.sql", "--yes")
	f.awaitAnswer("DATABASE_REPLICA_URL", "SELECT @@hostname, COUNT(*) FROM notes", "mend-copy-1 2")
	f.configure("web: {nodes: 1}\ndatabase: {nodes: 1, replicas: [{name: copy, sql: ['CREATE INDEX x ON nothing (a)']}]}\n")
	f.expect(1, words("up"), "statement 1 of its pool's sql fails", "nothing")
	f.visitor().post("/buy", nil)
}

func TestDrillReplicasAndShards(t *testing.T) {
	s := spread{members: 3, search: 3, reports: 2, shardMembers: 3, shards: []string{"east", "west"}}
	f := newProbe(t, "wide", s.config())
	f.up()
	s.fill(f)
	for _, cluster := range []string{"db", "east", "west"} {
		f.killWriter(cluster)
		s.expect(f)
	}
	equal(t, "copies that the replicas have made", strings.Count(f.run("logs", "--service", "replica"), "copying the database"), 5)
	orders := f.events("order")
	f.up("--restore", f.down())
	same(t, "orders", f.events("order"), orders)
	s.expect(f)
}

func TestDrillAttachments(t *testing.T) {
	f, admin := openRedmine(t)
	f.run("scale", "5")
	nodes, cookie := f.status().Nodes, admin.client.Jar.Cookies(must(url.Parse(f.url)))[0].String()
	nodes = slices.DeleteFunc(nodes, func(n nodeStatus) bool { return n.Role != "web" })
	// fetchAll asks each node's own Varnish, from inside the fleet, until it serves the content.
	fetchAll := func(nodes []nodeStatus, path, content string) {
		script := ""
		for _, node := range nodes {
			script += fmt.Sprintf("until [ \"$(curl -s -b '%s' http://%s:6081%s)\" = '%s' ]; do sleep 0.1; done; ", cookie, node.Address, path, content)
		}
		f.run("exec", "balancer-1", "--", "timeout", "30", "sh", "-c", script)
	}
	for _, node := range nodes[:4] {
		f.run("node", "drain", node.Name) // so that uploads go through web-5, which is no hub
	}
	fetchAll(nodes, admin.attach("warm-up"), "warm-up") // Rails is slow at a page's first request
	var path string
	for i := range 5 {
		content := fmt.Sprint("score ", i)
		path = admin.attach(content)
		began := time.Now()
		fetchAll(nodes, path, content)
		took := time.Since(began)
		if t.Logf("every node serves it after %.2fs", took.Seconds()); took > 2*time.Second {
			t.Error("that is over 2s")
		}
	}
	f.run("node", "kill", "web-5")
	fetchAll(nodes[:4], path, "score 4")
}
