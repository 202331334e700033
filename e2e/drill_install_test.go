//go:build drills

package e2e

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// newDesk is this machine as a user with sudo would have it, in a mount namespace that takes whatever is installed.
// It returns a way to run a line as that user.
func newDesk(t *testing.T) (asUser func(line string) string) {
	holder := exec.Command("unshare", "--mount", "sh", "-ec", `for dir in /etc /usr /var/lib/dpkg /var/log /home; do
			mkdir -p "$0$dir/upper" "$0$dir/work"; mount -t overlay -o "lowerdir=$dir,upperdir=$0$dir/upper,workdir=$0$dir/work" desk "$dir"
		done
		useradd --create-home --no-log-init visitor; echo 'visitor ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/visitor
		cp -R "$1/dist" /home/visitor; git clone --quiet --bare "$1" /home/visitor/primetime.git; chown -R visitor: /home/visitor
		mkdir /home/visitor/modules /home/visitor/cache "$0/upper" "$0/work"
		mount --bind -o ro "$(go env GOMODCACHE)" /home/visitor/modules
		mount -t overlay -o "lowerdir=$(go env GOCACHE),upperdir=$0/upper,workdir=$0/work" desk /home/visitor/cache
		find /home/visitor/cache -type d -exec chown visitor {} +
		echo ready; read -r _ || true`, t.TempDir(), must(filepath.Abs("..")))
	holder.Stderr = os.Stderr
	input, output := must(holder.StdinPipe()), must(holder.StdoutPipe())
	check(t, holder.Start())
	t.Cleanup(func() {
		input.Close()
		_ = holder.Wait() // a failure to start has been reported
	})
	_, err := bufio.NewReader(output).ReadString('\n')
	check(t, err)
	return func(line string) string {
		t.Helper()
		cmd := exec.Command("nsenter", fmt.Sprint("--target=", holder.Process.Pid), "--mount", "setpriv", "--reuid=visitor", "--regid=visitor", "--init-groups", "sh", "-ec", "cd; "+line)
		cmd.Env = []string{
			"HOME=/home/visitor", "PATH=/usr/local/bin:/usr/bin:/bin:" + filepath.Dir(must(exec.LookPath("go"))), "PRIMETIME_LOCAL_ROOT=" + localRoot(),
			"GOMODCACHE=/home/visitor/modules", "GOCACHE=/home/visitor/cache", "GOPROXY=off",
		}
		var complaint strings.Builder
		cmd.Stderr = &complaint
		said, err := cmd.Output()
		if err != nil {
			t.Fatalf("%s: %v\n%s%s", line, err, said, &complaint)
		}
		return string(said)
	}
}

// TestDrillInstall takes the git URL's program from the last commit, and the others from the working tree.
func TestDrillInstall(t *testing.T) {
	if output, err := exec.Command("sh", "-c", "make -C .. dist TARGETS=linux_$(go env GOARCH)").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	const demo = "; primetime demo"
	for way, install := range map[string]string{
		"deb":     "(cd dist; sha256sum --check --quiet SHA256SUMS); sudo dpkg --install dist/*.deb" + demo,
		"archive": "sudo tar -xzf dist/*.tar.gz -C /usr/local --no-overwrite-dir" + demo,
		"git":     "git clone --quiet file://$HOME/primetime.git primetime && make -C primetime install" + demo,
		"make":    "git clone --quiet file://$HOME/primetime.git primetime && make -C primetime install demo; ln -s primetime/examples/shop primetime-demo",
	} {
		t.Run(way, func(t *testing.T) {
			asUser := newDesk(t)
			t.Cleanup(func() { asUser("cd primetime-demo 2>/dev/null || exit 0; primetime down --yes") })
			site := find(t, `open at (\S+)`, asUser(install))
			contains(t, (&visitor{t, site, http.DefaultClient}).get("/").body, "<html")
			equal(t, "files at home that are root's", asUser("find primetime-demo/ .config -user root"), "")
			contains(t, asUser("primetime version; ls $(dirname $(command -v primetime))/../share/bash-completion/completions/primetime"), " linux/")
			contains(t, asUser("cd primetime-demo; primetime __complete logs ''"), "shop-web-3\n", "db\n")
		})
	}
}

func TestDrillInventory(t *testing.T) {
	f := newProbe(t, "listed", "web: {nodes: 2}\ndatabase: {nodes: 1}\n")
	f.up()
	said := f.runScript("primetime inventory >fleet.yml; LC_ALL=C.UTF-8 ANSIBLE_HOME=$PWD/.ansible ANSIBLE_SSH_ARGS=-C ansible -i fleet.yml web -m command -a 'echo {{ private_address }}'").stdout
	contains(t, said, "listed-web-1 | CHANGED", "10.77.16.2")
	equal(t, "nodes reached", strings.Count(said, "CHANGED"), 2)
}
