package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// knock prints each socket in the file system, or abstract, that takes a connection.
const knock = `python3 - <<'END'
import socket
for line in open("/proc/net/unix").readlines()[1:]:
    fields = line.split()
    if fields[3] == "00010000" and len(fields) > 7:
        try:
            socket.socket(socket.AF_UNIX, int(fields[4], 16)).connect(fields[7].replace("@", "\0"))
            print(fields[7])
        except OSError:
            pass
END`

// TestWhatTheAppCanReach plays an app that has been taken over.
func TestWhatTheAppCanReach(t *testing.T) {
	f := newProbe(t, "walled", "  secrets: .env\n"+smallest+"redis: {nodes: 1}\nwaiting_room: {paths: [/checkout], rate: 1/s}\n")
	f.write(".env", "PROBE_KEY=the-apps-own-secret")
	f.up()

	// Whatever looks like a key in the files that only a daemon may read, on any node, less what the app is given.
	given := f.asApp("web-1", "env")
	keys := regexp.MustCompile(`[\w+/]{32,}`).FindAllString(f.run("exec", "all", "--", `find /etc/primetime /etc/haproxy /etc/mysql /etc/postfix /etc/redis /etc/varnish /etc/ssh -type f ! -perm -o=r -exec cat {} + 2>/dev/null | tr -d '\0' || true`), -1)
	keys = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(keys))), func(key string) bool { return strings.Contains(given, key) })
	if len(keys) < 10 {
		t.Fatalf("only %d keys were found to look for", len(keys))
	}
	search := func(patterns ...string) string {
		return f.piped(strings.Join(patterns, "\n"), "exec", "web-1", "--", `cat >/tmp/keys; setpriv --reuid=app --regid=app --init-groups sh -c '
			grep -rlsFf /tmp/keys --devices=skip /etc /run /srv /root /home /var/lib/primetime /var/log /var/spool /var/backups /proc/[0-9]*/cmdline /proc/[0-9]*/environ
			systemctl show "*" 2>/dev/null | grep -Ff /tmp/keys'; true`).stdout
	}
	// Syncthing runs as the app, whose files it copies, so its key and its socket give the app nothing more.
	equal(t, "where the app can read a key", search(keys...), "/srv/app/syncthing/key.pem\n")
	contains(t, search("walled-web-1"), "/etc/hosts") // the search can find things

	for _, socket := range sortedLines(f.asApp("web-1", knock)) {
		if !regexp.MustCompile(`^(/run/systemd/(journal/|userdb/|io\.systemd\.)|/run/mysqld/mysqld\.sock$|public/|/run/primetime-web\.sock$|/run/primetime-shared/)`).MatchString(socket) {
			t.Errorf("the app can connect to %s", socket)
		}
	}
	contains(t, f.asApp("web-1", "varnishadm ping 2>&1 || echo refused"), "refused")
	for _, node := range f.status().Nodes {
		contains(t, f.asApp("web-1", "curl -s "+node.Address+":9400"), "wrong key")
	}
	writable := f.asApp("web-1", "find /etc /usr/local /var/lib/primetime /opt /root -writable ! -type l 2>/dev/null || true")
	equal(t, "what the app can change outside its folders", writable, "")
	for _, statement := range []string{"SELECT * FROM mysql.user", "SELECT * FROM primetime.setup", "SET GLOBAL read_only = 1", "SELECT 1 INTO OUTFILE '/tmp/x'"} {
		contains(t, f.piped(statement, "db", "shell").stderr, "denied")
	}

	f.asApp("web-1", `logger "the key is $PROBE_KEY"`)
	f.try("run", "--", "echo", "the-apps-own-secret")
	saved := decode[struct{ Report, Logs string }](t, f.run("down", "--yes", "--json"))
	kept := string(must(os.ReadFile(saved.Report))) + string(must(exec.Command("gzip", "-dc", saved.Logs).Output()))
	contains(t, kept, "the key is [secret]")
	for _, key := range append(keys, "the-apps-own-secret", find(t, `DB_PASSWORD=(\S+)`, given)) {
		if at := strings.Index(kept, key); at >= 0 {
			t.Errorf("the report or the logs hold a key: %s", kept[max(0, at-150):at+8])
		}
	}
}
