//go:build drills

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestDrillStores(t *testing.T) {
	s := spread{members: 3, search: 1, reports: 1, shardMembers: 1, shards: []string{"east"}}
	f := newProbe(t, "wide", s.config())
	f.up()
	s.fill(f)
	s.expect(f)
	f.expect(0, words("up"), "Nothing to do")
	contains(t, f.ask("DATABASE_REPLICA_URL", "DELETE FROM events"), "read-only")
	equal(t, "both caches", f.ask("MEMCACHE_SERVERS", "set a 0 0 1\r\nb\r\nget a"), "STORED VALUE a 0 1 b END STORED VALUE a 0 1 b END")

	// A replica that lags leaves its pool, whose reads then go to the writer.
	_, writer := f.expectShape(1, 1, 3)
	f.sh("reports-1", "mariadb -e 'STOP SLAVE SQL_THREAD'")
	f.awaitAnswer("DATABASE_REPLICA_REPORTS_URL", "SELECT @@hostname", writer)
	contains(t, f.run("status"), "more than 3s behind the writer")
	contains(t, f.ask("DATABASE_REPLICA_REPORTS_URL", "DELETE FROM events"), "denied")
	f.sh("reports-1", "mariadb -e 'START SLAVE SQL_THREAD'")

	f.killWriter("db")
	s.expect(f)
	equal(t, "copies that a replica has made", strings.Count(f.run("logs", "search-1", "--service", "replica"), "copying the database"), 1)

	f.run("node", "kill", "redis-1")
	f.expect(3, words("down --yes"), "wide-redis-1 does not answer")
	f.run("node", "start", "redis-1")
	f.run("node", "replace", "redis-1")
	backup := f.down()

	f.configure("web: {nodes: 1}\n")
	f.expect(3, []string{"up", "--restore", backup}, "holds a shard east", "holds a Redis snapshot")
	s.members = 1
	f.configure(s.config())
	f.up("--restore", backup)
	s.expect(f)
	s.shards = nil
	f.configure(s.config())
	f.expect(3, words("up"), "shard east is no longer in the config")
}

// ask has the app put a question to what one of its variables names.
func (f *fleet) ask(variable, question string) string {
	f.t.Helper()
	return f.visitor().expect(http.StatusOK, http.MethodPost, "/ask?variable="+variable, question).body
}

func (f *fleet) awaitAnswer(variable, question, want string) {
	f.t.Helper()
	eventually(f.t, 40*time.Second, fmt.Sprintf("%s to answer %q with %q", variable, question, want), func() bool { return f.ask(variable, question) == want })
}

// spread is a database with two pools of replicas and some shards.
type spread struct {
	members, search, reports, shardMembers int
	shards                                 []string
}

func (s spread) config() string {
	text := fmt.Sprintf(`web: {nodes: 1}
redis: {nodes: 1}
memcached: {nodes: 2}
database:
  nodes: %d
  replicas:
    - {name: search, nodes: %d, sql: ["CREATE INDEX by_kind ON events (kind)"]}
    - {name: reports, nodes: %d, max_lag: 3s, sql: ["CREATE INDEX by_node ON events (node)", "CREATE INDEX by_edition ON events (edition)"]}
  shards:
`, s.members, s.search, s.reports)
	for _, name := range s.shards {
		text += fmt.Sprintf("    - {name: %s, nodes: %d}\n", name, s.shardMembers)
	}
	return text
}

func shardURL(name string) string { return "DATABASE_SHARD_" + strings.ToUpper(name) + "_URL" }

// expect checks that every replica has the writer's rows and its own pool's indexes, and each shard its own rows.
func (s spread) expect(f *fleet) {
	f.t.Helper()
	const indexes = "SELECT GROUP_CONCAT(index_name ORDER BY index_name) FROM information_schema.statistics WHERE table_schema = DATABASE() AND index_name LIKE 'by%'"
	const sum = "SELECT COUNT(*), SUM(CRC32(CONCAT(id, kind, detail))) FROM events"
	f.visitor().post("/order?id=latest", nil)
	f.awaitJobs()
	equal(f.t, "the writer's indexes", f.ask("DATABASE_URL", indexes), "None")
	for pool, want := range map[string]string{"search": "by_kind", "reports": "by_edition,by_node"} {
		f.awaitAnswer("DATABASE_REPLICA_"+strings.ToUpper(pool)+"_URL", indexes, want)
		for _, node := range f.status().role(pool) {
			eventually(f.t, 20*time.Second, node+" to match the writer", func() bool {
				return strings.TrimSpace(f.run("exec", node, "--", "mariadb", "-N", f.name, "-e", sum)) == f.sql(sum)
			})
		}
	}
	equal(f.t, "the first pool", f.ask("DATABASE_REPLICA_URL", indexes), "by_kind")
	for _, name := range s.shards {
		equal(f.t, "shard "+name, f.ask(shardURL(name), "SELECT GROUP_CONCAT(name) FROM parts"), name)
	}
	contains(f.t, f.ask("REDIS_URL", "LRANGE jobs 0 -1"), "first", "second")
}

func (s spread) fill(f *fleet) {
	for _, name := range s.shards {
		f.sql("CREATE TABLE parts (name VARCHAR(20) PRIMARY KEY); INSERT INTO parts VALUES ('"+name+"')", "--shard", name)
	}
	contains(f.t, f.ask("REDIS_URL", "RPUSH jobs first second"), ":2")
}

// killWriter kills a cluster's writer under load, and brings it back once another has taken over.
func (f *fleet) killWriter(role string) {
	writers := func() []string {
		return f.status().names(func(n nodeStatus) bool { return n.Role == role && n.Writer })
	}
	old, traffic := writers()[0], f.startLoad(0.1)
	time.Sleep(time.Second)
	f.run("node", "kill", old)
	eventually(f.t, 30*time.Second, "another writer", func() bool { return len(writers()) == 1 })
	time.Sleep(time.Second)
	f.run("node", "start", old)
	traffic.end()
}
