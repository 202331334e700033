package e2e

import (
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// TestDemo follows a new user through the sample shop, in a project that root does not own.
func TestDemo(t *testing.T) {
	const owner = 23456
	f := newProject(t, "shop", "")
	check(t, os.Chown(f.dir, owner, owner))
	tour := f.run("demo", ".")
	f.url = f.status().URL
	contains(t, tour, "The shop is open at "+f.url, "scale 8")
	f.expectShape(1, 3, 3)
	f.expect(0, words("plan"), "Nothing to do")

	t.Run("a visitor buys and uploads", func(t *testing.T) {
		ada := f.visitor()
		contains(t, ada.get("/", "Host", "anything.example").body, "Unspillable Mug", "25 left", "Sign in")
		contains(t, ada.post("/login", url.Values{"email": {"ada@example.com"}}).body, "ada@example.com")
		contains(t, ada.post("/checkout", url.Values{"product": {"3"}}).body, "Order #1 ")
		contains(t, ada.post("/checkout", url.Values{"product": {"3"}}).body, "Order #2 ")
		equal(t, "stock", f.sql("SELECT stock FROM products WHERE id = 3"), "23")
		contains(t, f.awaitMail(20*time.Second, "Your order #2").Body, "Unspillable Mug")
		photo, kind := multipart("a.jpg", "photo", "12345")
		ada.expect(http.StatusOK, http.MethodPost, "/upload", photo, "Content-Type", kind)
		eventually(t, 20*time.Second, "the photo's job", func() bool { return strings.Contains(ada.get("/account").body, "5 bytes, processed on shop-web-") })
		if page := f.visitor().get("/").body; strings.Contains(page, "ada@") {
			t.Error("a guest got Ada's page")
		}
	})

	t.Run("pages and assets are compressed", func(t *testing.T) {
		for _, path := range []string{"/", "/account", "/shop.css"} {
			equal(t, path, f.visitor().get(path, "Accept-Encoding", "gzip").header.Get("Content-Encoding"), "gzip")
		}
	})

	t.Run("exec passes everything through", func(t *testing.T) {
		cmd := f.command("exec", "shop-web-2", "--", "sh", "-c", `cat; printf '%s' "$1" >&2; exit 42`, "-", "it's $HOME")
		cmd.Stdin = strings.NewReader("a\x00b\r\n")
		equal(t, "result", f.finish(cmd), result{"a\x00b\r\n", "it's $HOME", 42})
		same(t, "hostnames", sortedLines(f.run("exec", "db", "--", "hostname")), []string{"shop-db-1: shop-db-1", "shop-db-2: shop-db-2", "shop-db-3: shop-db-3"})
		f.expect(1, words("exec web -- false"), "shop-web-3: exit status 1")
		f.expect(2, words("exec shop-web-9 -- true"), "shop-web-3")
		equal(t, "ssh", f.run("ssh", "web-1", "--", "hostname"), "shop-web-1\n")
	})

	t.Run("OpenSSH gets in with host keys checked", func(t *testing.T) {
		equal(t, "hostname", f.openSSH("shop-db-2", "hostname"), "shop-db-2\n")
	})

	t.Run("logs and mail test", func(t *testing.T) {
		f.sh("web-3", "echo a needle | systemd-cat -t needle")
		eventually(t, 5*time.Second, "the log line", func() bool { return strings.Contains(f.run("logs", "web"), "shop-web-3 needle: a needle") })
		f.expect(0, words("mail test"), "shop-web-1  sent to ops@example.com", "shop-web-3  sent to")
		equal(t, "sender", f.awaitMail(time.Second, "test from shop-web-2").From, "shop@example.com")
		contains(t, f.run("logs", "web-1", "--service", "postfix"), "status=sent")
	})

	t.Run("the network has no way out", func(t *testing.T) {
		equal(t, "routes", f.sh("web-1", "ip route | cut -d' ' -f1"), "10.77.0.0/16")
	})

	t.Run("the app is unprivileged", func(t *testing.T) {
		equal(t, "users", f.sh("web-1", "ps -o user= -C python3 | sort -u"), "app")
		contains(t, f.sh("web-1", "setpriv --reuid=app cat /etc/postfix/relay-login /etc/primetime/cron.json 2>&1 | grep -c 'Permission denied'"), "2")
	})

	f.expect(3, words("down"), "--yes")
	backup := f.down()
	info, err := os.Stat(backup)
	check(t, err)
	equal(t, "the backup's mode", info.Mode(), 0o600)
	f.expect(0, words("down --yes"), "Nothing to do")
	check(t, filepath.WalkDir(f.dir, func(path string, entry fs.DirEntry, err error) error {
		if info, _ := entry.Info(); err == nil && info.Sys().(*syscall.Stat_t).Uid != owner {
			t.Errorf("%s does not belong to the project's owner", path)
		}
		return err
	}))
	git := exec.Command("sh", "-c", "git init -q && git status --porcelain --untracked-files=all")
	git.Dir, git.Env = f.dir, append(os.Environ(), "GIT_DIR="+filepath.Join(t.TempDir(), "git"), "GIT_WORK_TREE="+f.dir)
	if untracked := f.finish(git).stdout; !strings.Contains(untracked, "web.py") || strings.Contains(untracked, "backups") || strings.Contains(untracked, ".primetime") {
		t.Errorf("git should see the shop, and neither state nor backups:\n%s", untracked)
	}
}

func (f *fleet) openSSH(node, line string) string {
	f.t.Helper()
	config := filepath.Join(f.t.TempDir(), "config")
	check(f.t, os.WriteFile(config, []byte(f.run("ssh-config")), 0o600))
	r := f.finish(exec.Command("ssh", "-F", config, "-o", "BatchMode=yes", node, line))
	if r.code != 0 {
		f.t.Fatalf("ssh %s: %s", node, r.stderr)
	}
	return r.stdout
}
