package e2e

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

type finding struct{ Check, Grade, Evidence, Remedy string }

// examine returns the findings of one grade, by check. The exit code must agree with them.
func (f *fleet) examine(grade string, paths ...string) map[string]string {
	f.t.Helper()
	r := f.try(append([]string{"check", "--json"}, paths...)...)
	if r.code != 0 && r.code != 3 {
		f.t.Fatalf("check exited %d: %s", r.code, r.stderr)
	}
	found, want := map[string]string{}, 0
	for _, one := range decode[struct{ Findings []finding }](f.t, r.stdout).Findings {
		if one.Grade == "no-go" {
			want = 3
		}
		if one.Remedy == "" && (one.Grade == "no-go" || one.Grade == "warning") {
			f.t.Errorf("%+v has no remedy", one)
		}
		if one.Grade == grade || grade == "" {
			found[one.Check] += one.Grade + ": " + one.Evidence + "\n"
		}
	}
	equal(f.t, "the exit code of check", r.code, want)
	return found
}

// expectFaults holds the no-go findings against pairs of a check and a phrase, and allows no others.
func (f *fleet) expectFaults(pairs ...string) {
	f.t.Helper()
	found, expected := f.examine("no-go"), map[string]bool{}
	for pair := range slices.Chunk(pairs, 2) {
		expected[pair[0]] = true
		contains(f.t, pair[0]+": "+found[pair[0]], pair[1])
	}
	for name, evidence := range found {
		if f.t.Logf("FOUND %s: %s", name, strings.TrimSpace(evidence)); !expected[name] {
			f.t.Errorf("that fault of %s was not planted", name)
		}
	}
}

type stage struct {
	Rate     float64 `json:"visitors_per_second"`
	Requests float64 `json:"requests_per_second"`
	Median   float64 `json:"median_ms"`
	Failed   int
	Trouble  string
	Limited  string `json:"generator_limit"`
}

type verdict struct {
	Capacity                     float64
	Holds                        bool
	Bottleneck, Evidence, Report string
	Nodes                        int    `json:"recommended_nodes"`
	Admission                    string `json:"recommended_admission"`
	Stages                       []stage
	Burst                        stage
}

func (f *fleet) rehearse(flags string) verdict {
	f.t.Helper()
	r := f.try(words("rehearse --json " + flags)...)
	if r.stdout == "" {
		f.t.Fatalf("rehearse exited %d: %s", r.code, r.stderr)
	}
	v := decode[verdict](f.t, r.stdout)
	equal(f.t, "the exit code of rehearse", r.code, map[bool]int{false: 3}[v.Holds])
	return v
}

func (f *fleet) suggested() (names []string) {
	f.t.Helper()
	for _, s := range decode[[]struct{ Subject, Runbook string }](f.t, f.run("runbook", "suggest", "--json")) {
		names = append(names, cmp.Or(s.Runbook, s.Subject))
	}
	return names
}

func inSeconds(seconds int) string {
	return time.Now().UTC().Add(time.Duration(seconds) * time.Second).Format(time.DateTime)
}

// TestTheNight touches each of the night's commands once. The drills go through them in depth.
func TestTheNight(t *testing.T) {
	f := newProject(t, "shop", "../examples/shop")
	f.write("primetime.yaml", string(must(os.ReadFile(f.path("primetime.yaml"))))+smallest+
		fmt.Sprintf("event: {timezone: UTC, schedule: [{at: '2020-01-01 00:00', scale: 9}, {at: %q, scale: 2}]}\n", inSeconds(8)))
	f.write("runbooks/Own.md", "\uFEFF"+strings.ReplaceAll("# Mine\n\n## Inputs\n\n- `WORD`: any\n\n## Close\n\n```sh run\nprimetime emergency on\nprintf %s \"$WORD\" >>said\n```\n\n"+
		"```sh undo\nprimetime emergency off\n```\n\n## Ask\n\n> **Confirm:** Go on?\n", "\n", "\r\n"))
	f.up()

	v := f.rehearse("--rate 30 --ramp 0s --hold 4s")
	equal(t, "30 visitors a second hold", v.Holds && v.Burst.Failed == 0 && v.Burst.Requests > 100, true)
	equal(t, "real orders", f.sql("SELECT COUNT(*) FROM orders"), "0")
	contains(t, string(must(os.ReadFile(v.Report))), "buy, 3: submit /checkout", "<svg")

	eventually(t, 15*time.Second, "the step", func() bool { return strings.Contains(f.run("schedule", "run"), "Scaled to 2") })
	f.expect(0, words("schedule run"), "Nothing is due")
	f.expect(0, words("schedule show"), "skipped: its time had passed", "done at", "NOT ARMED")
	f.awaitMail(time.Second, "now has 2 web nodes")
	f.expectFaults()

	const word = "$(touch hacked) 'x' `y`"
	f.expect(2, words("runbook run own"), "needs WORD=VALUE")
	f.expect(0, []string{"runbook", "run", "own", "--dry-run", "WORD=" + word}, "primetime emergency on")
	equal(t, "a dry run closed the site", f.status().Emergency, false)
	f.expect(3, []string{"runbook", "run", "own", "WORD=" + word}, "stopped at step 2. Ask")
	f.expect(2, words("runbook run own --yes WORD=other"), "already used another WORD")
	f.expect(0, words("runbook run own --yes"), "Going on with")
	equal(t, "what the step wrote, once", string(must(os.ReadFile(f.path("said")))), word)
	f.expectFaults("nodes", "the site is closed")
	f.expect(0, words("runbook undo own --yes"), "1 step taken back")
	equal(t, "the site is closed after undo", f.status().Emergency, false)
	contains(t, f.run("status", "--prometheus"), `primetime_node_healthy{fleet="shop",node="shop-web-2",role="web"} 1`)

	saved := decode[struct{ Report, Logs string }](t, f.run("down", "--yes", "--json"))
	contains(t, string(must(os.ReadFile(saved.Report))), "runbook own: 1. Close", "undone", "schedule run", "Requests a second")
	contains(t, string(must(exec.Command("gzip", "-dc", saved.Logs).Output())), "shop-db-1 mariadbd:", "shop-web-2 ")
}
