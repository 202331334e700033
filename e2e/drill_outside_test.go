//go:build drills

package e2e

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

// toolCache is where install-tools.sh puts what Debian lacks.
const toolCache = "/var/cache/primetime-test"

// serve runs a server on loopback for the length of the test.
func serve(t *testing.T, port string, args ...string) {
	cmd := exec.Command(args[0], args[1:]...)
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	eventually(t, time.Minute, args[0]+" to listen", func() bool {
		conn, err := net.Dial("tcp", "127.0.0.1:"+port)
		return err == nil && conn.Close() == nil
	})
}

// plainServer is a MySQL or MariaDB that has nothing to do with the fleet.
type plainServer struct {
	t            *testing.T
	client, port string
}

func startPlainServer(t *testing.T, server, client string, install ...string) plainServer {
	dir, s := t.TempDir(), plainServer{t, client, freePort(t)}
	common := []string{"--no-defaults", "--user=root", "--datadir=" + dir + "/data"}
	if output, err := exec.Command(install[0], append(common, install[1:]...)...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	serve(t, s.port, slices.Concat([]string{server}, common, []string{"--bind-address=127.0.0.1", "--port=" + s.port, "--socket=" + dir + "/s", "--pid-file=" + dir + "/p",
		"--loose-mysqlx=OFF", "--loose-gtid-mode=ON", "--loose-enforce-gtid-consistency=ON"})...)
	return s
}

func startMariaDB(t *testing.T) plainServer {
	return startPlainServer(t, "mariadbd", "mariadb", "mariadb-install-db", "--auth-root-authentication-method=normal", "--skip-test-db")
}

func (s plainServer) run(program, input string, args ...string) string {
	s.t.Helper()
	cmd := exec.Command(program, append([]string{"--no-defaults", "--host=127.0.0.1", "--port=" + s.port, "--user=root", "--default-character-set=utf8mb4"}, args...)...)
	var complaint strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &complaint
	output, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", program, err, &complaint)
	}
	return string(output)
}

func (s plainServer) sql(database, script string) string {
	s.t.Helper()
	return strings.TrimSpace(s.run(s.client, script, "--skip-column-names", "--raw", database))
}

const oldShop = `CREATE DATABASE old CHARSET utf8mb4 COLLATE utf8mb4_0900_ai_ci; USE old;
CREATE TABLE people (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(40) UNIQUE, bio TEXT, prefs JSON, photo LONGBLOB, height FLOAT, ratio DOUBLE, worth DECIMAL(20, 4),
  born DATE, seen TIMESTAMP(3) NULL DEFAULT CURRENT_TIMESTAMP(3), mood ENUM('up', 'down'), flags BIT(5), token BINARY(4), initial CHAR(1) AS (LEFT(name, 1)) STORED);
CREATE TABLE towns (id INT PRIMARY KEY, name VARCHAR(40), note TEXT, person INT, FOREIGN KEY (person) REFERENCES people (id)) CHARSET latin1;
CREATE TABLE log (entry VARCHAR(40)) ENGINE MyISAM;
SET cte_max_recursion_depth = 5000;
INSERT INTO people (name, bio, prefs, photo, height, ratio, worth, born, mood, flags, token) WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
  SELECT CONCAT('🎭', i), CONCAT('it''s "', i, '" \\ ; utf8mb4_0900_ai_ci\r\n'), JSON_OBJECT('é', i), RANDOM_BYTES(600), i / 4, i / 7e0, i / 3, '1990-01-01' + INTERVAL i DAY,
  1 + i % 2, i % 32, RANDOM_BYTES(4) FROM n;
INSERT INTO towns VALUES (1, 'Besançon', X'80819dff', 1), (2, NULL, '', NULL);
INSERT INTO log VALUES ('same'), ('same');
CREATE FUNCTION shout(t TEXT) RETURNS TEXT DETERMINISTIC RETURN CONCAT(t, '!');
CREATE VIEW names AS SELECT shout(name) loud FROM people;
CREATE VIEW a_count AS SELECT COUNT(*) n FROM names;
DELIMITER //
CREATE PROCEDURE tally() BEGIN SELECT n FROM a_count; SELECT COUNT(*) FROM log; END//
CREATE TRIGGER noted AFTER INSERT ON people FOR EACH ROW BEGIN INSERT INTO log VALUES ('new; one'); END//
`

const sumOldShop = `SET time_zone = '+00:00';
SELECT COUNT(*), SUM(CRC32(CONCAT_WS('|', id, HEX(name), HEX(bio), HEX(CAST(prefs AS CHAR CHARSET utf8mb4)), HEX(photo), height + 0e0, ratio, worth, born, seen, mood + 0, flags + 0, HEX(token), HEX(initial)))) FROM people;
SELECT id, HEX(name), HEX(note), person FROM towns; CALL tally(); SELECT MAX(HEX(loud)) FROM names;
SELECT COUNT(*) FROM information_schema.triggers WHERE trigger_schema = DATABASE();`

func TestDrillRoundTrip(t *testing.T) {
	const bin = toolCache + "/mysql/bin/"
	mysql, mariadb := startPlainServer(t, bin+"mysqld", bin+"mysql", bin+"mysqld", "--initialize-insecure"), startMariaDB(t)
	mysql.sql("mysql", oldShop)
	want := mysql.sql("old", sumOldShop)
	f := newProbe(t, "trip", "web: {nodes: 1}\n")
	f.up()

	r := f.piped(mysql.run(bin+"mysqldump", "", "--routines", "--databases", "old"), "db", "import", "-", "--yes")
	contains(t, r.stdout+r.stderr, "Loaded 3 tables with 5004 rows", "GTID")
	equal(t, "the data from mysqldump", f.sql(sumOldShop), want)
	mysql.sql("old", "CREATE USER mover IDENTIFIED BY 'p@ss'; GRANT ALL ON *.* TO mover")
	f.run("db", "import", "mysql://mover:p%40ss@127.0.0.1:"+mysql.port+"/old", "--yes")
	equal(t, "the data straight from the server", f.sql(sumOldShop), want)
	if strings.Contains(f.run("audit", "--json"), "p%40ss") {
		t.Error("the audit log has the password")
	}

	// What only MariaDB 11 would write.
	f.sql("CREATE TABLE modern (id UUID DEFAULT UUID() PRIMARY KEY, t TEXT DEFAULT 'x', j JSON, day DATE DEFAULT NOW(), CHECK (t <> '')) CHARSET utf8mb4; INSERT INTO modern () VALUES ()")
	const sums = sumOldShop + "SELECT CONCAT(id), t, day FROM modern"
	want, dump := f.sql(sums), f.run("db", "export")
	for _, server := range []plainServer{mysql, mariadb} {
		server.sql("mysql", "CREATE DATABASE home")
		server.sql("home", dump)
		version := server.sql("home", "SELECT VERSION()")
		equal(t, "the data in "+version, server.sql("home", sums), want)
		t.Log("the export loads into", version, "with equal checksums")
	}
}

func TestDrillExternalDatabase(t *testing.T) {
	server := startMariaDB(t)
	server.sql("mysql", "CREATE DATABASE mine; GRANT ALL ON mine.* TO me IDENTIFIED BY 'secret'")
	f := newProbe(t, "own", `  secrets: .env
web: {nodes: 2}
database: {external: true}
provider: {forward: ["db.example.com:3306=127.0.0.1:`+server.port+`"]}
cron: [{name: tick, schedule: "* * * * *", run: python3 probe.py tick}]
`)
	f.write(".env", "DATABASE_URL=mysql://me:secret@db.example.com/mine")
	f.up()
	f.expect(0, words("up"), "Nothing to do")
	equal(t, "database nodes", len(f.status().role("db")), 0)
	equal(t, "its parts", f.asApp("web-1", "echo $DB_HOST $DB_PORT $DB_NAME $DB_USER"), "db.example.com 3306 mine me")
	f.expect(2, words("db export -"), "never touches that server")
	f.expect(3, words("-e staging up"), "will write to the external database")
	f.expect(3, words("rehearse --rate 1"), "which a live site may be using")
	f.visitor().post("/order?id=kept", nil)

	ticks := func() string { return server.sql("mine", "SELECT node FROM events WHERE kind = 'tick' ORDER BY id") }
	f.run("leader", "web-2")
	f.run("node", "kill", "web-2")
	contains(t, f.run("status"), "no node that answers leads cron")
	f.run("leader", "web-1")
	f.run("node", "start", "web-2")
	before := ticks()
	eventually(t, 70*time.Second, "a tick", func() bool { return ticks() != before })
	f.sh("web-1", "systemctl restart primetime-cron")
	time.Sleep(2 * time.Second)
	equal(t, "who ran the tick", strings.TrimSpace(strings.TrimPrefix(ticks(), before)), "own-web-1")

	f.up("--restore", f.down())
	equal(t, "the order", server.sql("mine", "SELECT detail FROM events WHERE kind = 'order'"), "kept")
}

func startSeaweed(t *testing.T, key, secret string) (port string) {
	dir, port := t.TempDir(), freePort(t)
	identities := fmt.Sprintf(`{"identities": [{"name": "shop", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin"]}]}`, key, secret)
	check(t, os.WriteFile(dir+"/s3.json", []byte(identities), 0o600))
	args := []string{toolCache + "/seaweedfs/bin/weed", "server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.volumeSizeLimitMB=64", "-volume.max=50", "-s3", "-s3.config=" + dir + "/s3.json", "-s3.port=" + port, "-s3.port.grpc=" + freePort(t), "-s3.port.iceberg=0"}
	for _, part := range []string{"master", "volume", "filer"} {
		args = append(args, "-"+part+".port="+freePort(t), "-"+part+".port.grpc="+freePort(t))
	}
	serve(t, port, args...)
	return port
}

func TestDrillBuckets(t *testing.T) {
	key, secret := rand.Text(), rand.Text()
	f := newProbe(t, "pail", `  secrets: .env
web: {nodes: 1}
database: {nodes: 1}
provider: {forward: ["s3.test:9000=127.0.0.1:`+startSeaweed(t, key, secret)+`"]}
s3: {endpoint: "http://s3.test:9000"}
uploads: {bucket: photos}
backups: {every: 5s, to: s3://vault/nightly, keep: 2}
`)
	old := t.TempDir()
	const files = 1500 // more than one page of a listing
	for i := range files - 1 {
		check(t, os.WriteFile(fmt.Sprintf("%s/é +%d.txt", old, i), fmt.Append(nil, i), 0o600))
	}
	check(t, errors.Join(os.Mkdir(old+"/films", 0o700), os.WriteFile(old+"/films/long", bytes.Repeat([]byte(key), 1<<20), 0o600)))
	f.write(".env", "AWS_ACCESS_KEY_ID="+key+"\nAWS_SECRET_ACCESS_KEY=not-the-one")
	f.expect(1, []string{"uploads", "copy", old}, "s3://photos/")
	f.write(".env", "AWS_ACCESS_KEY_ID="+key+"\nAWS_SECRET_ACCESS_KEY="+secret)
	f.up()
	equal(t, "what the app is told", f.asApp("web-1", "echo $S3_BUCKET $AWS_REGION $AWS_ENDPOINT_URL"), "photos us-east-1 http://s3.test:9000")

	type outcome struct {
		Copied  int
		Present int `json:"already_there"`
	}
	copyAll := func() outcome { return decode[outcome](t, f.run("uploads", "copy", old, "--json")) }
	cut := f.command("uploads", "copy", old)
	check(t, cut.Start())
	const fetch = `curl -sf --aws-sigv4 aws:amz:$AWS_REGION:s3 --user $AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY $AWS_ENDPOINT_URL/$S3_BUCKET/films/long | wc -c`
	eventually(t, time.Minute, "the app to read an object", func() bool { return f.asApp("web-1", fetch) == fmt.Sprint(len(key)<<20) })
	_ = cut.Process.Kill()
	_ = cut.Wait()
	resumed := copyAll()
	t.Logf("after a kill: %+v", resumed)
	if resumed.Present == 0 || resumed.Copied+resumed.Present != files {
		t.Error("it did not resume")
	}
	check(t, os.WriteFile(old+"/é +7.txt", []byte("8"), 0o600))
	f.expect(3, []string{"uploads", "copy", old}, `another "é +7.txt"`)
	check(t, os.WriteFile(old+"/é +7.txt", []byte("7"), 0o600))

	f.visitor().post("/order?id=saved", nil)
	f.awaitBackup()
	f.awaitBackup()
	newest := f.awaitBackup()
	eventually(t, 10*time.Second, "old backups to go", func() bool { return strings.Count(f.run("db", "backups"), "s3://vault/nightly/") == 2 })
	f.sql("DELETE FROM events")
	f.run("db", "restore", newest.Name, "--yes")
	same(t, "orders", f.events("order"), []string{"saved"})
	f.down()
	equal(t, "the bucket after down", copyAll(), outcome{Present: files})
}
