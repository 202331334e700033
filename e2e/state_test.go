package e2e

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const smallest = "web: {nodes: 1}\ndatabase: {nodes: 1}\n"

func TestFleetsCoexistAndGuardTheirState(t *testing.T) {
	one, other := newProbe(t, "twin", smallest), newProbe(t, "twin", smallest)
	one.up()
	if progress := other.expect(0, words("up")).stderr; strings.Contains(progress, "image:") {
		t.Errorf("the second fleet built a layer:\n%s", progress)
	}
	other.up()
	one.visitor().post("/order?id=mine", nil)
	same(t, "the other fleet's orders", other.events("order"), nil)
	other.down()
	same(t, "orders", one.events("order"), []string{"mine"})

	state := one.path(".primetime/twin.production")
	for _, file := range []string{state + "/record", state + "/stack", state + "/fleet.json", filepath.Join(one.home, "fleets", one.rememberID(), "key.json")} {
		whole, err := os.ReadFile(file)
		check(t, err)
		check(t, os.WriteFile(file, whole[:len(whole)/2], 0o600))
		one.expect(3, words("up"), "damaged")
		check(t, os.Remove(file))
		if !strings.HasSuffix(file, ".json") {
			one.expect(3, words("up"), "twin.production")
		}
		check(t, os.WriteFile(file, whole, 0o600))
	}
	one.run("emergency", "on")
	check(t, os.RemoveAll(one.path(".primetime")))
	one.expect(3, words("status"), "state recover")
	one.expect(0, words("up"), "rebuild it from the provider", "Nothing to do", "the emergency page is on")
	one.run("emergency", "off")
	same(t, "orders after the state was lost", one.events("order"), []string{"mine"})
	one.write("primetime.yaml", "name: twin\nprovider: {kind: hetzner}\n"+probeApp)
	one.expect(3, words("up"), "twin runs on local")
	one.write("primetime.yaml", "name: renamed\n"+probeApp)
	one.expect(3, words("up"), "a fleet named twin that still exists")

	t.Run("changed packages roll the only web node, and spare the database", func(t *testing.T) {
		one.write("primetime.yaml", "name: twin\n"+strings.Replace(probeApp, "[python3,", "[jq, python3,", 1)+smallest)
		one.edit("with-jq")
		one.sql("DELETE FROM events")
		database := one.sh("db-1", "cat /etc/machine-id")
		traffic := one.startLoad(1)
		one.run("deploy")
		traffic.endWithoutFailure(t)
		one.expectShape(1, 1, 1)
		equal(t, "the new package", one.sh("web-1", "jq -n 1+1"), "2")
		equal(t, "the database node", one.sh("db-1", "cat /etc/machine-id"), database)
		one.awaitJobs()
		same(t, "uploads", one.uploaded(), traffic.uploads)
		one.expect(0, words("up"), "Nothing to do")
		one.run("rollback")
		one.serves("first", "0.0.0.1")
	})

	t.Run("an impostor gets nothing", func(t *testing.T) {
		one.sh("web-1", "cd /etc/ssh && rm ssh_host_ed25519_key && ssh-keygen -qt ed25519 -N '' -f ssh_host_ed25519_key && systemctl restart ssh")
		one.expect(1, words("exec web-1 -- true"), "host key")
	})
}

func TestBadUsage(t *testing.T) {
	f := newProbe(t, "usage", "")
	for line, phrase := range map[string]string{
		"scale": "accepts 1 arg", "scale 0": "from 1 to", "scale many": "from 1 to", "emergency": "say what to do", "emergency onn": "unknown command",
		"help stauts": "status", "completion bsh": "unknown command", "dashboard --port 70000": "1 to 65535",
		"stauts": "status", "up --fast": "unknown flag", "validate -f nowhere.yaml": "no such file", "up --restore nowhere.zip": "there is no backup",
	} {
		f.expect(2, words(line), phrase)
	}
	f.write("bad.yaml", "name: usage\napp:\n  wbe: x\nweb: {nodes: many}\ncron:\n  - {name: a, schedule: often, run: x}\n")
	f.expect(2, words("up -f bad.yaml"), "3 problems", `bad.yaml:3: app.wbe: unknown key; did you mean "web"?`, "bad.yaml:4: web.nodes", "bad.yaml:6: cron[0].schedule")

	// A user who cannot become root is told so in one line.
	public, err := os.MkdirTemp("", "primetime-usage-")
	check(t, err)
	defer os.RemoveAll(public)
	program, err := os.ReadFile(binary)
	check(t, err)
	check(t, errors.Join(os.Chmod(public, 0o755), os.WriteFile(public+"/primetime", program, 0o755),
		os.WriteFile(public+"/primetime.yaml", []byte("name: usage\napp: {web: x}\n"), 0o644)))
	cmd := f.command("up")
	cmd.Path, cmd.Dir, cmd.Env = public+"/primetime", public, []string{"HOME=" + public, "PATH=" + public}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 23456, Gid: 23456}}
	equal(t, "result", f.finish(cmd), result{"", "error: the local provider needs root; run this command with sudo\n", 1})
}

func TestStagingSharesNothingButTheConfig(t *testing.T) {
	f := newProbe(t, "twin", smallest)
	f.up()
	t.Cleanup(func() { f.run("-e", "staging", "down", "--yes", "--discard-data") })
	staging := &visitor{t, decode[status](t, f.run("-e", "staging", "up", "--json")).URL, http.DefaultClient}
	f.rememberID()
	staging.expect(http.StatusOK, http.MethodPost, "/order?id=trial", "")
	f.run("-e", "staging", "emergency", "on")
	f.visitor().expect(http.StatusOK, http.MethodPost, "/order?id=real", "")
	equal(t, "production's orders", strings.Join(f.events("order"), " "), "real")
	equal(t, "production's log knows of staging", strings.Contains(f.run("audit"), "emergency"), false)
	equal(t, "fleets with keys of their own", len(f.ids), 2)
	f.expect(2, words("-e staging node replace web-9"), "`primetime -e staging status`")
	contains(t, f.run("-e", "staging", "down", "--yes"), "backups/twin.staging-2")
}
