package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// serves checks that every web node runs an edition, under a version.
func (f *fleet) serves(edition, version string) {
	f.t.Helper()
	s := f.status()
	equal(f.t, "the live version", s.Release, version)
	editions := f.try("exec", "web", "--", "echo $(cat /srv/app/current/edition)").stdout // a dead node fails it
	for _, node := range s.Nodes {
		if node.Role == "web" && node.Healthy {
			equal(f.t, node.Name, node.Release, version)
			contains(f.t, editions, node.Name+": "+edition+"\n")
		}
	}
	contains(f.t, f.visitor().get("/page").body, edition+" ")
}

// deployUnderLoad deploys, and after every third deploy rolls back, with POSTs and 5-second requests running.
func deployUnderLoad(t *testing.T, nodes, deploys int, settings string) *fleet {
	f := newProbe(t, "roll", fmt.Sprintf("web: {nodes: %d}\ndatabase: {nodes: 1}\ncache: {pages: [/page], ttl: 1h}\n"+
		"cron: [{name: tick, schedule: '* * * * *', run: python3 probe.py tick}]\n%s", nodes, settings))
	f.up()
	machines := f.run("exec", "web-1", "--", "cat /etc/machine-id")
	traffic, rollbacks := f.startLoad(5), 0
	for i := 1; i <= deploys; i++ {
		f.edit(fmt.Sprint("e", i))
		f.run("deploy", "--version", fmt.Sprint("1.", i))
		f.serves(fmt.Sprint("e", i), fmt.Sprint("1.", i))
		if i%3 == 0 {
			f.run("rollback")
			f.serves(fmt.Sprint("e", i-1), fmt.Sprint("1.", i-1))
			rollbacks++
		}
	}
	t.Logf("%d nodes, %d deploys, %d rollbacks", nodes, deploys, rollbacks)
	traffic.endWithoutFailure(t)
	f.expectNothingLost(&traffic.ledger)
	equal(t, "migrations", len(sortedLines(f.sql("SELECT id FROM events WHERE kind = 'migrated'"))), deploys+1)
	equal(t, "ticks that ran twice", f.sql("SELECT COUNT(*) - COUNT(DISTINCT detail) FROM events WHERE kind = 'tick'"), "0")
	equal(t, "the machine", f.run("exec", "web-1", "--", "cat /etc/machine-id"), machines)
	return f
}

func TestDeployUnderLoad(t *testing.T) {
	f := deployUnderLoad(t, 4, 3, "deploy: {batch: 1, canary: 1s}\n")
	f.write("README", "an unrelated edit")
	f.expect(0, words("up"), "Nothing to do", "was rolled back to 1.2")
	f.run("scale", "5")
	f.serves("e2", "1.2")

	f.edit("worker")
	f.visitor().postTo("roll-web-2", "/job?kind=sleep&subject=6", "")
	f.visitor().postTo("roll-web-2", "/upload?id=held&delay=3600", "held")
	time.Sleep(1500 * time.Millisecond) // for the worker to take the job
	f.run("deploy", "--all-at-once")
	f.sql("UPDATE jobs SET due = NOW()")
	f.awaitJobs()
	equal(t, "the job that was running", f.sql("SELECT node, edition FROM events WHERE kind = 'did-sleep'"), "roll-web-2\te2")
	equal(t, "the job that came after", f.sql("SELECT node, edition FROM events WHERE detail = 'held'"), "roll-web-2\tworker")
}

const releaseSettings = "web: {nodes: 3}\ndatabase: {nodes: 1}\ntimeouts: {boot: 4s, step: 6s}\n"

func TestReleases(t *testing.T) {
	f := newProbe(t, "ship", releaseSettings+"deploy: {keep: 3, canary: 2s}\n")
	f.up()
	f.play(func(*fleet) {}, scene{"bad releases leave the old one serving", badReleases}, scene{"versions", versions},
		scene{"odd files and secrets", oddFilesAndSecrets}, scene{"dead and hung nodes", deadAndHungNodes}, scene{"the lock", theLock})
}

// failsToDeploy is for a fleet that serves the edition "good" as 1.0.
func (f *fleet) failsToDeploy(edition, app, deploy string, phrases ...string) {
	f.t.Helper()
	f.edit(edition)
	f.configure(app + releaseSettings + "deploy: {keep: 3, canary: 4s, " + deploy + "}\n")
	f.expect(1, words("deploy"), append(phrases, "Release 1.0 is still live")...)
	f.serves("good", "1.0")
	f.expectShape(1, 3, 1)
}

func badReleases(f *fleet) {
	t := f.t
	f.edit("good")
	f.run("deploy", "--version", "1.0", "--all-at-once")
	config := string(must(os.ReadFile(f.path("primetime.yaml"))))
	f.edit("crash")
	f.write("primetime.yaml", strings.Replace(config, "web: {nodes: 3}", "web: {nodes: 2}", 1))
	f.expect(1, words("up"), "Release 1.0 is still live")
	f.edit("good")
	f.write("primetime.yaml", config)
	f.expect(0, words("up"), "3 web") // the count of the failed up is not kept
	traffic := f.startLoad(0.2)
	f.failsToDeploy("crash", "", "", "ship-web-1: try release 1.0.0.1 as the canary", "keeps exiting", "cannot boot with")
	f.failsToDeploy("sick", "", "", "GET /up with Host: localhost answered 500: the cellar is flooded")
	f.failsToDeploy("errors", "", "", "fails a page that the old release serves", "the checkout is on fire")
	f.failsToDeploy("bad-migration", "", "", "ship-web-1: run app.migrate", "the migration is broken")
	f.failsToDeploy("fine", "", "after: 'false'", "run deploy.after")
	traffic.endWithoutFailure(t)

	// With no page to try beforehand, only visitors can show the fault.
	traffic = f.startLoad(0.2)
	f.failsToDeploy("errors", "", "smoke: []", "ship-web-1: try release 1.0.0.1 as the canary: errors jumped", "the checkout is on fire")
	traffic.end()
	t.Logf("%d of %d requests met the bad canary", len(traffic.failures), traffic.requests)
	for _, failure := range traffic.failures {
		contains(t, failure, "500 <nil> \"ship-web-1 errors")
	}

	f.configure(releaseSettings + "deploy: {keep: 3, canary: 1ms}\n")
	f.edit("better")
	f.run("deploy")
	f.run("rollback")
	f.serves("good", "1.0")
}

func versions(f *fleet) {
	t := f.t
	git := func(line string) {
		t.Helper()
		cmd := exec.Command("sh", "-ec", line)
		cmd.Dir, cmd.Env = f.dir, append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com")
		equal(t, line, f.finish(cmd).code, 0)
	}
	f.edit("tagged")
	git("git init -q; git add -A; git commit -qm release; git tag v1.10.0; git tag nightly")
	f.run("deploy")
	f.serves("tagged", "1.10.0")
	f.expect(0, words("deploy"), "Nothing to do")
	f.edit("edited")
	f.expect(3, words("deploy --version 1.9.0"), "older than 1.10.0", "--allow-downgrade")
	f.expect(3, words("deploy --version 1.10"), "already another release")
	f.expect(2, words("deploy --version latest"), "not a version")
	f.run("deploy")
	f.serves("edited", "1.10.0.1")
	git("git checkout -q .; git clean -fdq")
	f.expect(3, words("deploy"), "version 1.10.0 is older")
	git("rm -rf .git")
	f.edit("older")
	f.run("deploy", "--version", "1.9.0", "--allow-downgrade")

	equal(t, "releases", fmt.Sprint(decode[[]struct {
		Version string
		Live    bool
	}](t, f.run("releases", "--json"))), "[{1.10.0.1 false} {1.10.0 false} {1.9.0 true}]")
	equal(t, "releases on a node", f.sh("web-2", "ls /srv/app/releases | wc -l"), "3")
	f.expect(2, words("rollback 1.0"), "is not kept")
	f.expect(3, words("deploy --version 1.0 --allow-downgrade"), "was already another release")
	f.run("rollback", "v1.10")
	f.serves("tagged", "1.10.0")
	f.expect(3, words("rollback"), "no earlier release")

	cmd := f.command("run", "--", "sh", "-c", `echo "$RELEASE $USER $(cat edition) $DB_NAME"; cat; exit 9`)
	cmd.Stdin = strings.NewReader("typed")
	equal(t, "run", f.finish(cmd), result{"1.10.0 app tagged ship\ntyped", "", 9})
	contains(t, f.run("audit"), "rollback v1.10", "failed: version 1.9.0 is older", "@")
}

func oddFilesAndSecrets(f *fleet) {
	t := f.t
	const list = `find odd -printf '%p %y %m %l\n' | LC_ALL=C sort; find odd -type f | LC_ALL=C sort | wc -l; cat odd/tool`
	local := func(line string) string {
		cmd := exec.Command("sh", "-ec", line)
		cmd.Dir = f.dir
		return f.finish(cmd).stdout
	}
	f.edit("odd")
	local("mkdir filler; cd filler; touch $(seq 100)") // so that most of each release is unchanged, and spares suit it
	for _, change := range []string{
		`mkdir -p odd/empty odd/was-folder; cd odd; touch -- "$(printf 'a b\n"\377')" -rf '$(id)' 'é🎉' was-folder/x was-file; echo one >tool; chmod 750 tool; ln -s ../nowhere link; ln -s /etc absolute`,
		`cd odd; rm -r was-folder was-file link; touch was-folder; mkdir was-file; ln -s tool link; chmod 600 -- -rf`,
		`chmod 700 odd; touch odd/1`, `touch odd/2`, `sleep 3; chmod 755 odd; touch odd/3`, // by now it lands in spares that the app has used
	} {
		local(change)
		f.run("deploy")
		equal(t, "the files", f.run("run", "--node", "web-3", "--", list), local(list))
		f.run("run", "--node", "web-3", "--", "echo altered in place >odd/tool; touch odd/empty/litter") // which the next release must not inherit
	}
	check(t, os.RemoveAll(f.path("odd")))

	f.write(".env", "export PROBE_KEY=\"a $b\r\n'c' \"\r\n")
	f.configure("  secrets: .env\n" + releaseSettings + "deploy: {keep: 3, canary: 1ms}\n")
	f.run("deploy")
	want := fmt.Sprintf(`{"PROBE_KEY": "%x"}`, "a $b\n'c' ")
	equal(t, "web", f.visitor().get("/environment").body, want)
	f.write(".env", "PROBE_KEY=rotated")
	f.expect(0, words("deploy"), "as the canary")
	contains(t, f.visitor().get("/environment").body, fmt.Sprintf("%x", "rotated"))
	f.expect(0, words("rollback"), "had other secrets")
	f.visitor().post("/job?kind=environment", nil)
	f.awaitJobs()
	equal(t, "the worker", f.events("did-environment")[0], want)
}

func deadAndHungNodes(f *fleet) {
	t := f.t
	f.run("node", "kill", "web-1")
	f.freeze("ship-web-3", true)
	f.edit("hotfix")
	f.expect(1, words("deploy --version 2.0"), "ship-web-1 is left as it is", "release 2.0 is live, but not everywhere", "ship-web-3: look at it", "no answer within 6s")
	f.freeze("ship-web-3", false)
	time.Sleep(2 * time.Second) // long enough for health checks to pass, were it still in rotation
	for range 20 {
		equal(t, "who serves", f.visitor().get("/").body, "ship-web-2 hotfix")
	}
	f.edit("hotfix2")
	f.run("deploy", "--version", "2.1") // a node that is plainly dead is no failure
	traffic := f.startLoad(0.2)
	f.run("node", "start", "web-1")
	traffic.endWithoutFailure(t)
	f.serves("hotfix2", "2.1")
	f.expectShape(1, 3, 1)
}

// theLock has a second operator work from a copy of the project and its state, as on another machine.
func theLock(f *fleet) {
	t := f.t
	settings := "  secrets: .env\n" + releaseSettings
	f.configure(settings + "deploy: {canary: 1ms, after: 'touch /tmp/hooked; sleep 20; touch /tmp/unhooked'}\n")
	other := *f
	other.dir, other.home = filepath.Join(t.TempDir(), "copy"), filepath.Join(t.TempDir(), "home")
	check(t, exec.Command("cp", "-a", f.dir, other.dir).Run())
	check(t, exec.Command("cp", "-a", f.home, other.home).Run())
	other.configure(settings + "deploy: {canary: 1ms}\n")
	other.edit("theirs")

	f.edit("mine")
	first := f.command("deploy", "--version", "3.0")
	check(t, first.Start())
	eventually(t, 30*time.Second, "the hook", func() bool { return f.try("exec", "web-1", "--", "test -e /tmp/hooked").code == 0 })
	for range 2 {
		other.expect(3, words("deploy --version 3.1"), "locked by `primetime deploy`", "s ago by")
		contains(t, f.visitor().get("/").body, " mine")
		for _, node := range f.status().Nodes { // the lease's connections drop
			if node.Role != "web" {
				f.sh(node.Name, `pkill -f '^sshd-session: root@notty' --older 2 || true`)
			}
		}
		time.Sleep(5 * time.Second)
	}
	check(t, first.Wait())
	f.sh("web-1", "rm /tmp/hooked /tmp/unhooked")

	f.configure(settings + "deploy: {canary: 4s}\n")
	f.edit("killed")
	v := f.visitor()
	killAtTheCanary := func() {
		cmd := f.command("deploy", "--version", "3.2")
		check(t, cmd.Start())
		eventually(t, 30*time.Second, "the canary", func() bool {
			return strings.HasSuffix(v.expect(http.StatusOK, http.MethodPost, "/", "").body, " killed")
		})
		check(t, cmd.Process.Kill())
		_ = cmd.Wait()
	}
	killAtTheCanary()
	contains(t, f.run("runbook", "suggest"), " rollback 3.0 ")
	f.run("rollback")
	f.serves("mine", "3.0")
	killAtTheCanary()
	other.expect(0, words("deploy --version 3.3"), "Taking over the lock from `primetime deploy`", "s ago by")
	other.serves("theirs", "3.3")
	contains(t, f.run("audit"), "killed, or still running")
}
