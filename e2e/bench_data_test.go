//go:build bench

package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// writeDump writes 40 tables of uneven size as mariadb-dump 10 and mysqldump lay them out. Each has a primary key
// and three indexes, one of them unique.
func writeDump(t *testing.T, megabytes int) (path string, rows int) {
	const tables = 40
	file, err := os.Create(filepath.Join(t.TempDir(), "dump.sql"))
	check(t, err)
	defer file.Close()
	out, random := bufio.NewWriter(file), rand.New(rand.NewPCG(4, 4))
	vocabulary := strings.Fields(`order shipped the café refund it\'s late thanks gift wrap 🎁 blue large customer asked for delivery before Friday please`)
	fmt.Fprint(out, "-- MySQL dump 10.13\n/*!40101 SET NAMES utf8mb4 */;\n/*!40103 SET TIME_ZONE='+00:00' */;\n/*!40014 SET UNIQUE_CHECKS=0, FOREIGN_KEY_CHECKS=0 */;\n")
	for table := range tables {
		fmt.Fprintf(out, `CREATE TABLE t%d (id bigint NOT NULL AUTO_INCREMENT, customer int NOT NULL, reference varchar(32) NOT NULL, total decimal(10,2), note text,
  created datetime NOT NULL, PRIMARY KEY (id), UNIQUE KEY (reference), KEY (customer), KEY (created)) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_unicode_ci;
`, table)
		for id, left := 0, megabytes*1e6*(1+table%7)/155; left > 0; { // the shares add up to 155
			statement := fmt.Appendf(nil, "INSERT INTO `t%d` VALUES ", table)
			for len(statement) < min(left, 1e6) || statement[len(statement)-1] != ',' {
				id, rows = id+1, rows+1
				statement = fmt.Appendf(statement, "(%d,%d,'%016x',%d.%02d,'", id, random.IntN(1e6), random.Uint64(), random.IntN(500), random.IntN(100))
				for range random.IntN(50) {
					statement = append(append(statement, vocabulary[random.IntN(len(vocabulary))]...), ' ')
				}
				statement = fmt.Appendf(statement, "','%s'),", time.Unix(1.7e9+int64(id)*60, 0).UTC().Format(time.DateTime))
			}
			left -= must(fmt.Fprintf(out, "%s;\n", statement[:len(statement)-1]))
		}
	}
	fmt.Fprint(out, "-- Dump completed\n")
	check(t, errors.Join(out.Flush(), file.Sync()))
	return file.Name(), rows
}

// benchApp has no migration, so that its database starts with no tables, as the peer's does.
const benchApp = "name: bulk\napp: {packages: [python3, python3-pymysql], web: python3 probe.py serve}\nweb: {nodes: 1}\nbackups: {keep: 0}\n"

func TestBenchImport(t *testing.T) {
	f := newProject(t, "bulk", "testdata/probe")
	f.write("primetime.yaml", benchApp)
	f.up()
	empty := func() {
		f.sql("DROP DATABASE bulk; CREATE DATABASE bulk")
		f.run("exec", "db", "--", "sync")
	}
	for _, megabytes := range []int{50, 500} {
		path, rows := writeDump(t, megabytes)
		client := f.command("db", "shell")
		client.Stdin = must(os.Open(path))
		began := time.Now()
		f.timed(client)
		f.run("exec", "db", "--", "mariadb", "bulk", "-e", "SET wsrep_sync_wait = 1; SELECT 1 FROM t39 LIMIT 1; FLUSH LOCAL ENGINE LOGS")
		piped := time.Since(began)
		empty()
		ours, r := f.timed(f.command("db", "import", path))
		contains(t, r.stdout, fmt.Sprintf("40 tables with %d rows", rows))
		t.Log(r.stderr)
		target := 0.0
		if megabytes == 500 {
			target = 2
		}
		compare(fmt.Sprintf("import %d MB, %d rows", megabytes, rows), ours, "piped into the mariadb client", piped, target)
		empty()
	}
}

// stockFormation founds a cluster on empty data folders as the manuals do: one node alone, and then the others,
// which get its state by the default transfer.
func (f *fleet) stockFormation() time.Duration {
	f.run("exec", "db", "--", `systemctl stop mariadb && rm -rf /var/lib/mysql && cp -a /usr/share/primetime/empty-database /var/lib/mysql &&
		printf '[mariadbd]\nwsrep_sst_method = rsync\n[sst]\nssl-mode = DISABLED\n' >/etc/mysql/mariadb.conf.d/99-stock.cnf && sync`)
	const start = `systemctl start mariadb; until mariadb -Ne "SHOW STATUS LIKE 'wsrep_local_state_comment'" 2>/dev/null | grep -q Synced; do sleep 0.1; done`
	began := time.Now()
	f.sh("db-1", "touch /run/mysqld/bootstrap; "+start)
	f.run("exec", "db", "--", "timeout", "120", "sh", "-c", start)
	return time.Since(began)
}

func TestBenchFormation(t *testing.T) {
	f := newProject(t, "bulk", "testdata/probe")
	f.write("primetime.yaml", benchApp)
	f.run("image", "build")
	cmd := f.command("up")
	progress, err := cmd.StderrPipe()
	check(t, err)
	check(t, cmd.Start())
	var configured, synced time.Time
	for lines := bufio.NewScanner(progress); lines.Scan(); {
		if line := lines.Text(); strings.HasPrefix(line, "ok   bulk-db-") && strings.Contains(line, "configure") {
			configured = time.Now()
		} else if strings.HasPrefix(line, "ok   bulk-db-") && strings.Contains(line, "sync with") {
			synced = time.Now()
		}
	}
	check(t, cmd.Wait())
	compare("form a cluster of 3", timing{took: synced.Sub(configured)}, "bootstrap, then stock state transfer", f.stockFormation(), 2)
}
