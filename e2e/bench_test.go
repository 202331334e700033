//go:build bench

package e2e

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// timing is one command's wall time and peak memory.
type timing struct {
	took     time.Duration
	memoryMB int64
}

func (f *fleet) timed(cmd *exec.Cmd) (timing, result) {
	f.t.Helper()
	began := time.Now()
	r := f.finish(cmd)
	if r.code != 0 {
		f.t.Fatalf("%s failed:\n%s%s", cmd, r.stdout, r.stderr)
	}
	return timingOf(cmd, began), r
}

func timingOf(cmd *exec.Cmd, began time.Time) timing {
	return timing{time.Since(began), cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss >> 10}
}

func (t timing) String() string { return fmt.Sprintf("%.2fs/%dMB", t.took.Seconds(), t.memoryMB) }

// middle is the median time, with the highest memory.
func middle(runs []timing) timing {
	runs = slices.SortedFunc(slices.Values(runs), func(a, b timing) int { return int(a.took - b.took) })
	return timing{runs[len(runs)/2].took, slices.MaxFunc(runs, func(a, b timing) int { return int(a.memoryMB - b.memoryMB) }).memoryMB}
}

func (f *fleet) timeCLI(count int, args ...string) timing {
	runs := make([]timing, count)
	for i := range runs {
		runs[i], _ = f.timed(f.command(args...))
	}
	return middle(runs)
}

// compare prints one line of the results. A missed target is reported, not failed: timings are no test.
func compare(what string, ours timing, peer string, theirs time.Duration, target float64) {
	ratio, verdict := theirs.Seconds()/ours.took.Seconds(), ""
	if target > 0 {
		verdict = fmt.Sprintf("target %gx: %s", target, map[bool]string{true: "met", false: "MISSED"}[ratio >= target])
	}
	fmt.Printf("RESULT %-34s %6.2fs %4d MB | %-40s %6.2fs | %5.1fx %s\n", what, ours.took.Seconds(), ours.memoryMB, peer, theirs.Seconds(), ratio, verdict)
}

// peer runs another tool inside the fleet's namespace, so that it reaches the nodes as directly as the CLI does.
func (f *fleet) peer(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command("nsenter", append([]string{"--net=/run/primetime/" + f.rememberID() + ".net", "env", "LC_ALL=C.UTF-8"}, args...)...)
	cmd.Dir = dir
	return cmd
}

// peerAccess returns the login key, and a known_hosts file by address.
func (f *fleet) peerAccess(dir string) (key, knownHosts string) {
	f.run("ssh-config")
	private := filepath.Join(f.home, "fleets", f.rememberID())
	hosts := string(must(os.ReadFile(private + "/known_hosts")))
	for _, node := range f.status().Nodes {
		hosts = strings.ReplaceAll(hosts, node.Name+" ", node.Address+" ")
	}
	check(f.t, os.WriteFile(dir+"/known_hosts", []byte(hosts), 0o600))
	return private + "/id_ed25519", dir + "/known_hosts"
}

// The six files and four services that Ansible is asked to keep, on the 20 nodes after the first two.
var (
	ansibleFiles = []string{
		"/etc/nginx/nginx.conf", "/etc/varnish/default.vcl", "/etc/postfix/master.cf", "/etc/primetime/database-proxy.json",
		"/etc/systemd/system/nginx.service", "/etc/systemd/system/postfix.service",
	}
	ansibleServices = []string{"nginx", "varnish", "postfix", "primetime-database-proxy"}
)

func (f *fleet) prepareAnsible() (dir string, nodes []string) {
	dir = f.t.TempDir()
	key, knownHosts := f.peerAccess(dir)
	inventory := ""
	for _, node := range f.status().Nodes {
		if index, _ := strconv.Atoi(strings.TrimPrefix(node.Name, f.node("web-"))); index > 2 {
			nodes, inventory = append(nodes, node.Name), inventory+node.Address+"\n"
		}
	}
	playbook := "- hosts: all\n  gather_facts: false\n  tasks:\n"
	for i, file := range ansibleFiles {
		check(f.t, os.WriteFile(fmt.Sprintf("%s/file%d", dir, i), []byte(f.run("exec", "web-3", "--", "cat", file)), map[bool]os.FileMode{true: 0o600, false: 0o644}[strings.HasSuffix(file, ".json")]))
		playbook += fmt.Sprintf("  - copy: {src: file%d, dest: %s, mode: preserve}\n", i, file)
	}
	for _, service := range ansibleServices {
		playbook += fmt.Sprintf("  - systemd: {name: %s, state: started}\n", service)
	}
	for name, content := range map[string]string{"inventory": inventory, "site.yml": playbook, "ansible.cfg": fmt.Sprintf(`[defaults]
inventory = inventory
forks = 20
remote_user = root
private_key_file = %s
interpreter_python = /usr/bin/python3
[ssh_connection]
pipelining = true
control_path_dir = %s
ssh_args = -o ControlMaster=auto -o ControlPersist=20s -o UserKnownHostsFile=%s
`, key, dir, knownHosts)} {
		check(f.t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	f.t.Cleanup(func() { closeSSHMasters(dir) })
	return dir, nodes
}

func closeSSHMasters(dir string) {
	for _, entry := range must(os.ReadDir(dir)) {
		if entry.Type()&os.ModeSocket != 0 {
			_ = exec.Command("ssh", "-S", filepath.Join(dir, entry.Name()), "-O", "exit", "node").Run()
		}
	}
}

func TestBenchFleet(t *testing.T) {
	f := newProject(t, "shop", "../examples/shop")
	f.run("image", "build")
	fmt.Printf("RESULT up from nothing, image cached: %.1fs\n", f.timeCLI(1, "up").took.Seconds())
	f.up()
	f.run("scale", "2")
	grow := f.timeCLI(1, "scale", "22")
	f.expectShape(1, 22, 3)
	noChange, status := f.timeCLI(5, "up"), f.timeCLI(5, "status")
	round := f.timeCLI(5, "exec", "all", "--", "true")

	dir, nodes := f.prepareAnsible()
	confirm, report := f.timed(f.peer(dir, "ansible-playbook", "site.yml"))
	equal(t, "nodes that Ansible found unchanged", strings.Count(report.stdout, "changed=0 "), 20)
	closeSSHMasters(dir)

	// The same 20 nodes become bare clones again: the packages, and nothing configured or enabled.
	for _, node := range nodes {
		f.sh(node, "cd /etc/systemd/system/multi-user.target.wants && rm primetime-* nginx.service varnish.service postfix.service "+strings.Join(ansibleFiles, " ")+" && sync")
		f.run("node", "kill", node)
	}
	boot := f.timeBoot()
	configure, report := f.timed(f.peer(dir, "ansible-playbook", "site.yml"))
	equal(t, "nodes that Ansible configured", strings.Count(report.stdout, "changed=10 "), 20)

	compare("up that changes nothing, 26 nodes", noChange, "Ansible: 6 files, 4 services, 20 nodes", confirm.took, 30)
	compare("scale from 2 to 22 serving nodes", grow, fmt.Sprintf("boot 20 (%.1fs), then Ansible", boot.Seconds()), boot+configure.took, 5)
	compare("status, 26 nodes", status, "one SSH round: exec all -- true", round.took, 0)
}

// timeBoot has `up` power the dead nodes on, and kills it once they all answer SSH, before it configures any.
func (f *fleet) timeBoot() time.Duration {
	cmd := f.command("up")
	progress, err := cmd.StderrPipe()
	check(f.t, err)
	began := time.Now()
	check(f.t, cmd.Start())
	booted := 0
	for lines := bufio.NewScanner(progress); booted < 20 && lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "ok") && strings.Contains(lines.Text(), ": power on") {
			booted++
		}
	}
	took := time.Since(began)
	check(f.t, cmd.Process.Kill())
	_ = cmd.Wait()
	equal(f.t, "nodes booted", booted, 20)
	return took
}
