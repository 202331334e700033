//go:build drills

package e2e

import (
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pipes "github.com/primetime-cli/primetime/internal/relay"
)

// fixedCapacity has each web node take one request at a time, so that /slow alone sets what it can do.
const fixedCapacity = "  processes: 1\n  concurrency: 1\ndatabase: {nodes: 1}\n"

func within(t *testing.T, what string, got, want, share float64) {
	t.Helper()
	if t.Logf("RESULT %s: %.1f against %.1f (%+.1f%%)", what, got, want, 100*(got/want-1)); math.Abs(got/want-1) > share {
		t.Errorf("%s differs by more than %.0f%%", what, 100*share)
	}
}

func (f *fleet) measureByWrk(connections int, path string) (rate, medianMS float64) {
	output := string(must(exec.Command("wrk", "--threads=1", fmt.Sprint("--connections=", connections), "--duration=10s", "--latency", f.url+path).Output()))
	return must(strconv.ParseFloat(find(f.t, `Requests/sec:\s+([\d.]+)`, output), 64)), must(strconv.ParseFloat(find(f.t, `50%\s+([\d.]+)ms`, output), 64))
}

func TestDrillRehearsalPredicts(t *testing.T) {
	const path, target = "/slow?seconds=0.05", "--rate 140 --ramp 5s --hold 20s"
	f := newProbe(t, "sizer", fixedCapacity+"web: {nodes: 2}\nrehearsal: {audience: 8400, within: 1m, journeys: [{steps: [{get: '"+path+"'}]}]}\n")
	f.up()
	v := f.rehearse("--ramp 5s --hold 10s")
	t.Logf("RESULT %+v", v)
	equal(t, "the first bottleneck", v.Bottleneck, "web nodes")
	equal(t, "two nodes hold", v.Holds, false)

	most, _ := f.measureByWrk(8, path)
	within(t, "capacity, and wrk's highest rate", v.Capacity, most, 0.1)
	rate, latency := f.measureByWrk(1, path)
	same := f.rehearse(fmt.Sprintf("--rate %.1f --ramp 0s --hold 10s", rate)).Burst
	within(t, "the rate, and wrk's", same.Requests, rate, 0.1)
	within(t, "the median latency, and wrk's", same.Median, latency, 0.1)

	smallest := v.Nodes + 1
	for smallest > 2 {
		f.run("scale", fmt.Sprint(smallest-1))
		tried := f.rehearse(target)
		if t.Logf("RESULT %d nodes: %+v", smallest-1, tried.Burst); !tried.Holds {
			break
		}
		smallest--
	}
	if t.Logf("RESULT %d nodes were recommended, and %d are the fewest that hold", v.Nodes, smallest); v.Nodes < smallest || float64(v.Nodes) > 1.25*float64(smallest) {
		t.Error("the recommended count does not hold, or is over 25% too many")
	}
}

func TestDrillRehearsalTouchesNothing(t *testing.T) {
	var calls atomic.Int64
	bank := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { bank.Close() })
	go pipes.Serve(bank, func(net.Conn) (net.Conn, func(), error) {
		calls.Add(1)
		return nil, nil, io.EOF
	})
	base := fmt.Sprintf(`  secrets: .env
web: {nodes: 2}
redis: {nodes: 1}
memcached: {nodes: 1}
provider: {forward: ["bank.test:443=%s"]}
cache: {pages: ["/cached/*"], ttl: 5m}
waiting_room: {paths: [/checkout], rate: 5/s}
cron: [{name: tick, schedule: "* * * * *", run: python3 probe.py tick}]
rehearsal:
  secrets: test-keys
`, bank.Addr())
	f := newProbe(t, "dummy", base+fmt.Sprintf(`  journeys:
    - steps:
        - {get: /cached/a}
        - {post: "/order?id=fake-{n}"}
        - {post: "/upload?id=fake-{n}", json: "{}"}
        - {get: "/reach?host=bank.test&port=443", expect: blocked}
        - {get: /environment, expect: '"PROBE_CARD": "%x"'}
        - {post: "/ask?variable=REDIS_URL", json: "SET fake 1", expect: "+OK +OK"}
        - {post: "/ask?variable=MEMCACHE_SERVERS", json: "set fake 0 0 1\r\nx", expect: STORED}
        - {post: "/ask?variable=DATABASE_URL", json: "SELECT remaining FROM stock", expect: "100000"}
        - {post: "/ask?variable=DATABASE_URL", json: "DELETE FROM dummy.events", expect: denied}
    - steps: [{get: /checkout}]
`, "test-card"))
	f.write(".env", "PROBE_CARD=live-card\nPROBE_OTHER=live-other\n")
	f.write("test-keys", "PROBE_CARD=test-card\n")
	f.up()
	equal(t, "the rehearsal's secrets were shipped", f.sh("web-1", "ls /srv/app/current/ | grep -c test-keys || true"), "0")
	equal(t, "the real app and the bank", f.visitor().get("/reach?host=bank.test&port=443").body, "reached")
	eventually(t, 10*time.Second, "the bank's one call", func() bool { return calls.Load() == 1 })

	traffic, began := f.startLoad(0.2), time.Now().Unix()/60
	var v verdict
	var running sync.WaitGroup
	running.Go(func() { v = f.rehearse("--rate 16 --ramp 2s --hold 62s") })
	eventually(t, time.Minute, "the scratch worker", func() bool {
		done, _ := strconv.Atoi(strings.TrimSpace(f.try("exec", "db-1", "--", `mariadb -Ne "SELECT COUNT(*) FROM primetime_rehearsal.events WHERE kind = 'did-mail' AND detail LIKE 'fake%'"`).stdout))
		return done > 10
	})
	equal(t, "real secrets in the copy", f.sh("web-1", "cd /sys/fs/cgroup/system.slice/primetime-rehearsal.service && for p in $(cat cgroup.procs); do cat /proc/$p/environ; done 2>/dev/null | grep -ac live- || true"), "0")
	equal(t, "a visitor's first view of the cached page", f.visitor().get("/cached/a", "Host", "localhost").header.Get("Primetime-Cache"), "miss")
	eventually(t, 30*time.Second, "a line", func() bool { return f.room("status").Waiting > 10 })
	running.Wait()
	traffic.endWithoutFailure(t)
	t.Logf("RESULT %+v", v.Burst)
	equal(t, "failures", v.Burst.Failed, 0)
	contains(t, string(must(os.ReadFile(v.Report))), "visitors came to the waiting room")
	f.expectNothingLost(&traffic.ledger) // which also finds anything that was added
	equal(t, "calls to the bank", calls.Load(), 1)
	equal(t, "mail by sendmail", len(slices.DeleteFunc(f.inbox(), func(m mail) bool { return m.Subject != "by sendmail" })), 1)
	ask := func(variable, question string) string {
		return f.visitor().expect(http.StatusOK, http.MethodPost, "/ask?variable="+variable, question).body
	}
	equal(t, "Redis and memcached", ask("REDIS_URL", "EXISTS fake")+" "+ask("MEMCACHE_SERVERS", "get fake"), "+OK :0 +OK END")
	equal(t, "real cron ran meanwhile", slices.Contains(f.events("tick"), fmt.Sprint(began+1)), true)

	cleared := func() bool {
		return !strings.Contains(f.try("exec", "all", "--", "systemctl is-active primetime-rehearsal").stdout, ": active") && !strings.Contains(f.sh("db-1", "mariadb -e 'SHOW DATABASES'"), "rehearsal")
	}
	equal(t, "all is cleared away", cleared(), true)
	rate := func() float64 {
		return decode[struct{ Traffic struct{ Requests float64 } }](t, f.run("status", "--json")).Traffic.Requests
	}
	eventually(t, 30*time.Second, "quiet", func() bool { return rate() == 0 })
	f.killWhen("the crowd", func() bool { return rate() > 10 }, "rehearse", "--rate", "16", "--ramp", "0s", "--hold", "5m")
	eventually(t, 20*time.Second, "a killed rehearsal to stop and clear up", func() bool { return cleared() && rate() == 0 })

	f.configure(base + "  journeys: [{steps: [{get: /}, {submit: /nowhere}]}]\n")
	f.expect(1, words("rehearse"), "has no form with that action")
	f.configure(base + "  journeys: [{steps: [{get: /style-first.css}]}]\n")
	r := f.expect(3, words("rehearse --rate 50000 --ramp 0s --hold 4s"), "generator", "joins in sending")
	t.Logf("RESULT %s", r.stdout)
	f.expect(2, words("rehearse --from web-1"), "runs the app")
}

// TestDrillRehearsalAdmission has a slow checkout behind the room, which only the rate of admission loads.
func TestDrillRehearsalAdmission(t *testing.T) {
	config := fixedCapacity + `web: {nodes: 2}
waiting_room: {paths: [/checkout], rate: %s}
rehearsal:
  audience: 1800
  within: 1m
  journeys:
    - {weight: 2, steps: [{get: "/slow?seconds=0.02"}]}
    - {steps: [{get: /checkout}, {post: "/slow?seconds=0.3"}]}
`
	f := newProbe(t, "admit", fmt.Sprintf(config, "10/s"))
	f.up()
	v := f.rehearse("--ramp 2s --hold 5s")
	t.Logf("RESULT %+v", v)
	equal(t, "the count that 10 checkouts a second need", v.Nodes >= 4 && v.Nodes <= 5, true)
	equal(t, "the admission rate", v.Admission, "600/m")
	f.run("room", "rate", "3/s")
	equal(t, "two nodes hold with a slower line", f.rehearse("--rate 30 --ramp 2s --hold 15s").Holds, true)
}
