package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// awkwardData holds what dumps tend to alter.
const awkwardData = `
SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO';
CREATE TABLE measures (id INT AUTO_INCREMENT PRIMARY KEY, f FLOAT, d DOUBLE, b BLOB, t TEXT, l VARCHAR(9) CHARSET latin1, w VARCHAR(9) CHARSET utf16,
  j JSON, u UUID, bits BIT(9), e ENUM('2', '1'), s SET('a', 'b'), at TIMESTAMP(6) NULL, day DATE, p POINT, ip INET6, n DECIMAL(30, 10), y YEAR,
  twice DOUBLE AS (d * 2) STORED, hidden INT INVISIBLE DEFAULT 7);
INSERT INTO measures (id, f, d, b, t, l, w, j, u, bits, e, s, at, day, p, ip, n, y, hidden) VALUES
  (0, 51.5073509, 0.1e0 + 0.2e0, X'00ff27225c0a0d1a', '🎉 it''s \\ "x"', 'café', 'ü🎉', '{"a": [1]}', UUID(), b'100000001', '1', 'a,b',
   '2027-11-07 01:30:00.123456', '0000-00-00', POINT(1.5, 2), '::1', 12345678901234567890.0123456789, 2027, 9),
  (5, NULL, NULL, '', '', NULL, NULL, NULL, NULL, NULL, NULL, '', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
CREATE TABLE ` + "`odd ``name`" + ` AS SELECT id, d, b, t, l, j, u, bits, e, at, p FROM measures;
CREATE TABLE legacy (word VARCHAR(9)) ENGINE MyISAM;
INSERT INTO legacy VALUES ('same'), ('same');
CREATE TABLE bulk (id INT PRIMARY KEY, f FLOAT, filler TEXT) SELECT seq id, seq / 7 f, REPEAT(MD5(seq), 8) filler FROM seq_1_to_20000;
CREATE SEQUENCE tickets NOCACHE;
CREATE VIEW recent AS SELECT id, t FROM measures;
CREATE TABLE gone (a INT); CREATE VIEW orphan AS SELECT a FROM gone; DROP TABLE gone;
CREATE TABLE past (id INT PRIMARY KEY, v INT) WITH SYSTEM VERSIONING; INSERT INTO past VALUES (1, 1); UPDATE past SET v = 2;
CREATE TRIGGER audit AFTER INSERT ON measures FOR EACH ROW INSERT INTO events (kind) VALUES ('triggered');
CREATE FUNCTION doubled(x INT) RETURNS INT DETERMINISTIC RETURN 2 * x;
CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY DO DELETE FROM jobs WHERE 0;
`

const readAwkwardData = `SELECT id, CAST(f AS DOUBLE), d, HEX(b), t, HEX(l), HEX(w), j, u, bits + 0, e, s, at, day, ST_AsText(p), ip, n, y, twice, hidden FROM measures;
SELECT id, HEX(b), t, HEX(l), u, e FROM ` + "`odd ``name`" + `; SELECT * FROM legacy; SELECT SUM(CAST(f AS DOUBLE) * id), COUNT(*) FROM bulk;
SELECT v, row_start FROM past FOR SYSTEM_TIME ALL ORDER BY v; SELECT * FROM recent; SELECT doubled(4); SELECT COUNT(*) FROM events WHERE kind = 'triggered'`

const oddFiles = `cd /srv/app/current/uploads; find odd -printf '%p %y %m %u %l\n' | sort; find odd -type f -exec cat {} +`

func TestTeardownAndRestore(t *testing.T) {
	f := newProbe(t, "home", "")
	f.up()
	f.sql(awkwardData)
	data := f.sql(readAwkwardData)
	f.sh("web-2", `cd /srv/app/current/uploads && mkdir -p odd/empty && printf x >"odd/$(printf 'a b\n"\377')" && chmod 600 odd/a* && ln -s nowhere odd/link && chown -Rh app: odd`)
	files := f.sh("web-2", oddFiles)
	f.visitor().postTo("home-web-3", "/upload?id=later&delay=3600", "later")

	refused := func(what string, args []string, phrases ...string) {
		t.Helper()
		f.expect(3, append(words("down --yes"), args...), phrases...)
		if backups, _ := filepath.Glob(f.path("backups/*.zip*")); len(backups) > 0 {
			t.Errorf("%s left %v", what, backups)
		}
		f.expectShape(1, 3, 3)
		f.visitor().post("/buy", nil)
	}
	f.write("blocked", "")
	refused("an unwritable folder", words("--backup-dir blocked/backups"), "nothing was changed")

	// The node program is wrapped, so that its dumps pass through a filter and still exit 0.
	const program = "p=$(readlink /usr/local/bin/primetime-node); "
	tamper := func(filter string) {
		wrapper := `#!/bin/sh\nif [ "$2" = dump-database ]; then "$0.real" "$@" | %s; else exec "$0.real" "$@"; fi\n`
		f.run("exec", "db", "--", program+`[ -e $p.real ] || mv $p $p.real; printf '`+wrapper+`' "`+filter+`" >$p; chmod +x $p`)
	}
	tamper("sed '/^DROP TABLE IF EXISTS .stock/,$ d'")
	refused("a truncated dump", nil, "cut short", "the site is open again")
	tamper("sed s/same/tame/")
	refused("an altered dump", nil, "table legacy has 2 rows with checksum")
	f.run("exec", "db", "--", program+"mv $p.real $p")

	// After a final export nothing lets an order in by the way.
	f.run("db", "export", "--final", "--yes", t.TempDir()+"/final.sql")
	advice := f.run("runbook", "suggest")
	contains(t, advice, " reopen")
	equal(t, "lines of advice in "+advice, strings.Count(advice, "\n"), 2)
	equal(t, "web nodes shown as closed", strings.Count(f.run("status"), " closed  "), 3)
	f.expect(3, words("scale 4"), "primetime reopen")
	f.run("node", "kill", "web-2")
	f.run("db", "export", "--final", "--yes", t.TempDir()+"/again.sql")
	contains(t, f.run("status"), "is whole, and the site has been closed since")
	f.run("node", "start", "web-2")
	const startedUnits = `journalctl --boot --quiet --output=cat _PID=1 | grep -oE '^Started primetime-(app|worker|cron|queue)' | cut -d- -f2`
	equal(t, "what a node starts on a closed site", f.sh("web-2", startedUnits), "queue")
	equal(t, "findings", len(decode[struct{ Findings []struct{} }](t, f.try("check", "--json").stdout).Findings), 1)
	f.expect(0, words("run -- true"), "shut out of the database")
	contains(t, f.try("emergency", "off").stderr, "primetime reopen")
	tamper("sed s/same/tame/")
	f.expect(3, words("db shell"), "shut out while the site is closed")
	f.sh("db-1", `mariadb home -e "INSERT INTO jobs (queue, kind, subject, due) VALUES ('home-web-1', 'fallen-due', '', NOW())"`)
	f.expect(3, words("down --yes"), "the site stays closed")
	contains(t, f.sh("db-1", `mariadb home -e "DELETE FROM jobs WHERE kind = 'fallen-due' RETURNING queue"`), "home-web-1") // it is the old host's to run
	f.run("exec", "db", "--", program+"mv $p.real $p")
	f.visitor().expect(http.StatusServiceUnavailable, http.MethodPost, "/buy", "")
	f.expect(0, words("reopen"), "its final export will lack orders")
	f.expect(3, words("down --yes --dns-back"), "has been open since the final export")
	f.run("node", "kill", "web-2")
	f.expect(3, words("db export --final --yes dead.sql"), "--discard-data")
	tamper("false")
	f.expect(1, words("db export --final --yes --discard-data dead.sql"))
	contains(t, f.run("status"), "no final export has been written since")
	f.run("exec", "db", "--", program+"mv $p.real $p")
	f.run("node", "start", "web-2") // it was down at the closing
	equal(t, "the app's units", f.sh("web-2", "systemctl list-units --no-legend 'primetime-app@*' primetime-worker.service primetime-cron.service"), "")
	f.run("reopen")
	f.expectShape(1, 3, 3)

	// Orders keep coming while it closes: each is either refused or saved.
	traffic := f.startLoad(1)
	f.run("node", "drain", "web-1")
	backup := f.down()
	traffic.end()
	for _, failure := range traffic.failures[:1] {
		contains(t, failure, ": 503 ")
	}

	whole, err := os.ReadFile(backup)
	check(t, err)
	f.write("cut.zip", string(whole[:len(whole)/2]))
	whole[len(whole)/3] ^= 1
	f.write("flipped.zip", string(whole))
	f.expect(2, words("up --restore cut.zip"), "not a whole Primetime backup")
	f.expect(2, words("up --restore flipped.zip"), "is damaged")
	f.expect(1, words("status"), "no fleet")

	f.configure("web: {nodes: 2}\ndatabase: {nodes: 1}\nbalancer: {nodes: 2}\n")
	f.up("--restore", backup)
	f.expectShape(2, 2, 1)
	equal(t, "the data", f.sql(readAwkwardData), data)
	for _, node := range []string{"web-1", "web-2"} {
		equal(t, "shared files on "+node, f.sh(node, oddFiles), files)
	}
	f.sql("UPDATE jobs SET due = NOW()")
	f.awaitJobs()
	same(t, "orders", f.events("order"), traffic.orders)
	same(t, "mail jobs", f.events("did-mail"), traffic.orders)
	same(t, "uploads", f.uploaded(), append(traffic.uploads, "later"))
	equal(t, "rows that the trigger adds", f.sql("INSERT INTO measures (f) VALUES (1); SELECT COUNT(*) FROM events WHERE kind = 'triggered'"), "1")

	f.visitor().post("/order?id=newer", nil)
	f.up("--restore", backup)
	contains(t, strings.Join(f.events("order"), " "), "newer")

	f.run("node", "kill", "web-2")
	f.run("scale", "1", "--discard-data")
	f.expectShape(2, 1, 1)
	f.visitor().expect(http.StatusOK, http.MethodGet, "/", "")
}
