package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// probeApp is the app section that runs testdata/probe. A test appends to it, indented or not.
const probeApp = `app:
  packages: [python3, python3-pymysql]
  migrate: python3 probe.py migrate
  web: python3 probe.py serve
  worker: python3 probe.py work $QUEUE
  pending_jobs: python3 probe.py count $QUEUE
  move_jobs: python3 probe.py move $FROM $TO
  health: /up
  public: public
  shared: [uploads]
  scratch: [incoming]
`

// fleet is one project folder, and whatever fleet it has.
type fleet struct {
	t               *testing.T
	name, dir, home string
	url             string
	env             []string
	lab             *lab     // the network that its commands run in, if not this machine's
	ids             []string // of every fleet that the folder has had
}

// newProject copies an app to a folder whose name needs quoting.
func newProject(t *testing.T, name, app string) *fleet {
	t.Helper()
	f := &fleet{t: t, name: name, dir: filepath.Join(t.TempDir(), "my app's"), home: t.TempDir()}
	if app != "" {
		check(t, os.CopyFS(f.dir, os.DirFS(app)))
		check(t, errors.Join(os.RemoveAll(f.path(".primetime")), os.RemoveAll(f.path("backups"))))
	} else {
		check(t, os.Mkdir(f.dir, 0o755))
	}
	t.Cleanup(func() {
		if _, err := os.Stat(f.path("primetime.yaml")); err != nil {
			return
		}
		if t.Failed() {
			t.Log(f.try("status").stdout, f.try("logs", "--lines", "4").stdout)
		}
		// Without its state a fleet is simply swept away, which is quicker than saving it.
		f.rememberID()
		check(t, os.RemoveAll(f.path(".primetime")))
		f.run("down", "--yes", "--discard-data")
		f.expectNothingLeft()
	})
	return f
}

func newProbe(t *testing.T, name, config string) *fleet {
	t.Helper()
	f := newProject(t, name, "testdata/probe")
	f.configure(config)
	return f
}

func (f *fleet) configure(config string) {
	f.write("primetime.yaml", "name: "+f.name+"\n"+probeApp+config)
}

func (f *fleet) path(name string) string { return filepath.Join(f.dir, name) }

func (f *fleet) write(name, content string) {
	f.t.Helper()
	check(f.t, errors.Join(os.MkdirAll(filepath.Dir(f.path(name)), 0o755), os.WriteFile(f.path(name), []byte(content), 0o644)))
}

// edit makes a new edition of the probe app. Some words in its name make it misbehave.
func (f *fleet) edit(edition string) {
	check(f.t, os.RemoveAll(f.path("public")))
	f.write("edition", edition)
	f.write("public/style-"+edition+".css", "body { content: '"+edition+"' }")
}

func (f *fleet) node(suffix string) string { return f.name + "-" + suffix }

type scene struct {
	name string
	play func(*fleet)
}

// play runs scenes in turn on the one fleet, and stops at the first that fails.
func (f *fleet) play(afterEach func(*fleet), scenes ...scene) {
	for _, s := range scenes {
		if !f.t.Run(s.name, func(t *testing.T) {
			inScene := *f
			inScene.t = t
			s.play(&inScene)
			afterEach(&inScene)
		}) {
			return
		}
	}
}

type result struct {
	stdout, stderr string
	code           int
}

func (f *fleet) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), 12*time.Minute)
	f.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, binary, args...)
	if f.lab != nil {
		cmd = f.lab.command(ctx, binary, args...)
	}
	cmd.Dir, cmd.Env = f.dir, append(os.Environ(), "PRIMETIME_HOME="+f.home, "SUDO_UID=", "SUDO_USER=") // the folders are root's
	cmd.Env = append(append(cmd.Env, "CLOUDFLARE_API_TOKEN=", "PRIMETIME_KEY="), f.env...)
	return cmd
}

func (f *fleet) finish(cmd *exec.Cmd) result {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		f.t.Errorf("cannot run %s: %v", cmd, err)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (f *fleet) try(args ...string) result { return f.finish(f.command(args...)) }

// expect runs a command that must exit with a code and say each of some things.
func (f *fleet) expect(code int, args []string, phrases ...string) result {
	f.t.Helper()
	began := time.Now()
	r := f.try(args...)
	if took := time.Since(began); took > 2*time.Second {
		f.t.Logf("%s took %.1fs", strings.Join(args, " "), took.Seconds())
	}
	if r.code != code {
		f.t.Fatalf("primetime %s exited %d, want %d\n%s%s", strings.Join(args, " "), r.code, code, r.stdout, r.stderr)
	}
	contains(f.t, r.stdout+r.stderr, phrases...)
	return r
}

func (f *fleet) run(args ...string) string {
	f.t.Helper()
	return f.expect(0, args).stdout
}

func words(line string) []string { return strings.Fields(line) }

func (f *fleet) up(args ...string) {
	f.t.Helper()
	f.run(append([]string{"up"}, args...)...)
	if f.url = f.status().URL; f.lab != nil {
		f.url = f.lab.publish(f.url)
	}
	f.rememberID()
}

// down returns the backup's path.
func (f *fleet) down() string {
	f.t.Helper()
	f.rememberID()
	backup := decode[struct{ Backup string }](f.t, f.run("down", "--yes", "--json")).Backup
	f.expectNothingLeft()
	return backup
}

func (f *fleet) sh(node, line string) string {
	f.t.Helper()
	return strings.TrimSpace(f.run("exec", node, "--", line))
}

// asApp runs a line as the app does, in the live release.
func (f *fleet) asApp(node, line string) string {
	f.t.Helper()
	return strings.TrimSpace(f.run("run", "--node", node, "--", line))
}

// awaitEverywhere waits until a line, run in the live release, prints the same on every web node.
func (f *fleet) awaitEverywhere(line, want string) {
	f.t.Helper()
	for _, node := range f.status().role("web") {
		eventually(f.t, 20*time.Second, fmt.Sprintf("%q on %s", want, node), func() bool {
			return strings.TrimSpace(f.try("exec", node, "--", "cd /srv/app/current && "+line).stdout) == want
		})
	}
}

func (f *fleet) sql(query string, flags ...string) string {
	f.t.Helper()
	cmd := f.command(slices.Concat(words("db shell"), flags, words("-- --skip-column-names --raw"))...)
	cmd.Stdin = strings.NewReader(query)
	r := f.finish(cmd)
	if r.code != 0 {
		f.t.Fatalf("%s: %s", query, r.stderr)
	}
	return strings.TrimSpace(r.stdout)
}

// events lists the details that the probe app has noted under a kind, sorted.
func (f *fleet) events(kind string) []string {
	f.t.Helper()
	return sortedLines(f.sql("SELECT detail FROM events WHERE kind = '" + kind + "'"))
}

func sortedLines(text string) []string {
	return slices.Sorted(slices.Values(strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })))
}

type nodeStatus struct {
	Name, Role, Release, Address, Problem string
	Requests                              int
	Healthy, Writer, Drained              bool
	CronLeader                            bool `json:"cron_leader"`
}

type status struct {
	Name, URL, Release string
	Emergency          bool
	Nodes              []nodeStatus
}

func (f *fleet) status() status {
	f.t.Helper()
	return decode[status](f.t, f.run("status", "--json"))
}

func (s status) names(match func(nodeStatus) bool) (names []string) {
	for _, node := range s.Nodes {
		if match(node) {
			names = append(names, node.Name)
		}
	}
	return names
}

func (s status) role(role string) []string {
	return s.names(func(node nodeStatus) bool { return node.Role == role })
}

// expectShape checks the counts, that every node is healthy and in rotation, and that there is one leader and one writer.
func (f *fleet) expectShape(balancers, web, databases int) (leader, writer string) {
	f.t.Helper()
	s := f.status()
	leaders, writers := s.names(func(n nodeStatus) bool { return n.CronLeader }), s.names(func(n nodeStatus) bool { return n.Writer })
	writers = slices.DeleteFunc(writers, func(name string) bool { return !slices.Contains(s.role("db"), name) }) // a shard has its own
	if len(s.role("balancer")) != balancers || len(s.role("web")) != web || len(s.role("db")) != databases || len(leaders) != 1 || len(writers) != 1 ||
		len(s.names(func(n nodeStatus) bool { return !n.Healthy || n.Drained || n.Role == "web" && n.Release != s.Release })) > 0 {
		f.t.Fatalf("want %d balancer, %d web and %d db nodes, all well, with one leader and one writer; got %+v", balancers, web, databases, s)
	}
	return leaders[0], writers[0]
}

type mail struct {
	Node, From, Subject, Body string
	To                        []string
}

func (f *fleet) inbox() []mail {
	f.t.Helper()
	return decode[[]mail](f.t, f.run("mail", "inbox", "--json"))
}

func (f *fleet) awaitMail(within time.Duration, subject string) (found mail) {
	f.t.Helper()
	eventually(f.t, within, "a mail about "+subject, func() bool {
		inbox := f.inbox()
		at := slices.IndexFunc(inbox, func(m mail) bool { return strings.Contains(m.Subject, subject) })
		if at >= 0 {
			found = inbox[at]
		}
		return at >= 0
	})
	return found
}

func (f *fleet) rememberID() string {
	keys, _ := os.ReadDir(filepath.Join(f.home, "fleets"))
	for _, key := range keys {
		f.ids = append(slices.DeleteFunc(f.ids, func(id string) bool { return id == key.Name() }), key.Name())
	}
	if len(f.ids) == 0 {
		return ""
	}
	return f.ids[len(f.ids)-1]
}

func cgroupsOf(id string) []string {
	hybrid, _ := filepath.Glob("/sys/fs/cgroup/*/primetime-" + id)
	unified, _ := filepath.Glob("/sys/fs/cgroup/primetime-" + id)
	return append(hybrid, unified...)
}

func localRoot() string {
	if root := os.Getenv("PRIMETIME_LOCAL_ROOT"); root != "" {
		return root
	}
	return "/var/lib/primetime"
}

// leftovers finds the processes, mounts, namespaces, cgroups and disks of a fleet.
func leftovers(id string) []string {
	found := cgroupsOf(id)
	for _, path := range []string{"/run/primetime/" + id + ".net", filepath.Join(localRoot(), "fleets", id)} {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			found = append(found, path)
		}
	}
	for _, view := range []string{"cgroup", "cmdline", "mountinfo"} {
		files, _ := filepath.Glob("/proc/[0-9]*/" + view)
		for _, file := range files {
			text, _ := os.ReadFile(file)
			state, _ := os.ReadFile(filepath.Join(filepath.Dir(file), "status"))
			if bytes.Contains(text, []byte(id)) && !bytes.Contains(state, []byte("(zombie)")) {
				found = append(found, file)
			}
		}
	}
	return found
}

func (f *fleet) expectNothingLeft() {
	f.t.Helper()
	for _, id := range f.ids {
		if found := leftovers(id); len(found) > 0 {
			f.t.Errorf("fleet %s has left %v", id, found)
		}
	}
}

// rebootHost does to the fleet what a restart of this machine would: its processes die at once, and its
// namespace goes.
func (f *fleet) rebootHost() {
	f.t.Helper()
	id := f.rememberID()
	group := cgroupsOf(id)[0]
	check(f.t, os.WriteFile(group+"/cgroup.kill", []byte("1"), 0))
	eventually(f.t, time.Minute, "the fleet's processes to die", func() bool {
		return exec.Command("find", group, "-depth", "-type", "d", "-delete").Run() == nil
	})
	namespace := "/run/primetime/" + id + ".net"
	check(f.t, errors.Join(exec.Command("umount", namespace).Run(), os.Remove(namespace)))
}

// freeze stops or resumes every process of a node, which then holds its connections and answers nothing.
func (f *fleet) freeze(node string, frozen bool) {
	f.t.Helper()
	value := map[bool]string{true: "1", false: "0"}[frozen]
	check(f.t, os.WriteFile(fmt.Sprintf("%s/%s/cgroup.freeze", cgroupsOf(f.rememberID())[0], node), []byte(value), 0))
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("want %q in:\n%s", phrase, text)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// same compares two lists as multisets, so it notices both losses and repeats.
func same(t *testing.T, what string, got, want []string) {
	t.Helper()
	surplus := map[string]int{}
	for _, item := range got {
		surplus[item]++
	}
	for _, item := range want {
		if surplus[item]--; surplus[item] == 0 {
			delete(surplus, item)
		}
	}
	if len(surplus) > 0 {
		t.Errorf("%s: got %d, want %d; surplus of each that differs: %.1000s", what, len(got), len(want), fmt.Sprint(surplus))
	}
}

func eventually(t *testing.T, within time.Duration, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(within); !happened(); time.Sleep(250 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s", within, what)
		}
	}
}

func freePort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
}
