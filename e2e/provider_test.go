//go:build drills || live

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"
)

// ground is what the provider suite must know of where it runs.
type ground struct {
	provider string // the config's section
	widest   int    // how many web nodes to grow to
	standby  bool
	billed   bool
	power    bool // nodes can be switched off
}

func newSuiteFleet(t *testing.T, g ground) *fleet {
	return newProbe(t, "suite", `  build: echo "made on $(hostname)" >public/built.txt
`+smallest+`cron: [{name: tick, schedule: "* * * * *", run: python3 probe.py tick}]
event: {timezone: UTC, schedule: [{at: "`+time.Now().UTC().AddDate(0, 0, 2).Format("2006-01-02 15:04")+`", down: true}]}
provider: `+g.provider+"\n")
}

type cost struct {
	Hourly float64
	SoFar  float64 `json:"so_far"`
	Ahead  float64 `json:"until_teardown"`
}

// conform is the one suite for every provider. It leaves the fleet up, for scenes of the provider's own.
func conform(f *fleet, g ground) {
	t := f.t
	quote := decode[struct{ Cost cost }](t, f.run("plan", "--json")).Cost
	equal(t, "plan has a price for 48 hours", quote.Hourly > 0 && quote.Ahead > 47*quote.Hourly && quote.Ahead < 48*quote.Hourly, g.billed)
	f.up()
	f.expectShape(1, 1, 1)
	f.expect(0, words("up"), "Nothing to do")
	spent := decode[cost](t, f.run("cost", "--json"))
	equal(t, "cost agrees with plan", fmt.Sprintf("%.4f %t", spent.Hourly, spent.SoFar > 0), fmt.Sprintf("%.4f %t", quote.Hourly, g.billed))

	f.visitor().expect(http.StatusOK, http.MethodPost, "/upload?id=early", "early")
	if g.standby {
		contains(t, f.run("status"), "STANDBY")
		time.Sleep(2 * time.Second)
		equal(t, "jobs that wait in standby", f.sql("SELECT COUNT(*) FROM jobs"), "1")
		equal(t, "cron jobs in standby", f.sh("web-1", "grep -c probe.py /etc/primetime/cron.json || true"), "0")
		f.expect(3, words("go-live"), "--yes")
		if g.power {
			f.run("node", "kill", "web-1")
			f.expect(3, words("go-live --yes"), "would come back in standby")
			f.run("node", "start", "web-1")
		}
		f.run("go-live", "--yes")
	}
	f.awaitJobs()
	equal(t, "cron jobs", f.sh("web-1", "grep -c probe.py /etc/primetime/cron.json"), "1")
	f.run("mail", "test")
	f.sh("web-1", "rm /srv/app/current/uploads/early")
	f.sql("DELETE FROM events")

	traffic := f.startLoad(1)
	f.run("scale", fmt.Sprint(g.widest))
	f.expectShape(1, g.widest, 1)
	distinct := map[string]bool{}
	for _, node := range f.status().Nodes {
		identity := strings.Fields(f.sh(node.Name, "hostname; cat /etc/machine-id"))
		equal(t, "hostname", identity[0], node.Name)
		distinct[identity[1]] = true
	}
	equal(t, "machine ids", len(distinct), g.widest+2)
	f.edit("second")
	f.run("deploy", "--all-at-once")
	contains(t, f.visitor().get("/built.txt").body, "made on ")
	contains(t, f.visitor().get("/style-second.css").body, "second")
	f.run("scale", "1")
	traffic.endWithoutFailure(t)

	check(t, os.RemoveAll(f.path(".primetime")))
	f.expect(0, words("up"), "rebuild it from the provider", "Nothing to do")
	if g.power {
		f.run("node", "kill", "web-1")
		contains(t, f.run("status"), "powered off")
		f.run("node", "start", "web-1")
	}
	f.expectShape(1, 1, 1)
	f.expectNothingLost(&traffic.ledger)
	t.Logf("%d orders and %d uploads kept", len(traffic.orders), len(traffic.uploads))
}

// finishSuite tears the fleet down, and checks that the backup has its rows.
func finishSuite(f *fleet) {
	if rows := decode[struct{ Rows int }](f.t, f.run("down", "--yes", "--json")).Rows; rows == 0 {
		f.t.Error("the backup has no rows")
	}
	f.expect(0, words("down --yes"), "Nothing to do")
}
