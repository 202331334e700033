//go:build drills

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/primetime-cli/primetime/internal/cloudflare/cloudflaretest"
	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/credentials"
	"github.com/primetime-cli/primetime/stacks/cloud/cloudtest"
)

// plant runs a variant of the shop, whose front page first does some Python.
func (f *fleet) plant(python string) {
	f.t.Helper()
	f.write("web.py", strings.NewReplacer(
		"    def home(self):\n", "    def home(self):\n        "+strings.ReplaceAll(python, "\n", "\n        ")+"\n",
		"        self.send_response(status)\n", "        self.send_response(status)\n        headers |= vars(self).get('extra', {})\n",
		"MAX_BODY = ", "KNOWN = set()\nMAX_BODY = ",
	).Replace(string(must(os.ReadFile("../examples/shop/web.py")))))
	f.run("deploy", "--all-at-once")
}

func TestDrillCheckShop(t *testing.T) {
	f := newProject(t, "shop", "../examples/shop")
	base := string(must(os.ReadFile(f.path("primetime.yaml")))) + "backups: {every: 5s}\n"
	configure := func(more string) {
		f.write("primetime.yaml", base+more)
		f.up()
	}
	configure("")
	eventually(t, time.Minute, "a backup", func() bool { return strings.Contains(f.run("db", "backups"), ".zip") })
	contains(t, f.examine("ok")["backup"], "restored aside")
	const newSession = "sid = re.search(r'sid=(\\w+)', self.headers.get('Cookie', ''))\n"
	f.play(func(f *fleet) {
		eventually(f.t, time.Minute, "the clean shop to be a go", func() bool { return len(f.examine("no-go")) == 0 })
	}, scene{"clean", func(f *fleet) { f.expectFaults() }},
		scene{"a session row with a random key for each visitor", func(f *fleet) {
			f.sql("CREATE TABLE sessions (id CHAR(32) PRIMARY KEY, data TEXT)")
			f.plant(newSession + "if not sid:\n    sid = secrets.token_hex(16)\n    self.extra = {'Set_Cookie': 'sid=' + sid}\n    with transaction() as db: db.execute('INSERT INTO sessions VALUES (%s, 1)', (sid,))")
			f.expectFaults("writes", "view of / changes 1.0 rows of table sessions", "keys", "table sessions (written by every view) has the random primary key id",
				"sessions", "the cookie sid", "caching", "it sets a cookie")
			f.plant("pass")
		}},
		scene{"sessions in a process, and in files", func(f *fleet) {
			f.plant(newSession + "if not sid or sid[1] not in KNOWN:\n    KNOWN.add(sid := secrets.token_hex(16))\n    self.extra = {'Set_Cookie': 'sid=' + sid}")
			f.expectFaults("local-state", "shop-web-2 does not know the session (sid)", "sessions", "sid", "caching", "cookie")
			f.plant("open('/tmp/sess_' + secrets.token_hex(8), 'w').close()")
			f.expectFaults("local-state", "leaves a file that only its own node has, such as /tmp/sess_")
			f.plant("pass")
		}},
		scene{"an upload on one node", func(f *fleet) {
			f.asApp("web-2", "mkdir avatars && echo x >avatars/7.png")
			f.expectFaults("local-state", "avatars/7.png on shop-web-2 alone")
			f.asApp("web-2", "rm -r avatars")
		}},
		scene{"pages that cannot be cached", func(f *fleet) {
			contains(f.t, f.examine("warning")["caching"], "/account is not in cache.pages")
			f.plant("self.extra = {'Cache_Control': 'no-store'}")
			f.expectFaults("caching", `Cache-Control ("no-store")`)
			f.plant("self.extra = {'Vary': 'User-Agent'}")
			f.expectFaults("caching", "varies by User-Agent")
			f.plant("pass")
		}},
		scene{"tables", func(f *fleet) {
			f.sql(`CREATE TABLE hits (at DATETIME, path TEXT); INSERT INTO hits SELECT NOW(), seq FROM seq_1_to_5000;
				CREATE TABLE ordered (id CHAR(26) PRIMARY KEY); INSERT INTO ordered SELECT CONCAT('01J', LPAD(seq, 7, 0), LEFT(MD5(seq), 16)) FROM seq_1_to_20000;
				CREATE TABLE tokens (id UUID PRIMARY KEY); INSERT INTO tokens SELECT UUID_v4() FROM seq_1_to_20000; ANALYZE TABLE hits, ordered, tokens;
				CREATE TABLE online (id INT PRIMARY KEY, note CHAR(250)) ENGINE=MEMORY MAX_ROWS=1000; INSERT INTO online SELECT seq, '' FROM seq_1_to_900`)
			f.expectFaults("keys", "table hits (about", "memory-tables", "table online is in memory, and")
			warned := f.examine("warning")["keys"]
			contains(f.t, warned, "table tokens (about", "random primary key")
			equal(f.t, "a time-ordered key is called random", strings.Contains(warned, "ordered"), false)
			f.sql("DROP TABLE ordered, tokens, online; ALTER TABLE hits ADD id SERIAL PRIMARY KEY")
		}},
		scene{"a heavy query", func(f *fleet) {
			f.sql("INSERT INTO hits (at, path) SELECT NOW(), seq FROM seq_1_to_45000")
			f.plant("with transaction() as db: db.execute('SELECT COUNT(*) FROM hits WHERE path = %s', (secrets.token_hex(4),))")
			contains(f.t, f.examine("warning")["queries"], "reads 50000 rows", "SELECT COUNT(*) FROM hits WHERE path = ?")
			contains(f.t, f.examine("warning", "/?page=2")["queries"], "/?page=2")
			equal(f.t, "the query log", f.sh(f.status().names(func(n nodeStatus) bool { return n.Writer })[0], "mariadb -Ne 'SELECT @@general_log, COUNT(*) FROM mysql.general_log'"), "0\t0")
			f.plant("pass")
			f.sql("DROP TABLE hits")
		}},
		scene{"queues that no worker serves", func(f *fleet) {
			f.sql("INSERT INTO jobs (queue, kind, subject) VALUES ('mailers', 'receipt', 1), ('shop-web-9', 'receipt', 1), ('shop-web-9', 'receipt', 2)")
			f.sh("web-3", "systemctl stop primetime-worker")
			f.expectFaults("queues", `queue "mailers", which has 1 due`, "queues", `queue "shop-web-9", which has 2 due`, "queues", "worker of queue shop-web-3", "nodes", "primetime-worker")
			f.sql("DELETE FROM jobs")
			f.sh("web-3", "systemctl start primetime-worker")
		}},
		scene{"mail from one node", func(f *fleet) {
			f.sh("web-2", "postconf -e 'relayhost = [127.0.0.1]:9'; systemctl restart postfix")
			f.expectFaults("mail", "shop-web-2 cannot send")
			f.up()
			f.sh("web-2", "postqueue -f")
		}},
		scene{"no cron leader", func(f *fleet) {
			f.run("exec", "web", "--", "systemctl stop primetime-cron")
			f.expectFaults("cron", "it leads cron, which is not running", "nodes", "primetime-cron")
			f.up()
		}},
		// Containers share the host's clock, so one node's `date` is made to lie.
		scene{"a clock, a disk and the emergency page", func(f *fleet) {
			f.sh("db-2", `printf '#!/bin/sh\nexec /usr/bin/date -d "+90 seconds" "$@"\n' >/usr/local/bin/date; chmod +x /usr/local/bin/date`)
			f.sh("web-1", "mount -t tmpfs -o size=8M small /tmp; head -c 7800000 /dev/zero >/tmp/big")
			f.sh("balancer-1", "rm /etc/primetime/emergency.html")
			time.Sleep(3 * time.Second)
			f.expectFaults("clocks", "shop-db-2 is 1m30s off", "disk", "shop-web-1: /tmp has only", "emergency-page", "shop-balancer-1")
			f.sh("db-2", "rm /usr/local/bin/date")
			f.sh("web-1", "umount -l /tmp")
			f.up()
		}},
		scene{"a backup that cannot be restored", func(f *fleet) {
			f.run("exec", "db", "--", "systemctl kill --signal=STOP primetime-backups; find /var/backups/primetime -name '*.zip' -exec truncate --size=-100 {} + || true")
			f.expectFaults("backup", "cannot be restored")
			f.run("exec", "db", "--", "systemctl kill --signal=CONT primetime-backups")
		}},
		scene{"the connection budget, and a teardown that is not armed", func(f *fleet) {
			configure(fmt.Sprintf("event: {timezone: UTC, schedule: [{at: %q, scale: 400}, {at: %q, down: true}]}\n", inSeconds(3600), inSeconds(7200)))
			f.expectFaults("connections", "at 400 web nodes", "teardown", "no timer has run", "teardown", "outlives both")
			f.expect(3, words("schedule install"), "event.backup_to")
			configure("")
		}})
}

func TestDrillCheckEdge(t *testing.T) {
	f := newProject(t, "shop", "../examples/shop")
	f.write(".primetimeignore", "*.pem\n")
	o := f.surround(time.Hour)
	f.env = []string{"CLOUDFLARE_API_TOKEN=" + cloudflaretest.Token}
	base := string(must(os.ReadFile(f.path("primetime.yaml")))) + strings.Replace(o.config, `cache: {pages: ["/cached/*"]}`, "", 1) + fmt.Sprintf(cdnConfig, "")
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	brief := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{apex, www}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(0, 0, 5)}
	f.write("site.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, brief, brief, key.Public(), key))}))+string(credentials.EncodeKey(key)))
	f.write("primetime.yaml", base+"tls: {certificate: site.pem, key: site.pem}\n")
	f.up()
	o.Lock()
	o.SnippetRules = o.SnippetRules[1:]
	o.Unlock()
	time.Sleep(3 * time.Second)
	f.expectFaults("certificate", "before the event is over", "dns", "203.0.113.7", "emergency-page", "not staged at the CDN")
	f.write("primetime.yaml", strings.Replace(base, "/v4'}", "/v4', only: true}", 1)+acmeConfig)
	f.up()
	f.run("dns", "cutover", "--yes")
	f.expectFaults()
	f.expect(3, words("rehearse"), "real visitors")
	equal(t, "a rehearsal by TLS, past cdn.only", f.rehearse("--yes --rate 20 --ramp 0s --hold 4s").Holds, true)
}

func TestDrillCheckCloud(t *testing.T) {
	l := newLab(t)
	world := cloudtest.Start(t, config.DigitalOcean, l.listen("127.0.0.1:0"), l.machines(), cloudtest.Conditions{Quota: 10})
	f := newProject(t, "shop", "../examples/shop")
	f.lab, f.env = l, world.Env
	f.write("primetime.yaml", string(must(os.ReadFile(f.path("primetime.yaml"))))+smallest+"domain: shop.example\nprovider: {kind: digitalocean}\nevent: {autoscale: {min: 1, max: 20}}\n")
	f.up()
	time.Sleep(3 * time.Second)
	f.expectFaults("balancers", "one balancer", "standby", "STANDBY", "quota", "20 web nodes could not be made", "certificate", "no TLS", "dns", "shop.example does not resolve",
		"mail", "is caught", "teardown", "no timer")
	equal(t, "a rehearsal behind the nodes' firewalls", f.rehearse("--rate 20 --ramp 0s --hold 4s").Holds, true)
}

// changedBy views the front page as new visitors, and returns the tables whose checksums that changes.
func (f *fleet) changedBy(views int) (changed []string) {
	query := "CHECKSUM TABLE " + strings.Join(strings.Fields(f.sql("SHOW TABLES")), ", ")
	before := sortedLines(f.sql(query))
	for range views {
		f.visitor().get("/")
	}
	for _, line := range sortedLines(f.sql(query)) {
		if !slices.Contains(before, line) {
			changed = append(changed, strings.Fields(line)[0])
		}
	}
	return changed
}

// confirmCheck holds what check says of a real app against the test's own queries and requests.
func (f *fleet) confirmCheck() {
	t := f.t
	f.changedBy(5) // an app's first views fill its own caches
	found := f.examine("")
	for _, name := range words("writes sessions local-state caching keys memory-tables queries queues") {
		t.Logf("SAID %s: %s", name, strings.TrimSpace(found[name]))
	}
	equal(t, "no view writes, says check; and the checksums", strings.HasPrefix(found["writes"], "ok"), len(f.changedBy(10)) == 0)
	cookie, _, _ := strings.Cut(f.visitor().get("/").header.Get("Set-Cookie"), "=")
	equal(t, "no cookie, says check; and a visitor", strings.HasPrefix(found["sessions"], "ok"), cookie == "")
	contains(t, found["sessions"], cookie)
	equal(t, "cacheable, says check; and its headers", strings.Contains(found["caching"], "could not be cached"), cookie != "")
	equal(t, "the front page's cache", f.visitor().get("/").header.Get("Primetime-Cache") == "node", false)
	contains(t, found["keys"], "none of the "+f.sql("SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE()")+" tables")
	equal(t, "tables that are large or in memory", f.sql("SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND (engine = 'MEMORY' OR table_rows >= 1000)"), "0")
	contains(t, found["local-state"], "ok: ")
}

func TestDrillCheckRedmine(t *testing.T) {
	f, admin := openRedmine(t)
	admin.submit("/projects/new", "/projects", url.Values{"project[name]": {"Launch"}, "project[identifier]": {"launch"}})
	f.sql("INSERT INTO settings (name, value, updated_on) VALUES ('login_required', '0', NOW())")
	f.confirmCheck()
	contains(t, f.examine("ok")["queries"], " of: SELECT")

	f.write("primetime.yaml", string(must(os.ReadFile(f.path("primetime.yaml"))))+`rehearsal:
  latency: 10s
  journeys:
    - steps:
        - get: /login
        - {submit: /login, fields: {username: admin, password: `+redminePassword+`}}
        - get: /projects/launch/issues/new
        - {submit: /projects/launch/issues, fields: {"issue[subject]": "Ticket {n}"}, expect: "Ticket {n}"}
`)
	v := f.rehearse("--rate 0.5 --ramp 0s --hold 6s")
	equal(t, "a rehearsal through Rails's forms", fmt.Sprint(v.Burst.Failed, v.Burst.Requests > 1), "0 true")
	equal(t, "real tickets", f.sql("SELECT COUNT(*) FROM issues"), "0")
}

func TestDrillCheckWordPress(t *testing.T) {
	f := newExample(t, "wordpress", "blog", "ADMIN_PASSWORD=a-long-password\nSALT="+rand.Text())
	f.run("run", "--", "php public/wp-cron.php") // its first run adds options, and must not come between two counts
	f.confirmCheck()
	rows := find(t, `reads (\d+) rows.*FROM wp_options WHERE autoload`, f.examine("ok")["queries"])
	// The server scans the table or uses the index, as its statistics stand.
	expectAmong(t, "the rows that the heaviest query reads", []string{rows}, strings.Fields(f.sql("SELECT COUNT(*), SUM(autoload IN ('yes', 'on', 'auto-on', 'auto')) FROM wp_options")))

	f.write("public/wp-content/mu-plugins/views.php", `<?php add_action('wp', fn() => update_option('viewed', hrtime(true)));`)
	f.run("deploy", "--all-at-once")
	f.changedBy(5)
	find(t, `changes (0\.[7-9]|1\.[0-3]) rows of table wp_options`, f.examine("no-go")["writes"]) // the health probes write too
	equal(t, "what ten views change", fmt.Sprint(f.changedBy(10)), "[blog.wp_options]")

	f.write("primetime.yaml", string(must(os.ReadFile(f.path("primetime.yaml"))))+`rehearsal:
  journeys:
    - steps:
        - get: /?p=1
        - {submit: /wp-comments-post.php, fields: {author: "Visitor {n}", email: "v{n}@example.com", comment: "Bravo {n}"}, expect: "Bravo {n}"}
`)
	v := f.rehearse("--rate 2 --ramp 0s --hold 5s")
	equal(t, "a rehearsal through WordPress's comments", fmt.Sprint(v.Burst.Failed, v.Burst.Requests > 2), "0 true")
	equal(t, "real comments", f.sql("SELECT COUNT(*) FROM wp_comments WHERE comment_content LIKE 'Bravo%'"), "0")
}
