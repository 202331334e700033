//go:build drills

package e2e

import (
	"bufio"
	"net/http"
	"strings"
	"testing"
)

// killAfter kills a command once it has reported a step.
func (f *fleet) killAfter(step string, args ...string) {
	f.t.Helper()
	cmd := f.command(args...)
	progress := bufio.NewScanner(must(cmd.StderrPipe()))
	check(f.t, cmd.Start())
	for progress.Scan() && !strings.Contains(progress.Text(), step) {
	}
	check(f.t, cmd.Process.Kill())
	if _ = cmd.Wait(); cmd.ProcessState.Exited() {
		f.t.Fatalf("%v ended before it was killed after %q", args, step)
	}
}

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
	f.down()
}
