//go:build drills

package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// TestDrillUnfinishedChanges follows a change that has missed a node, or was killed, with a different command.
func TestDrillUnfinishedChanges(t *testing.T) {
	const settings = "web: {nodes: 2}\ndatabase: {nodes: 1}\nredis: {nodes: 1}\ndeploy: {canary: 1ms}\n"
	f := newProbe(t, "half", settings)
	f.edit("first")
	f.up()
	f.visitor().post("/order?id=kept", nil)

	t.Log("a node that has missed a change of packages takes no traffic until it is replaced")
	f.run("node", "kill", "web-2")
	f.edit("second")
	f.write("primetime.yaml", "name: half\n"+strings.Replace(probeApp, "[python3,", "[jq, python3,", 1)+settings)
	f.run("deploy", "--version", "2")
	start := f.command("node", "start", "web-2")
	check(t, start.Start())
	started := make(chan error, 1)
	go func() { started <- start.Wait() }()
	for v := f.visitor(); len(started) == 0; {
		contains(t, v.expect(http.StatusOK, http.MethodPost, "/", "").body, " second")
	}
	check(t, <-started)
	f.expectShape(1, 2, 1)
	equal(t, "the new package", f.sh("web-2", "jq -n 1+1"), "2")

	t.Log("a site that is closed halfway through a change of packages opens again")
	f.edit("third")
	f.configure(settings)
	f.killAfter("and its settings as live", "deploy", "--version", "3")
	dump := t.TempDir() + "/final.sql"
	f.run("db", "export", "--final", "--yes", dump)
	f.run("reopen")
	f.expectShape(1, 2, 1)
	f.serves("third", "3")

	t.Log("a rollback migrates nothing, even on data that its release has never met")
	f.run("db", "import", "--yes", dump)
	const migrations = "SELECT COUNT(*) FROM events WHERE kind = 'migrated'"
	before := f.sql(migrations)
	f.run("rollback")
	f.run("scale", "3")
	f.serves("second", "2")
	equal(t, "migrations", f.sql(migrations), before)

	t.Log("a teardown does not leave out the data of a Redis that is being replaced")
	contains(t, f.ask("REDIS_URL", "RPUSH jobs first"), ":1")
	f.killAfter("delete half-redis-1", "node", "replace", "redis-1")
	f.expect(3, words("down --yes"), "replacement of half-redis-1 is not finished")
	f.up()
	contains(t, f.ask("REDIS_URL", "LRANGE jobs 0 -1"), "first")
	same(t, "orders", f.events("order"), []string{"kept"})

	t.Log("a node that a failed up has left can be removed")
	f.run("deploy", "--version", "4") // which ends the rollback
	f.edit("bad-migration")
	f.configure(settings + "memcached: {nodes: 1}\n")
	f.expect(1, words("up"), "the migration is broken")
	equal(t, "caches", len(f.status().role("memcached")), 1)
	f.run("node", "replace", "memcached-1")
	equal(t, "caches afterwards", len(f.status().role("memcached")), 0)

	t.Log("a restore that has begun takes no other backup")
	last := f.down()
	f.edit("restored")
	f.configure(settings)
	f.killAfter("boot and configure", "up", "--restore", last)
	f.rememberID()
	f.expect(3, []string{"up", "--restore", must(filepath.Glob(f.path("backups/*-replaced-*.zip")))[0]}, "would be mixed")
	f.up()
	same(t, "restored orders", f.events("order"), []string{"kept"})
}

// TestDrillDeploysInTrouble has something else go wrong during a deploy or a rollback.
func TestDrillDeploysInTrouble(t *testing.T) {
	const settings = "web: {nodes: 2}\ndatabase: {nodes: 1}\ntimeouts: {boot: 4s, step: 6s}\n"
	f := newProbe(t, "ill", settings)
	f.edit("one")
	f.up()
	f.edit("two")
	f.run("deploy", "--version", "2", "--all-at-once")

	t.Log("a deploy that is killed before any node has switched is undone, and no more")
	f.edit("three")
	f.configure(settings + "deploy: {before: sleep 3}\n")
	f.killAfter("receive release", "deploy")
	f.expect(0, words("rollback"), "did not finish")
	f.serves("two", "2")

	t.Log("a canary that loses power stays out of rotation")
	f.configure(settings + "deploy: {canary: 20s}\n")
	deploy, v := f.command("deploy"), f.visitor()
	check(t, deploy.Start())
	eventually(t, 30*time.Second, "the canary", func() bool {
		return strings.HasSuffix(v.expect(http.StatusOK, http.MethodPost, "/", "").body, " three")
	})
	f.freeze("ill-web-1", true)
	equal(t, "the deploy failed", deploy.Wait() != nil, true)
	f.freeze("ill-web-1", false)
	time.Sleep(3 * time.Second) // long enough for health checks to pass
	for range 20 {
		equal(t, "who serves", v.expect(http.StatusOK, http.MethodPost, "/", "").body, "ill-web-2 two")
	}
	f.run("node", "start", "web-1")

	t.Log("one sick node does not undo a rollback")
	f.sh("web-2", "mount --bind -o ro /srv/app/slots /srv/app/slots")
	f.expect(1, words("rollback"), "stay on 0.0.0.1")
	equal(t, "the node that is well", f.sh("web-1", "cat /srv/app/current/edition"), "one")
	f.run("node", "kill", "web-2")
	f.run("rollback")
	f.run("node", "start", "web-2")
	f.serves("one", "0.0.0.1")

	t.Log("a fix ships while the database is down, and is migrated once that is back")
	const migrations = "SELECT COUNT(*) FROM events WHERE kind = 'migrated' AND edition = 'four'"
	f.run("node", "kill", "db-1")
	f.edit("four")
	f.expect(1, words("deploy --version 4 --all-at-once"), "run app.migrate")
	f.run("deploy", "--version", "4", "--all-at-once", "--migrate-later")
	f.run("node", "start", "db-1")
	equal(t, "migrations", f.sql(migrations), "1")

	t.Log("other settings are migrated too, and a folder that moves is named")
	f.sh("web-1", "echo kept >/srv/app/current/incoming/photo")
	f.write("primetime.yaml", "name: ill\n"+strings.Replace(probeApp, "[uploads]\n  scratch: [incoming]", "[uploads, incoming]\n  env: {MODULE: on}", 1)+settings)
	advice := find(t, "`primetime exec web -- (.*)`", f.expect(0, words("deploy --all-at-once")).stderr)
	equal(t, "migrations after a change of app.env", f.sql(migrations), "2")
	f.run("exec", "web", "--", advice)
	f.awaitEverywhere("cat incoming/photo", "kept")
}

// TestDrillPackagesUnderLoad has old and new nodes side by side for long enough that a missing asset is asked for.
func TestDrillPackagesUnderLoad(t *testing.T) {
	const settings = "web: {nodes: 3}\ndatabase: {nodes: 1}\n"
	f := newProbe(t, "mixed", settings)
	f.up()
	f.edit("second")
	f.write("primetime.yaml", "name: mixed\n"+strings.Replace(probeApp, "[python3,", "[jq, python3,", 1)+settings)
	traffic := f.startLoad(1)
	f.run("deploy", "--version", "2")
	f.serves("second", "2")
	f.run("rollback")
	traffic.endWithoutFailure(t)
	f.serves("first", "0.0.0.1")

	t.Log("a canary, a new service and stale nodes all wait for each other")
	f.edit("third")
	f.configure(settings)
	f.killAfter("ok   mixed-web-1: drain it", "deploy", "--version", "3")
	f.edit("fourth")
	f.configure(settings + "deploy: {canary: 1ms}\nservices: [{name: chat, nodes: 1, run: python3 probe.py serve, health: /up, paths: [/chat]}]\n")
	f.run("deploy", "--version", "4")
	f.serves("fourth", "4")
}
