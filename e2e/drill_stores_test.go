//go:build drills

package e2e

import (
	"strings"
	"testing"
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
