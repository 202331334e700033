//go:build bench

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// fill writes a vendor folder of 12 kB files that pack to about a third, as source code and images together do.
func (f *fleet) fill(files int, seed uint64) {
	random := rand.NewChaCha8([32]byte{byte(seed)})
	noise := make([]byte, 3500)
	for i := range files {
		_, _ = random.Read(noise)
		line := fmt.Sprintf("def function_%d(argument):\n    return argument + %d\n", i, seed)
		f.write(fmt.Sprintf("vendor/package%d/module%d/file%d.py", i/200, i/10, i), string(noise)+strings.Repeat(line, 8500/len(line)))
	}
}

const capfile = `require "capistrano/setup"
require "capistrano/deploy"
require "capistrano/scm/git"
install_plugin Capistrano::SCM::Git
`

// capistranoDeploy is stock Capistrano, with the restart that a deploy of ours includes: the web process, and
// a wait for the health check.
const capistranoDeploy = `set :application, "probe"
set :repo_url, "git://10.77.0.1/.git"
set :branch, "main"
set :deploy_to, "/srv/capistrano"
set :keep_releases, 10
set :log_level, :error
set :format, :simpletext
task :restart_app do
  on roles(:all) do
    execute "systemctl restart peer-web && until curl -fs -H 'X-Forwarded-Proto: https' 127.0.0.1:9000/up; do sleep 0.08; done"
  end
end
after "deploy:publishing", :restart_app
`

func (f *fleet) prepareCapistrano() (dir string) {
	dir = f.t.TempDir()
	key, knownHosts := f.peerAccess(dir)
	stage := fmt.Sprintf("set :ssh_options, keys: [%q], keys_only: true, user_known_hosts_file: %q, verify_host_key: :always\n", key, knownHosts)
	for _, node := range f.status().Nodes {
		if node.Role == "web" {
			stage += fmt.Sprintf("server %q, user: \"root\", roles: %%w[app]\n", node.Address)
		}
	}
	check(f.t, os.MkdirAll(dir+"/config/deploy", 0o755))
	for name, content := range map[string]string{"Capfile": capfile, "config/deploy.rb": capistranoDeploy, "config/deploy/production.rb": stage} {
		check(f.t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	f.run("exec", "web", "--", `printf '[Service]\nWorkingDirectory=/srv/capistrano/current\nEnvironment=PORT=9000\nExecStart=/usr/bin/python3 probe.py serve\n' >/etc/systemd/system/peer-web.service`)
	daemon := f.peer(f.dir, "git", "daemon", "--listen=10.77.0.1", "--export-all", "--base-path="+f.dir)
	daemon.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	check(f.t, daemon.Start())
	f.t.Cleanup(func() {
		_ = syscall.Kill(-daemon.Process.Pid, syscall.SIGKILL)
		_ = daemon.Wait()
	})
	return dir
}

// settle lets background work end, ours and the kernel's, so that neither tool is timed on the other's.
func (f *fleet) settle() {
	eventually(f.t, 5*time.Minute, "the nodes' housework", func() bool {
		return exec.Command("pgrep", "-f", "^(find /srv/app/trash|/opt/primetime/[0-9a-f]+ spares)").Run() != nil
	})
	syscall.Sync()
}

func TestBenchDeploy(t *testing.T) {
	f := newProject(t, "bench", "testdata/probe")
	f.write("primetime.yaml", `name: bench
app: {packages: [git, python3, python3-pymysql], web: python3 probe.py serve, health: /up}
web: {nodes: 20}
database: {nodes: 1}
`)
	f.fill(5000, 0)
	f.up()
	commit := func(edition string) {
		f.write("edition", edition)
		cmd := exec.Command("sh", "-ec", "git init -qb main; git add -A; git -c gc.auto=0 -c user.name=bench -c user.email=bench@example.com commit -qm release; git repack -dq")
		cmd.Dir = f.dir
		f.timed(cmd)
	}
	commit("first")
	capistrano := f.prepareCapistrano()
	theirs := func(edition string) timing {
		f.settle()
		took, _ := f.timed(f.peer(capistrano, "cap", "production", "deploy"))
		equal(t, "nodes that Capistrano updated", strings.Count(f.run("exec", "web", "--", "curl -s 127.0.0.1:9000"), " "+edition), 20)
		return took
	}
	ours := func(edition string, flags ...string) timing {
		f.settle()
		took := f.timeCLI(1, append([]string{"deploy"}, flags...)...)
		equal(t, "nodes that we updated", strings.Count(f.run("exec", "web", "--", "curl -s 127.0.0.1:6083"), " "+edition), 20)
		return took
	}
	theirs("first") // clones its mirror on each node

	var ourRuns, theirRuns []timing
	for _, edition := range []string{"one", "two", "three"} {
		commit(edition)
		ourRuns, theirRuns = append(ourRuns, ours(edition, "--all-at-once")), append(theirRuns, theirs(edition))
	}
	fmt.Println("RESULT one-file runs, ours then theirs:", ourRuns, theirRuns)
	compare("deploy one changed file of 5,000", middle(ourRuns), "Capistrano", middle(theirRuns).took, 4)
	commit("canary")
	compare("the same, with canary and batches", ours("canary"), "Capistrano, all at once", middle(theirRuns).took, 0)

	f.fill(5000, 1)
	commit("new")
	compare("deploy a wholly new 60 MB release", ours("new", "--all-at-once"), "Capistrano", theirs("new").took, 1)
}

// TestBenchDeployMemory uses two nodes, which spares 11 GB of disk: all nodes share one copy of what is sent.
func TestBenchDeployMemory(t *testing.T) {
	f := newProbe(t, "large", "web: {nodes: 2}\ndatabase: {nodes: 1}\n")
	f.up()
	for _, files := range []int{5000, 50000} {
		f.fill(files, uint64(files%251))
		took := f.timeCLI(1, "deploy", "--all-at-once")
		fmt.Printf("RESULT deploy %d new files, %d MB, to 2 nodes: %s\n", files, files*12/1000, took)
	}
}
