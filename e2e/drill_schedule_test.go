//go:build drills

package e2e

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/primetime-cli/primetime/internal/bucket"
	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/container"
	pipes "github.com/primetime-cli/primetime/internal/relay"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks/cloud/cloudtest"
)

// webhook stands in for a chat service.
type webhook struct {
	forward string
	mu      sync.Mutex
	heard   []string
	read    int
}

func newWebhook(t *testing.T) *webhook {
	h := &webhook{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var alert struct{ Content string }
		_ = json.NewDecoder(r.Body).Decode(&alert) // what is not JSON is then waited for in vain
		h.mu.Lock()
		defer h.mu.Unlock()
		h.heard = append(h.heard, alert.Content)
	}))
	t.Cleanup(server.Close)
	h.forward = strconv.Quote("hooks.test:80=" + server.Listener.Addr().String())
	return h
}

// await returns the next alert with a phrase.
func (h *webhook) await(t *testing.T, phrase string) (alert string) {
	t.Helper()
	eventually(t, 2*time.Minute, "an alert with "+phrase, func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		at := slices.IndexFunc(h.heard[h.read:], func(text string) bool { return strings.Contains(text, phrase) })
		if at >= 0 {
			alert, h.read = h.heard[h.read+at], h.read+at+1
		}
		return at >= 0
	})
	t.Logf("%s ALERT %q", time.Now().UTC().Format(time.TimeOnly), alert)
	return alert
}

func (h *webhook) count(phrase string) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return strings.Count(strings.Join(h.heard, "\n"), phrase)
}

// startSystemd runs a real user manager. Its mount plays a host that systemd has booted.
func (f *fleet) startSystemd() (units string) {
	t, config, runtime := f.t, f.t.TempDir(), f.t.TempDir()
	env := []string{"XDG_CONFIG_HOME=" + config, "XDG_RUNTIME_DIR=" + runtime, "DBUS_SESSION_BUS_ADDRESS="}
	name := "primetime-test-" + strings.ToLower(rand.Text()[:8])
	group := must(container.TopCgroup(name).Open(t.Context()))
	defer group.Close()
	t.Cleanup(func() {
		check(t, container.TopCgroup(name).Destroy(context.Background()))
		_ = exec.Command("find", "/sys/fs/cgroup/systemd/"+name, "-depth", "-type", "d", "-delete").Run() // only a hybrid host has it
	})
	manager := exec.Command("unshare", "--mount", "--propagation=slave", "sh", "-ec",
		"mkdir -p /run/systemd; mount -t tmpfs none /run/systemd; mkdir /run/systemd/system; exec /lib/systemd/systemd --user --unit=timers.target")
	manager.Env = append(env, "PATH="+os.Getenv("PATH"), "HOME="+config)
	check(t, container.Start(manager, group))
	f.env = append(f.env, env...)
	return filepath.Join(config, "systemd", "user")
}

// lingering runs a command as on a host where the user may linger.
func (f *fleet) lingering(cmd *exec.Cmd) {
	f.t.Helper()
	cmd.Path, cmd.Args = must(exec.LookPath("unshare")), append([]string{"unshare", "--mount", "sh", "-ec",
		`mount -t tmpfs none /var/lib/systemd; mkdir /var/lib/systemd/linger; touch /var/lib/systemd/linger/root; exec "$@"`, "sh"}, cmd.Args...)
	if r := f.finish(cmd); r.code != 0 {
		f.t.Fatalf("%s: %+v", cmd, r)
	}
}

func (f *fleet) armTimer() (units string) {
	units = f.startSystemd()
	f.lingering(f.command("schedule", "install", "--every", "2s"))
	return units
}

func newEvent(t *testing.T, name string, event func() string) (*fleet, *webhook) {
	key, secret, hook := rand.Text(), rand.Text(), newWebhook(t)
	base := fixedCapacity + "web: {nodes: 1}\nalerts: {webhook_secret: HOOK}\ns3: {endpoint: 'http://s3.test:9000'}\n" +
		fmt.Sprintf("provider: {forward: [%s, 's3.test:9000=127.0.0.1:%s']}\n", hook.forward, startSeaweed(t, key, secret))
	f := newProbe(t, name, "  secrets: .env\n"+base)
	f.write(".env", "HOOK=http://hooks.test/x\nAWS_ACCESS_KEY_ID="+key+"\nAWS_SECRET_ACCESS_KEY="+secret)
	f.up()
	f.configure("  secrets: .env\n" + base + "event:\n  timezone: UTC\n  backup_to: s3://vault/last\n" + event())
	f.up()
	return f, hook
}

func TestDrillScheduleByTimer(t *testing.T) {
	f, hook := newEvent(t, "timed", func() string {
		return fmt.Sprintf("  busy: 100/s\n  warning: 10s\n  schedule: [{at: %q, scale: 4}, {at: %q, scale: 2}, {at: %q, scale: 3}, {at: %q, scale: 1}, {at: %q, down: true}]\n",
			inSeconds(15), inSeconds(30), inSeconds(45), inSeconds(60), inSeconds(85))
	})
	stopBuying := f.buyer()
	f.visitor().expect(http.StatusOK, http.MethodPost, "/upload?id=photo", "photo")
	units := f.armTimer()
	contains(t, f.examine("ok")["teardown"], "is armed by the timer")
	for _, count := range []int{4, 2, 3, 1} { // two airings
		hook.await(t, fmt.Sprintf("now has %d web nodes", count))
		f.expectShape(1, count, 1)
	}
	hook.await(t, "will be torn down")
	warned := time.Now()
	stored := find(t, `--restore (s3://\S+)`, hook.await(t, "is torn down"))
	equal(t, "the warning had its time", time.Since(warned) > 10*time.Second, true)
	orders := stopBuying()
	eventually(t, 30*time.Second, "the timer to remove itself", func() bool {
		left, _ := filepath.Glob(units + "/*primetime*")
		linked, _ := filepath.Glob(units + "/*/*primetime*")
		return len(left)+len(linked) == 0
	})
	f.expectNothingLeft()
	equal(t, "steps announced", hook.count("now has"), 4)
	f.expect(0, words("schedule run"), "no fleet")

	check(t, os.RemoveAll(f.path("backups"))) // the timer's machine is gone too
	f.up("--restore", stored)
	same(t, "orders", f.events("order"), orders)
	same(t, "uploads", f.uploaded(), []string{"photo"})
	f.expect(0, words("schedule run"), "Nothing is due") // the old schedule must not end the new fleet
	t.Logf("RESULT %d orders came back from %s", len(orders), stored)
}

func TestDrillScheduleInTrouble(t *testing.T) {
	began := time.Now()
	f, hook := newEvent(t, "late", func() string {
		began = time.Now()
		return fmt.Sprintf("  busy: 8/s\n  hold: 10s\n  warning: 8s\n  schedule: [{at: %q, scale: 6}, {at: %q, scale: 2}, {at: %q, scale: 1}, {at: %q, down: true}]\n",
			inSeconds(8), inSeconds(9), inSeconds(25), inSeconds(100))
	})
	f.visitor().expect(http.StatusOK, http.MethodPost, "/order?id=one", "")
	time.Sleep(time.Until(began.Add(10 * time.Second)))
	t.Log("a missed timer catches up, and five at once do it once")
	_ = wait.Each(make([]int, 5), func(int) error {
		equal(t, "exit code", f.try("schedule", "run").code, 0)
		return nil
	})
	f.expectShape(1, 2, 1)
	equal(t, "steps done", hook.count("now has"), 1)
	f.expect(0, words("schedule show"), "a later step overtook it")

	t.Log("a scale-down waits for an emergency, a manual scale-up and a crowd")
	f.run("emergency", "on")
	time.Sleep(time.Until(began.Add(26 * time.Second)))
	f.expect(0, words("schedule run"), "Put off", "the emergency page is on")
	hook.await(t, "Put off: the step to 1")
	f.run("emergency", "off")
	stop := f.crowd(12)
	f.run("scale", "3")
	f.expect(0, words("schedule run"), "someone added web nodes")
	eventually(t, 30*time.Second, "the hold to end", func() bool { return strings.Contains(f.run("schedule", "run"), "the site is busy") })
	f.expectShape(1, 3, 1)
	equal(t, "alerts of that", hook.count("Put off"), 1)
	stop()

	t.Log("the export fails")
	f.sh("db-1", `mariadb late -e "CREATE TABLE broken (id INT PRIMARY KEY) ENGINE=MyISAM; INSERT INTO broken VALUES (1); FLUSH TABLES"; rm /var/lib/mysql/late/broken.MYD`)
	f.armTimer()
	hook.await(t, "now has 1 web nodes")
	hook.await(t, "will be torn down")
	contains(t, hook.await(t, "The teardown has failed"), "broken", "its data are kept")
	hook.await(t, "will be torn down")
	f.expect(2, words("schedule postpone 2072-01-06 09:00"), "over 30 days")
	f.expect(0, words("schedule postpone 25s"), "is now at")
	postponed := time.Now()
	f.expectShape(1, 1, 1)
	equal(t, "the database", fmt.Sprint(f.events("order")), "[one]")
	f.visitor().get("/")
	f.sh("db-1", "install --owner=mysql /dev/null /var/lib/mysql/late/broken.MYD; mariadb late -e 'DROP TABLE broken'")
	hook.await(t, "is torn down")
	equal(t, "the postponement held", time.Since(postponed) > 25*time.Second, true)
	f.expectNothingLeft()
}

func TestDrillScheduleAutoscale(t *testing.T) {
	f, hook := newEvent(t, "auto", func() string { return "  hold: 5s\n  autoscale: {min: 1, max: 3}\n" })
	f.armTimer()
	stop := f.crowd(24)
	contains(t, hook.await(t, "now has 2"), "queueing")
	hook.await(t, "now has 3")
	stop()
	contains(t, hook.await(t, "now has 2"), "quiet")
	hook.await(t, "now has 1")
	f.expect(0, words("schedule uninstall"), "is removed")
	f.expect(0, words("schedule show"), "NOT ARMED")
	f.expectShape(1, 1, 1)
}

// TestDrillScheduleWorkflow runs the workflow's own command on a machine that has only the repository and its secrets.
func TestDrillScheduleWorkflow(t *testing.T) {
	l, key, secret, hook := newLab(t), rand.Text(), rand.Text(), newWebhook(t)
	world := cloudtest.Start(t, config.Hetzner, l.listen("127.0.0.1:0"), l.machines(), cloudtest.Conditions{Quota: 10})
	empty, s3 := world.Things(), "127.0.0.1:"+startSeaweed(t, key, secret)
	_, chat, _ := strings.Cut(strings.Trim(hook.forward, `"`), "=")
	for port, target := range map[string]string{":9000": s3, ":80": chat} {
		door := l.listen(labAddress + port)
		t.Cleanup(func() { door.Close() })
		go pipes.Serve(door, func(net.Conn) (net.Conn, func(), error) {
			conn, err := net.Dial("tcp", target)
			return conn, nil, err
		})
	}
	check(t, must(bucket.Settings{Endpoint: "http://" + s3, Region: "us-east-1", Name: "team", AccessKey: key, SecretKey: secret}.Open(nil)).Ensure(t.Context()))
	base := "  secrets: .env\n" + smallest + "provider: {kind: hetzner}\nstate: s3://team/state\ns3: {endpoint: 'http://" + labAddress + ":9000'}\nalerts: {webhook_secret: HOOK}\n"
	f := newProbe(t, "remote", base)
	f.write(".env", "HOOK=http://"+labAddress+"/x\nAWS_ACCESS_KEY_ID="+key+"\nAWS_SECRET_ACCESS_KEY="+secret)
	f.lab, f.env = l, append(slices.Clone(world.Env), "PRIMETIME_STATE_ACCESS_KEY_ID="+key, "PRIMETIME_STATE_SECRET_ACCESS_KEY="+secret)
	f.up()
	f.configure(base + fmt.Sprintf("event: {timezone: UTC, warning: 2s, backup_to: s3://team/last, schedule: [{at: %q, scale: 2}, {at: %q, down: true}]}\n", inSeconds(12), inSeconds(45)))
	f.up()
	check(t, exec.Command("git", "init", "--quiet", f.dir).Run())
	written := decode[struct{ Workflow string }](t, f.run("schedule", "install", "--json", "--github", "https://example.com/primetime")).Workflow
	var workflow struct {
		Jobs map[string]struct {
			Steps []struct {
				Run string
				Env map[string]string
			}
		}
	}
	check(t, yaml.Unmarshal(must(os.ReadFile(written)), &workflow))
	step, given := workflow.Jobs["run"].Steps[2], append(slices.Clone(f.env), "PRIMETIME_KEY="+f.run("state", "key"))
	given = slices.DeleteFunc(given, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return step.Env[name] == "" && name != "HCLOUD_ENDPOINT"
	})
	eventually(t, 3*time.Minute, "the teardown", func() bool {
		time.Sleep(2 * time.Second)
		run := l.command(t.Context(), "sh", "-ec", step.Run)
		run.Dir = t.TempDir()
		run.Env = append(slices.Clone(given), "HOME="+t.TempDir(), "RUNNER_TEMP="+run.Dir)
		check(t, errors.Join(os.Symlink(binary, run.Dir+"/primetime"), os.WriteFile(run.Dir+"/primetime.yaml", must(os.ReadFile(f.path("primetime.yaml"))), 0o600)))
		r := f.finish(run)
		if r.code != 0 {
			t.Fatalf("%+v", r)
		}
		return strings.Contains(r.stdout, "is torn down")
	})
	hook.await(t, "now has 2 web nodes")
	hook.await(t, "--restore s3://team/last/remote-")
	same(t, "what the account has", world.Things(), empty)
}
