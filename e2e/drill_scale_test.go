//go:build drills

package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// TestDrillScaleUnderLoad grows to 20 nodes and shrinks to 2 under mixed load, with cron ticking every minute across a
// move of the leader and the leader's own removal.
func TestDrillScaleUnderLoad(t *testing.T) {
	f := newProbe(t, "grow", `cache: {pages: [/page], ttl: 1s}
mail: {reports_to: ops@example.com}
cron:
  - {name: tick, schedule: "* * * * *", run: python3 probe.py tick 12}
  - {name: chatty, schedule: "* * * * *", run: 'echo "in $PWD as $USER"'}
  - {name: broken, schedule: "* * * * *", run: "echo oops >&2; exit 7"}
`)
	f.up()
	traffic, v := f.startLoad(2), f.visitor()

	f.run("scale", "20")
	f.expectShape(1, 20, 3)
	identities := sortedLines(f.run("exec", "all", "--", "hostname; cat /etc/machine-id; ssh-keygen -yf /etc/ssh/ssh_host_ed25519_key"))
	for i, line := range identities {
		_, identities[i], _ = strings.Cut(line, ": ")
	}
	equal(t, "distinct hostnames, machine ids and host keys", len(slices.Compact(slices.Sorted(slices.Values(identities)))), 3*24)
	f.expect(0, words("up"), "Nothing to do", "20 web")

	f.awaitTick(0)
	doomed := f.node("web-20")
	f.run("leader", doomed)
	leader, _ := f.expectShape(1, 20, 3)
	equal(t, "leader", leader, doomed)

	// What the leaving nodes hold: a minute-long job with 50 behind it, a later job with its file, and a name clash.
	v.postTo(f.node("web-19"), "/job?kind=sleep&subject=60", "")
	f.sql("INSERT INTO jobs (queue, kind, subject, due) SELECT 'grow-web-19', 'nothing', seq, NOW() FROM seq_1_to_50")
	v.postTo(f.node("web-17"), "/upload?id=later&delay=3600", "later")
	f.sh("web-1", "echo stays >/srv/app/current/incoming/clash.txt")
	f.sh("web-3", "echo moves >/srv/app/current/incoming/clash.txt")

	// As a killed removal leaves it: a copy of the shared files that stands still while one of them is deleted.
	f.asApp("web-1", "echo doomed >uploads/deleted.txt")
	f.awaitEverywhere("cat uploads/deleted.txt", "doomed")
	f.sh("web-3", "systemctl stop primetime-shared")
	f.asApp("web-1", "rm uploads/deleted.txt")
	f.asApp("web-3", "echo unsent >uploads/unsent.txt")

	// Counted afresh, since a minute may have begun during the move. The leader is then in the middle of a job when it is removed.
	ticks := f.awaitTick(len(f.events("tick")))
	equal(t, "the latest tick's node", f.sql("SELECT node FROM events WHERE kind = 'tick' ORDER BY id DESC LIMIT 1"), doomed)
	f.expect(0, words("scale 2"), "clash.from-grow-web-3.txt")
	f.expectShape(1, 2, 3)
	equal(t, "the long job", len(f.events("did-sleep")), 1)
	equal(t, "the jobs behind it", len(f.events("did-nothing")), 50)
	equal(t, "cron jobs cut short on the old leader", f.sql("SELECT SUM(kind = 'tick') - SUM(kind = 'tick-ended') FROM events WHERE node = '"+doomed+"'"), "0")
	equal(t, "the clash", f.sh("web-1", "cd /srv/app/current/incoming; cat clash.txt clash.from-grow-web-3.txt"), "stays\nmoves")
	equal(t, "the shared files", f.asApp("web-1", "cat uploads/*.txt"), "unsent")
	f.awaitTick(ticks)

	traffic.endWithoutFailure(t)
	equal(t, "nodes that served", len(traffic.servedBy), 20)
	f.sql("UPDATE jobs SET due = NOW()")
	traffic.uploads = append(traffic.uploads, "later")
	f.expectNothingLost(&traffic.ledger)

	minutes := f.events("tick")
	first, _ := strconv.Atoi(minutes[0])
	for i, minute := range minutes {
		equal(t, "ticks, each once and none missed", minute, fmt.Sprint(first+i))
	}
	t.Logf("%d ticks: %s", len(minutes), strings.Fields(f.sql("SELECT node FROM events WHERE kind = 'tick'")))
	report := f.awaitMail(time.Second, "Cron job chatty")
	contains(t, report.Body, "in /srv/app/releases/", "as app")
	equal(t, "recipient", report.To[0], "ops@example.com")
	failure := f.awaitMail(time.Second, "Cron job broken")
	contains(t, failure.Subject+failure.Body, "failed", "exit status 7", "oops")

	// As if the fleet had been up for an hour with nobody running cron.
	if slices.ContainsFunc(f.inbox(), func(m mail) bool { return strings.Contains(m.Subject, "missed") }) {
		t.Error("a tick was reported missed")
	}
	f.sh("db-1", "mariadb -e 'UPDATE primetime.cron_leader SET audited = audited - 3600'")
	f.sh("web-1", "touch -d '1 hour ago' /etc/primetime/cron.json; systemctl restart primetime-cron")
	contains(t, f.awaitMail(30*time.Second, "Cron missed").Body, "UTC  chatty", "will not be run late")
}

// TestDrillReshaping has a balancer leave, and the cluster grow and shrink, without a failed request.
func TestDrillReshaping(t *testing.T) {
	f := newProbe(t, "shape", "web: {nodes: 2}\ndatabase: {nodes: 1}\nbalancer: {nodes: 2}\n")
	f.up()
	traffic := f.startLoad(1)
	f.configure("web: {nodes: 2}\n")
	f.up()
	f.expectShape(1, 2, 3)
	f.run("exec", "db-1", "--", "touch", "/run/primetime-resigned") // so that the writer is one of those that leave
	f.configure("web: {nodes: 2}\ndatabase: {nodes: 1}\n")
	f.up()
	traffic.endWithoutFailure(t)
	f.expectShape(1, 2, 1)
	f.expect(0, words("up"), "Nothing to do")
}
