package health

import (
	"fmt"
	"strings"
	"testing"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/topology"
)

// well has web nodes at 0 to 2, of which the first leads cron, and database nodes at 3 to 5, of which the first writes.
func well() (fleet Fleet) {
	for _, node := range (topology.Counts{{Role: topology.Web}: 3, {Role: topology.DB}: 3}).Nodes("s") {
		facts := nodeapi.Facts{Units: map[string]nodeapi.UnitState{nodeapi.CronUnit: nodeapi.Running}, Vitals: &nodeapi.Vitals{Disk: nodeapi.Disk{Free: 50e9, Size: 80e9}}}
		if node.Role == topology.Web {
			facts.Web = nodeapi.WebFacts{Generation: "g", Version: "2", Serving: true}
		} else {
			facts.Database = nodeapi.DatabaseFacts{Primary: true, Synced: true, Writer: node.Index == 1, Leader: "s-web-1"}
		}
		fleet = append(fleet, Look{Node: node, Facts: facts})
	}
	return fleet
}

func TestSymptomsNameTheCauseAndNotItsEffects(t *testing.T) {
	kill := func(f Fleet, places ...int) {
		for _, i := range places {
			f[i].Facts, f[i].Silence = nodeapi.Facts{}, "gone"
		}
	}
	fail := func(f Fleet, places ...int) {
		for _, i := range places {
			f[i].Facts.Vitals.Answers = nodeapi.Tally{Requests: 40, Errors: 20}
		}
	}
	for want, cause := range map[string]func(Fleet){
		"":                              func(f Fleet) { f[1].Facts.Vitals.Answers = nodeapi.Tally{Requests: 4000, Errors: 20} },
		"web-node s-web-2":              func(f Fleet) { kill(f, 1) },
		"cron s-web-1 web-node s-web-1": func(f Fleet) { kill(f, 0) },
		"database-node s-db-3":          func(f Fleet) { kill(f, 5) },
		"database":                      func(f Fleet) { kill(f, 3, 4); fail(f, 0, 1, 2); f[0].Facts.Vitals.Queued = 99 },
		"app":                           func(f Fleet) { fail(f, 0, 2) },
		"odd-node s-web-3":              func(f Fleet) { fail(f, 2) },
		"odd-node s-web-2":              func(f Fleet) { f[1].Facts.Web.Version = "1" },
		"disk s-web-2":                  func(f Fleet) { fail(f, 1); f[1].Facts.Vitals.Disk.Free = 1e9 },
		"closed mail s-web-3": func(f Fleet) { // a closed site, which explains its failing nodes
			fail(f, 0)
			f[2].Facts.Vitals.StuckMail, f[3].Facts.Balancer.Switches = 1, map[nodeapi.SwitchName]bool{nodeapi.Teardown: true}
		},
		"backup":       func(f Fleet) { f[4].Facts.Database.BackupProblem = "the key has expired" },
		"capacity":     func(f Fleet) { f[0].Facts.Vitals.Queued = 6 },
		"mail s-web-3": func(f Fleet) { f[2].Facts.Units[nodeapi.MailUnit] = nodeapi.Stopped },
	} {
		fleet, got := well(), ""
		cause(fleet)
		for _, symptom := range fleet.Symptoms(fleet.CommonRelease()) {
			got += fmt.Sprint(symptom.Subject, " ", symptom.Node, " ")
		}
		if got = strings.Join(strings.Fields(got), " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
