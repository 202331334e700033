package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
)

func gzipped(text string) string {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	must(packer.Write([]byte(text)))
	must(0, packer.Close())
	return packed.String()
}

func (f *fleet) piped(input string, args ...string) result {
	cmd := f.command(args...)
	cmd.Stdin = strings.NewReader(input)
	return f.finish(cmd)
}

func TestMovingData(t *testing.T) {
	f := newProbe(t, "move", "web: {nodes: 1}\nbackups: {every: 5s, keep: 2}\n")
	f.write(".primetimeignore", "*.sql*\n")
	f.up()
	f.play(func(f *fleet) { f.expectShape(1, 1, 3) },
		scene{"dumps as tools and editors write them", dumpVariants},
		scene{"bad dumps", badDumps},
		scene{"import from MySQL 8", importFromMySQL},
		scene{"export", exportAndReimport},
		scene{"scheduled backups", scheduledBackups})
}

func dumpFixture(name string) string {
	return string(must(os.ReadFile("testdata/dumps/" + name + ".sql")))
}

func dumpVariants(f *fleet) {
	mysql, admin := dumpFixture("mysql8"), dumpFixture("phpmyadmin")
	f.sql("CREATE TABLE tool (id INT PRIMARY KEY, t TEXT, b BLOB, at TIMESTAMP NULL); INSERT INTO tool VALUES (1, 'it''s 🎉', X'005c27ff', NOW())")
	for name, c := range map[string]struct{ dump, want string }{
		"phpMyAdmin":     {admin, "2 tables with 3 rows"},
		"CRLF and a BOM": {"\uFEFF" + strings.ReplaceAll(admin, "\n", "\r\n"), "2 tables with 3 rows"},
		"zstd":           {string(must(zstd.NewWriter(nil)).EncodeAll([]byte(mysql), nil)), "3 tables with 5 rows"},
		"mariadb-dump":   {f.run("exec", "db-1", "--", "mariadb-dump", "--databases", "move"), "5 tables with 3 rows"},
		"latin1":         {"SET NAMES latin1; CREATE TABLE caf\xe9 (t TEXT); INSERT INTO caf\xe9 VALUES ('\xe9');", "1 table with 1 row"},
		"an event":       {"CREATE TABLE t (a INT); CREATE EVENT e ON SCHEDULE EVERY 1 DAY DO DO 1;", "event e is kept but will not run"},
		"a script":       {"create table t (a date); insert t values ('2027-1-2'); update t set a = null;", "not compared"},
	} {
		r := f.piped(c.dump, "db", "import", "-", "--check")
		equal(f.t, name, r.code, 0)
		contains(f.t, r.stdout+r.stderr, c.want)
	}
}

func badDumps(f *fleet) {
	mysql, admin := dumpFixture("mysql8"), dumpFixture("phpmyadmin")
	before := func(text, mark string) string { return text[:strings.Index(text, mark)] }
	packed := gzipped(mysql)
	for dump, want := range map[string]string{
		gzipped(before(mysql, "CREATE TABLE `visits`")):          "lacks the closing line",
		before(mysql, "Besançon"):                                "middle of a statement",
		before(admin, "ALTER TABLE `authors`"):                   "cut short",
		packed[:len(packed)-6] + "\x00" + packed[len(packed)-5:]: "damaged",
		strings.Replace(mysql, "'€'", "'🎉'", 1):                  "the checksum of column town",
		strings.Replace(mysql, "(2,'',", "(0,'',", 1):            "table notes has rows with the same unique key",
		mysql + "USE other;":                                     "more than one database",
		mysql + "DELETE FROM mysql.global_priv;":                 "denied",
		mysql + "UPDATE user SET email = '';":                    "doesn't exist",
		"":                                                       "creates no table",
	} {
		r := f.piped(dump, "db", "import", "-", "--yes")
		equal(f.t, "exit code for "+want, r.code, 3)
		contains(f.t, r.stderr, want, "The live data is untouched")
	}
	f.expect(2, words("db import nowhere.sql --yes"), "no such file")
	equal(f.t, "the live data", f.sql("SELECT t FROM tool"), "it's 🎉")
}

const readImported = "SELECT id, body, data, HEX(picture), price, UNIX_TIMESTAMP(at) FROM notes; SELECT HEX(town) FROM visits; SELECT * FROM towns"

func importFromMySQL(f *fleet) {
	t := f.t
	f.write("old.sql.gz", gzipped(dumpFixture("mysql8")))
	f.expect(3, words("db import old.sql.gz"), "pass --yes")
	r := f.expect(0, words("db import old.sql.gz --yes --json"), "GTID position is skipped", "utf8mb4_0900_ai_ci is kept", "visits (MyISAM)",
		"no primary key", "django_migrations.token", "index by_start of notes is left out")
	loaded := decode[struct {
		Backup       string
		Tables, Rows int
	}](t, r.stdout)
	equal(t, "tables and rows", fmt.Sprint(loaded.Tables, loaded.Rows), "3 5")
	contains(t, f.sql(readImported),
		"0\tCOLLATE=utf8mb4_0900_ai_ci; DEFINER=`root`@`%` ENGINE=MyISAM /*!80000 x */ -- 🎉 it's \\\t{\"a\": 1}\t61001A0A3B\t1.50\t1804258800\n", "426573616EE76F6E\n80\n", "€;!")
	f.visitor().post("/order?id=after-import", nil) // the migration has run again
	f.sql("INSERT INTO notes (body) VALUES ('  tidy ')")
	for _, node := range f.status().role("db") {
		equal(t, "a new row on "+node, f.sh(node, `mariadb -N move -e "SET wsrep_sync_wait = 1; SELECT CONCAT(id, body, (SELECT COUNT(*) FROM visits)) FROM notes WHERE id > 2"`), "3tidy3")
	}
	f.expect(0, []string{"db", "restore", "--check", loaded.Backup}, "5 tables with 3 rows")
}

func exportAndReimport(f *fleet) {
	f.sql(awkwardData)
	f.expect(0, words("db export home.sql.gz"), "uuid columns are written as char(36)", "tickets is a sequence")
	f.expect(3, words("db export home.sql.gz"), "Overwrite")
	dump := f.run("db", "export")
	if strings.Contains(dump, "sandbox") || strings.Contains(dump, "DEFINER=`app`") {
		f.t.Error("the export has what other servers refuse")
	}
	// Unedited, by the stock client, into a database of another name.
	_, writer := f.expectShape(1, 1, 3)
	r := f.piped(dump, "exec", writer, "--", "mariadb -e 'CREATE DATABASE plain' && mariadb plain")
	equal(f.t, "the client's complaint", r.stderr, "")
	read := func(database string) string {
		return f.run("exec", writer, "--", "mariadb", "-N", database, "-e", readAwkwardData+";"+readImported)
	}
	equal(f.t, "the data", read("plain"), read("move"))
	f.run("db", "import", "--check", "home.sql.gz")
}

type storedBackup struct{ Name, Place string }

// awaitBackup returns the newest backup, once one has begun since this call.
func (f *fleet) awaitBackup() (newest storedBackup) {
	since := time.Now().UTC().Format("20060102-150405")
	eventually(f.t, time.Minute, "a scheduled backup", func() bool {
		stored := decode[[]storedBackup](f.t, f.run("db", "backups", "--json"))
		if len(stored) > 0 {
			newest = stored[0]
		}
		return len(stored) > 0 && find(f.t, `(\d{8}-\d{6})`, newest.Name) > since
	})
	return newest
}

func scheduledBackups(f *fleet) {
	_, writer := f.expectShape(1, 1, 3)
	data := f.sql(readAwkwardData)
	newest := f.awaitBackup()
	if newest.Place == writer {
		f.t.Error("the writer took the backup")
	}
	f.run("db", "backups", newest.Name)
	eventually(f.t, 20*time.Second, "old backups to go", func() bool { return f.sh(newest.Place, "ls /var/backups/primetime | wc -l") == "2" })
	f.sql("DELETE FROM measures; DROP TABLE bulk")
	f.expect(2, words("db restore no-such-backup --yes"), "db backups")
	f.run("db", "restore", "backups/"+newest.Name, "--yes")
	equal(f.t, "the restored data", f.sql(readAwkwardData), data)
}
