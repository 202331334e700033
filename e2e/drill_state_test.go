//go:build drills

package e2e

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/primetime-cli/primetime/internal/bucket"
	"github.com/primetime-cli/primetime/internal/wait"
)

func TestDrillTwoOperators(t *testing.T) {
	key, secret := rand.Text(), rand.Text()
	endpoint := "http://127.0.0.1:" + startSeaweed(t, key, secret)
	gate := filepath.Join(t.TempDir(), "gate")
	common := "  secrets: .env\n" + smallest + fmt.Sprintf("deploy: {local_before: 'touch %s.$USER; until [ -e %[1]s ]; do sleep 0.2; done'}\n", gate)
	shared := common + fmt.Sprintf("state: s3://team/fleets\ns3: {endpoint: %q}\n", endpoint)
	keys := []string{"PRIMETIME_STATE_ACCESS_KEY_ID=" + key, "PRIMETIME_STATE_SECRET_ACCESS_KEY=" + secret}
	first := newProbe(t, "pair", common)
	first.env = append(slices.Clone(keys), "USER=first")
	first.write(".env", "CARD_KEY=plain-to-see\n")
	first.up()
	first.configure(shared)
	first.expect(1, words("status"), "bucket must exist")
	place, err := bucket.Settings{Endpoint: endpoint, Region: "us-east-1", Name: "team", AccessKey: key, SecretKey: secret}.Open(nil)
	check(t, err)
	check(t, place.Ensure(t.Context()))
	first.expectShape(1, 1, 1) // before any command has moved the state
	first.run("scale", "2")

	second := *first
	second.dir, second.home, second.env = t.TempDir(), t.TempDir(), append(slices.Clone(keys), "USER=second")
	check(t, errors.Join(os.CopyFS(second.dir, os.DirFS(first.dir)), os.RemoveAll(second.path(".primetime"))))
	second.expect(3, words("up"), "primetime state join")
	line := first.run("state", "key")
	timer := second
	timer.home, timer.env = t.TempDir(), append(slices.Clone(keys), "PRIMETIME_KEY="+line)
	timer.expectShape(1, 2, 1)
	join := second.command("state", "join")
	join.Stdin = strings.NewReader(line)
	equal(t, "joining", second.finish(join).code, 0)

	var stored strings.Builder
	check(t, place.List(t.Context(), func(object bucket.Object) { check(t, place.Get(t.Context(), object.Name, &stored)) }))
	if contains(t, stored.String(), `"provider": "local"`); strings.Contains(stored.String(), "plain-to-see") || strings.Contains(stored.String(), "pair-web-1") {
		t.Error("the bucket can be read without the key")
	}

	operators := []*fleet{first, &second}
	for round := range 5 {
		// The winner's hook holds the lock until the loser has been turned away, and has used the emergency page.
		results, _ := wait.Map(operators, func(f *fleet) (result, error) {
			r := f.try("deploy")
			if r.code != 0 {
				equal(t, "emergency on", f.try("emergency", "on").code, 0)
				equal(t, "the page is shown", f.visitor().answers(http.StatusServiceUnavailable)(), true)
				equal(t, "emergency off", f.try("emergency", "off").code, 0)
				_ = os.WriteFile(gate, nil, 0o600)
			}
			return r, nil
		})
		winner := slices.IndexFunc(results, func(r result) bool { return r.code == 0 })
		if winner < 0 || results[1-winner].code != 3 {
			t.Fatalf("round %d: %+v", round, results)
		}
		contains(t, results[1-winner].stderr, "locked by `primetime deploy`", []string{"first@", "second@"}[winner])
		check(t, errors.Join(os.Remove(gate), os.RemoveAll(gate+".first")))
	}

	first.killWhen("the hook", func() bool { return os.Remove(gate+".first") == nil }, "deploy")
	killed := time.Now()
	check(t, os.WriteFile(gate, nil, 0o600))
	second.expect(3, words("scale 1"), "first@")
	eventually(t, time.Minute, "the dead lease to run out", func() bool {
		time.Sleep(time.Second)
		return second.try("scale", "1").code == 0
	})
	t.Logf("the lock was taken over after %.0f s", time.Since(killed).Seconds())
	contains(t, first.run("audit"), "first@", "second@")

	first.configure(common)
	first.expect(3, words("up"), "is in s3://team/fleets/pair.production")
	first.configure(shared)
	second.run("down", "--yes")
	first.expect(0, words("down --yes"), "Nothing to do")
}

// The backup is as a release's `down` wrote it, and is never written again.
func TestDrillABackupOfFormat1(t *testing.T) {
	f := newProbe(t, "kept", smallest)
	f.up("--restore", must(filepath.Abs("testdata/format-1.primetime.zip")))
	f.sql("UPDATE jobs SET due = NOW()")
	f.awaitJobs()
	same(t, "orders", f.events("order"), []string{"first"})
	same(t, "uploads", f.uploaded(), []string{"later", "photo"})
}

// TestDrillLostStateAndOldSecrets checks what must outlast a rollback, an emergency and a rebuilt state.
func TestDrillLostStateAndOldSecrets(t *testing.T) {
	hook := newWebhook(t)
	settings := "  secrets: .env\n" + smallest + "waiting_room: {paths: [/buy], rate: 10/s}\nalerts: {webhook_secret: HOOK}\nprovider: {forward: [" + hook.forward + "]}\n"
	f := newProbe(t, "lost", settings)
	f.write(".env", "HOOK=http://hooks.test/revoked\n")
	f.up()
	f.write(".env", "HOOK=http://hooks.test/current\n")
	f.run("deploy", "--all-at-once")
	f.run("rollback")
	const hookInUse = "grep -rhoE 'hooks.test/[a-z]+' /etc/primetime | sort -u"
	equal(t, "the app's secret", f.asApp("web-1", "echo $HOOK"), "http://hooks.test/revoked")
	equal(t, "the alerts' secret", f.sh("balancer-1", hookInUse), "hooks.test/current")
	f.write(".env", "HOOK=http://hooks.test/mended\n")
	f.up()
	equal(t, "the alerts' secret after up", f.sh("balancer-1", hookInUse), "hooks.test/mended")
	equal(t, "the release after up", f.status().Release, "0.0.0.1")

	f.run("room", "rate", "12/m")
	for range 8 {
		_, _ = f.visitor().try(http.MethodGet, "/buy", "")
	}
	f.run("emergency", "on")
	time.Sleep(15 * time.Second) // every poll is overdue by now
	if room := decode[struct{ Waiting int }](t, f.run("room", "status", "--json")); room.Waiting < 4 {
		t.Errorf("the line has %d behind the emergency page", room.Waiting)
	}
	f.run("emergency", "off")

	f.run("room", "sold-out")
	check(t, os.RemoveAll(f.path(".primetime")))
	f.run("state", "recover")
	contains(t, f.run("room", "rate", "5/s", "--json"), "sold-out")
}
