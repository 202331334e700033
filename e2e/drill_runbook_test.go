//go:build drills

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/primetime-cli/primetime/internal/cloudflare/cloudflaretest"
)

// cure waits for a runbook to be the first suggestion, and runs it.
func (f *fleet) cure(name string, args ...string) result {
	f.t.Helper()
	f.awaitSuggestion(name)
	began := time.Now()
	r := f.expect(0, append([]string{"runbook", "run", name, "--yes"}, args...), name+" is done")
	f.t.Logf("RESULT %s took %.0f s", name, time.Since(began).Seconds())
	return r
}

func (f *fleet) awaitSuggestion(name string) {
	f.t.Helper()
	var names []string
	defer func() { f.t.Logf("suggested: %v", names) }()
	eventually(f.t, time.Minute, name+" to be suggested", func() bool {
		names = f.suggested()
		return len(names) > 0 && names[0] == name
	})
}

// loseDisk leaves a node that can never start again.
func (f *fleet) loseDisk(node string) {
	f.run("node", "kill", node)
	check(f.t, os.RemoveAll(filepath.Join(localRoot(), "fleets", f.rememberID(), "machines", f.node(node))))
}

// buyer places orders one after another until it is stopped, and remembers those that were acknowledged.
func (f *fleet) buyer() (stop func() []string) {
	ctx, cancel := context.WithTimeout(context.Background(), loadDuration)
	l := &load{servedBy: map[string]bool{}, running: ctx, stop: cancel}
	f.t.Cleanup(l.end)
	l.client(f, 300*time.Millisecond, func(v *visitor, id string) {
		if _, ok := l.request(v, http.MethodPost, "/order?id="+id, ""); ok {
			l.orders = append(l.orders, id)
		}
	})
	return func() []string {
		l.end()
		return l.orders
	}
}

// expectAmong allows for more, since an order can be committed just as its answer is lost.
func expectAmong(t *testing.T, what string, wanted, found []string) {
	t.Helper()
	if lost := slices.DeleteFunc(slices.Clone(wanted), func(id string) bool { return slices.Contains(found, id) }); len(lost) > 0 || len(wanted) == 0 {
		t.Errorf("%d of %d %s are lost: %.300s", len(lost), len(wanted), what, fmt.Sprint(lost))
	}
}

// crowd sends a steady rate of slow requests, however they are answered.
func (f *fleet) crowd(perSecond int) (stop func()) {
	ctx, stop := context.WithTimeout(context.Background(), 5*time.Minute)
	f.t.Cleanup(stop)
	v := f.visitor()
	go func() {
		for tick := time.Tick(time.Second / time.Duration(perSecond)); ctx.Err() == nil; <-tick {
			go func() { _, _ = v.try(http.MethodGet, "/slow?seconds=0.1", "") }()
		}
	}()
	return stop
}

func TestDrillRunbooks(t *testing.T) {
	hook := newWebhook(t)
	f := newProbe(t, "cure", "  processes: 1\n  concurrency: 1\n  secrets: .env\nweb: {nodes: 2}\ncron: [{name: tick, schedule: '* * * * *', run: python3 probe.py tick}]\n"+
		"alerts: {webhook_secret: HOOK, mail: oncall@example.com}\nprovider: {forward: ["+hook.forward+"]}\n")
	f.write(".env", "HOOK=http://hooks.test/secret-path\n")
	f.up()
	stopBuying := f.buyer()
	var orders []string
	f.play(func(f *fleet) {
		eventually(f.t, time.Minute, "nothing to be suggested", func() bool { return len(f.suggested()) == 0 })
		f.expectShape(1, 2, 3)
		f.visitor().expect(http.StatusOK, http.MethodPost, "/order?id=after", "")
	}, scene{"site overloaded", func(f *fleet) {
		stop := f.crowd(24)
		f.awaitSuggestion("site-overloaded")
		hook.await(f.t, "queueing for the app")
		equal(f.t, "the mail's recipient", f.awaitMail(5*time.Second, "queueing").To[0], "oncall@example.com")
		f.expect(0, words("runbook run site-overloaded --dry-run"), "from 2 web nodes")
		f.expect(3, words("runbook run site-overloaded"), "pass --yes")
		f.run("scale", "1")
		f.expect(3, words("runbook run site-overloaded"), "from 1 web nodes") // the run that stopped has an old count
		f.run("scale", "2")
		f.cure("site-overloaded")
		f.expectShape(1, 4, 3)
		hook.await(f.t, "Resolved: ")
		stop()
		f.run("runbook", "undo", "site-overloaded", "--yes")
	}}, scene{"bad release", func(f *fleet) {
		f.edit("errors-on-cure-web-2")
		f.write("primetime.yaml", string(must(os.ReadFile(f.path("primetime.yaml"))))+"deploy: {smoke: [/up]}\n")
		f.run("deploy", "--all-at-once")
		f.awaitSuggestion("odd-node")
		contains(f.t, f.run("status"), "FLAGGED", "serves errors")
		f.run("rollback")
		f.edit("errors")
		f.run("deploy", "--all-at-once")
		f.cure("bad-release")
		contains(f.t, f.visitor().get("/").body, "first")
	}}, scene{"web node lost, and it comes back", func(f *fleet) {
		f.run("leader", "web-1")
		f.freeze(f.node("web-2"), true)
		f.sql("INSERT INTO jobs (queue, kind, subject, due) SELECT 'cure-web-2', 'stranded', seq, NOW() FROM seq_1_to_20")
		f.cure("web-node-lost")
		f.awaitJobs()
		equal(f.t, "its jobs", len(f.events("did-stranded")), 20)
	}}, scene{"web node lost for good", func(f *fleet) {
		orders = append(orders, stopBuying()...) // the mail on a disk that is destroyed cannot be saved
		f.awaitJobs()
		f.run("expect", "mail")
		time.Sleep(2 * time.Second)
		f.loseDisk("web-2")
		f.sql("INSERT INTO jobs (queue, kind, subject, due) SELECT 'cure-web-2', 'orphan', seq, NOW() FROM seq_1_to_20")
		f.awaitSuggestion("web-node-lost")
		f.expect(3, words("runbook run web-node-lost --yes"), "--discard-data", "stopped at step 3")
		f.awaitJobs()
		equal(f.t, "its jobs, run by the other", f.sql("SELECT COUNT(*), MIN(node), MAX(node) FROM events WHERE kind = 'did-orphan'"), "20\tcure-web-1\tcure-web-1")
		contains(f.t, f.cure("web-node-lost", "--discard-data").stderr, "Going on with")
	}}, scene{"cron leader lost", func(f *fleet) {
		f.run("node", "kill", "web-1")
		f.cure("cron-leader-lost")
		equal(f.t, "the leader", f.run("leader"), "cure-web-2\n")
	}})
	stopBuying = f.buyer()
	f.play(func(f *fleet) {
		eventually(f.t, time.Minute, "nothing to be suggested", func() bool { return len(f.suggested()) == 0 })
		f.expectShape(1, 2, 3)
		f.visitor().expect(http.StatusOK, http.MethodPost, "/order?id=after", "")
	}, scene{"database node lost", func(f *fleet) {
		_, writer := f.expectShape(1, 2, 3)
		f.loseDisk(strings.TrimPrefix(writer, "cure-"))
		hook.await(f.t, writer+": it does not answer")
		f.cure("database-node-lost")
	}}, scene{"database cluster down", func(f *fleet) {
		for _, node := range words("db-1 db-2 db-3") {
			f.run("node", "kill", node)
		}
		f.cure("database-cluster-down")
	}}, scene{"mail stuck", func(f *fleet) {
		f.sh("balancer-1", "systemctl kill --signal=STOP primetime-watch; mv /var/lib/primetime/inbox /var/lib/primetime/aside; touch /var/lib/primetime/inbox; systemctl kill --signal=CONT primetime-watch")
		f.awaitSuggestion("mail-stuck")
		f.expect(3, words("runbook run mail-stuck"), "451", "stopped at step 2")
		f.sh("balancer-1", "cd /var/lib/primetime; rm inbox; mv -T aside inbox")
		f.cure("mail-stuck")
	}}, scene{"disk full", func(f *fleet) {
		// One small disk holds both the logs and the uploads.
		f.sh("web-1", "mount -t tmpfs -o size=40M small /mnt; mkdir /mnt/log /mnt/up; chown app /mnt/up; mount --bind /mnt/log /var/log; mount --bind /mnt/up /srv/app/kept/scratch/incoming;"+
			"echo keep >/mnt/up/precious; cat /dev/zero >/var/log/runaway.log || true")
		upload := func() int {
			f.run("node", "drain", "web-2")
			defer f.run("node", "undrain", "web-2")
			r, _ := f.visitor().try(http.MethodPost, "/upload?id=photo&delay=3600", strings.Repeat("x", 50_000))
			return r.status
		}
		equal(f.t, "an upload fails", upload() >= 500, true)
		f.cure("disk-full")
		equal(f.t, "an upload afterwards", upload(), http.StatusOK)
		equal(f.t, "a file that was there", f.sh("web-1", "cat /mnt/up/precious"), "keep")
	}}, scene{"the alerts outlive the first lookout", func(f *fleet) {
		f.run("node", "kill", "balancer-1")
		hook.await(f.t, "cure-balancer-1: it does not answer")
		f.expect(0, words("runbook suggest"), "node start cure-balancer-1")
		f.run("node", "start", "balancer-1")
		f.run("exec", "web", "--", "postqueue -f")
	}})
	orders = append(orders, stopBuying()...)
	f.awaitJobs()
	f.run("expect", "mail", "--within", "20s")
	expectAmong(t, "orders", orders, f.events("order"))
	var mailed []string
	for _, m := range f.inbox() {
		mailed = append(mailed, strings.TrimPrefix(m.Subject, "order "))
	}
	expectAmong(t, "order mails", orders, mailed)
	ticks := f.events("tick")
	equal(t, "a cron tick ran twice", len(slices.Compact(slices.Clone(ticks))), len(ticks))
	contains(t, f.run("runbook", "timeline"), "primetime rollback", "undone", "stopped")
	t.Logf("RESULT %d acknowledged orders, each with its row and its mail; %d ticks", len(orders), len(ticks))

	page := strings.TrimSpace(f.run("report"))
	b := newBrowser(t)
	b.open("file://"+page, 1200, 900)
	contains(t, b.text("#incidents"), "queueing for the app", "cure-balancer-1: it does not answer")
	contains(t, b.text("#releases"), "rolled back")
	b.expectDrawn("report")
	equal(t, "the report holds the webhook's address", strings.Contains(string(must(os.ReadFile(page))), "secret-path"), false)
}

func TestDrillRunbooksMoving(t *testing.T) {
	old := startMariaDB(t)
	old.sql("mysql", "CREATE DATABASE shop; CREATE TABLE shop.events (id SERIAL PRIMARY KEY, kind VARCHAR(20), detail TEXT, node VARCHAR(64), edition VARCHAR(64));"+
		"USE shop; INSERT INTO events (kind, detail) SELECT 'order', CONCAT('old-', seq) FROM seq_1_to_500; CREATE USER mover IDENTIFIED BY 'old-password'; GRANT ALL ON shop.* TO mover")
	f := newProbe(t, "mover", "")
	f.write(".primetimeignore", "*.pem\n")
	o := f.surround(90 * 24 * time.Hour)
	untouched := o.Snapshot()
	f.env = []string{"CLOUDFLARE_API_TOKEN=" + cloudflaretest.Token}
	f.configure(o.config + acmeConfig + fmt.Sprintf(cdnConfig, "") + fmt.Sprintf("event: {timezone: UTC, schedule: [{at: %q, scale: 2}, {at: %q, scale: 1}]}\n", inSeconds(-60), inSeconds(45)))
	f.up()
	f.expect(2, words("runbook run moving-in"), "needs SOURCE")
	r := f.cure("moving-in", "SOURCE=mysql://mover:old-password@127.0.0.1:"+old.port+"/shop")
	equal(t, "the password was shown", strings.Contains(r.stderr+f.run("runbook", "timeline")+f.run("audit"), "old-password"), false)
	o.leadsTo(t, "[10.77.1.1]")
	equal(t, "the old host's orders", len(f.events("order")), 500)

	stopBuying := f.buyer()
	time.Sleep(3 * time.Second)
	f.awaitSuggestion("moving-back")
	f.expect(1, words("runbook run moving-back --yes LOAD=false"), "stopped at step 1")
	f.run("runbook", "undo", "moving-back", "--yes")
	f.visitor().expect(http.StatusOK, http.MethodPost, "/order?id=undone", "")
	f.expect(1, words("runbook run moving-back --yes LOAD=false"), "stopped at step 1")
	f.run("reopen") // so the run that is resumed has a dump that is out of date
	f.expect(3, words("dns restore"), "has been open since the final export")
	f.visitor().expect(http.StatusOK, http.MethodPost, "/order?id=reopened", "")
	load := "LOAD=mariadb --no-defaults --host=127.0.0.1 --port=" + old.port + " --user=root shop"
	f.expect(3, append(words("runbook run moving-back --yes"), load+" && '"+binary+"' reopen"), "stopped at step 3")
	equal(t, "orders from between two tries", old.sql("shop", "SELECT COUNT(*) FROM events WHERE kind = 'order' AND detail = 'reopened'"), "1")
	o.leadsTo(t, "[10.77.1.1]")
	f.visitor().expect(http.StatusOK, http.MethodPost, "/order?id=after-the-load", "")
	f.cure("moving-back", "--restart", load)
	orders := append(stopBuying(), "old-1", "old-500", "undone", "reopened", "after-the-load")
	expectAmong(t, "orders on the old host", orders, sortedLines(old.sql("shop", "SELECT detail FROM events WHERE kind = 'order'")))
	equal(t, "jobs left undone", old.sql("shop", "SELECT COUNT(*) FROM jobs"), "0")
	equal(t, "the zone", o.Snapshot(), untouched)
	f.expectNothingLeft()
	t.Logf("RESULT %d orders taken on the fleet are on the old host", len(orders)-2)
}
