//go:build drills

package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/primetime-cli/primetime/internal/cloudflare/cloudflaretest"
)

// TestDrillParking has the zone and the project disagree, as they do when a timer's host and a laptop take turns.
func TestDrillParking(t *testing.T) {
	f, key, secret := newProbe(t, "park", ""), rand.Text(), rand.Text()
	o, records := f.surround(time.Hour), f.path("backups/park-production.dns.json")
	o.Lock()
	o.SSL = "flexible"
	o.Unlock()
	untouched := o.Snapshot()
	f.env = []string{"CLOUDFLARE_API_TOKEN=" + cloudflaretest.Token}
	f.write(".env", "AWS_ACCESS_KEY_ID="+key+"\nAWS_SECRET_ACCESS_KEY="+secret)
	base := "  secrets: .env\n" + strings.Replace(o.config, "forward: [", "forward: ['s3.test:9000=127.0.0.1:"+startSeaweed(t, key, secret)+"', ", 1) +
		fmt.Sprintf(cdnConfig, "") + "s3: {endpoint: 'http://s3.test:9000'}\n"
	cutOver := func() {
		f.up()
		f.run("dns", "cutover", "--yes")
	}
	parkByTimerElsewhere := func() (kept []byte) {
		cutOver()
		event := fmt.Sprintf("event: {timezone: UTC, warning: 1s, backup_to: s3://vault/last, schedule: [{at: %q, down: true}]}\n", inSeconds(12))
		f.configure(base + event)
		f.up()
		f.configure(base)
		f.expect(0, words("deploy"), "the fleet's, which is kept")
		f.configure(base + event)
		eventually(t, time.Minute, "the teardown", func() bool { return strings.Contains(f.run("schedule", "run"), "is torn down") })
		o.leadsTo(t, "[192.0.2.1]")
		kept = must(os.ReadFile(records))
		check(t, os.Remove(records))
		return kept
	}

	t.Log("a restored fleet finds the records in the bucket, and a copy that is left over parks nothing")
	f.configure(base)
	leftOver := parkByTimerElsewhere()
	f.up()
	f.expect(0, words("dns restore --yes"), "203.0.113.7")
	check(t, os.WriteFile(records, leftOver, 0o600))
	f.down()
	equal(t, "the zone after a rehearsal's teardown", o.Snapshot(), untouched)

	t.Log("a fleet that has no way to the records leaves the site parked")
	parkByTimerElsewhere()
	f.up()
	f.down()
	check(t, os.Rename(records, records+".elsewhere"))
	f.up()
	f.expect(3, words("dns restore --yes"), "are not here")
	f.expect(3, words("down --yes --dns-back"), "are not here")
	f.down()
	o.leadsTo(t, "[192.0.2.1]")
	contains(t, o.Showing(apex), "back in a moment")
	check(t, os.Rename(records+".elsewhere", records))
	f.run("dns", "restore", "--yes")
	equal(t, "the zone once the records are found", o.Snapshot(), untouched)

	t.Log("a teardown that is killed after it has led DNS back goes on without the flag")
	cutOver()
	f.killAtDestruction(3, "down", "--yes", "--dns-back")
	f.down()
	equal(t, "the zone after the second try", o.Snapshot(), untouched)
}
