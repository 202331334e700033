package e2e

import (
	"crypto/tls"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	"github.com/primetime-cli/primetime/internal/credentials"
)

// relay stands in for SendGrid, on loopback: it wants STARTTLS and AUTH, and can be blocked.
type relay struct {
	password string
	blocked  atomic.Bool
	mu       sync.Mutex
	mails    []string
}

type relaySession struct {
	*relay
	loggedIn bool
}

func (*relaySession) AuthMechanisms() []string { return []string{sasl.Plain} }

func (s *relaySession) Auth(string) (sasl.Server, error) {
	return sasl.NewPlainServer(func(_, user, password string) error {
		if s.loggedIn = user == "apikey" && password == s.password; !s.loggedIn {
			return smtp.ErrAuthFailed
		}
		return nil
	}), nil
}

func (s *relaySession) Mail(string, *smtp.MailOptions) error {
	if !s.loggedIn {
		return smtp.ErrAuthRequired
	}
	return nil
}

func (s *relaySession) Data(r io.Reader) error {
	text, err := io.ReadAll(r)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mails = append(s.mails, string(text))
	return err
}

func (*relaySession) Rcpt(string, *smtp.RcptOptions) error { return nil }
func (*relaySession) Reset()                               {}
func (*relaySession) Logout() error                        { return nil }

func (r *relay) count(phrase string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Count(strings.Join(r.mails, ""), phrase)
}

func startRelay(t *testing.T, password string) (r *relay, address string, certificate []byte) {
	r = &relay{password: password}
	certificate, key := credentials.NewSeed().Certificate("smtp.sendgrid.net")
	pair, err := tls.X509KeyPair(certificate, key)
	check(t, err)
	server := smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) {
		if r.blocked.Load() {
			return nil, &smtp.SMTPError{Code: 421, Message: "blocked for the test"}
		}
		return &relaySession{relay: r}, nil
	}))
	server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{pair}}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	return r, listener.Addr().String(), certificate
}

func TestSecretsAndRelay(t *testing.T) {
	const marker = "s3cr3t" + "marker"
	const password = "SG." + marker + `$a:b #c%d"e\`
	secrets := map[string]string{
		"PROBE_SIGNS": marker + "$HOME ${X} `id` %i #not-a-comment", "PROBE_QUOTES": `it's "` + marker + `" \n\`,
		"PROBE_SPACE": " " + marker + " ", "PROBE_KEY": "-----BEGIN KEY-----\n" + marker + "==\n-----END KEY-----\n", "PROBE_EMPTY": "", "PROBE_PLAIN": "ü$1#2",
	}
	standIn, address, certificate := startRelay(t, password)
	config := `  secrets: conf/keys
  setup: sh conf/setup.sh
  build: env >built-with; cat /etc/set-up >>built-with
web: {nodes: 2}
database: {nodes: 1}
timeouts: {drain: 8s}
provider: {kind: local, forward: ["smtp.sendgrid.net:2525=` + address + `"]}
mail: {provider: sendgrid, from: shop@example.com, ca_file: conf/relay.pem}
cron: [{name: tick, schedule: "* * * * *", run: python3 probe.py tick}]
`
	f := newProbe(t, "hush", config)
	f.write("conf/relay.pem", string(certificate))
	f.write("conf/setup.sh", "id -un >/etc/set-up")
	f.write("conf/keys", "\uFEFF"+strings.ReplaceAll(`# saved on Windows
export PROBE_SIGNS='`+secrets["PROBE_SIGNS"]+`'
PROBE_QUOTES="it's \"`+marker+`\" \\n\\"
PROBE_SPACE = " `+marker+` "  # a comment

PROBE_KEY="`+secrets["PROBE_KEY"]+`"
PROBE_EMPTY=
PROBE_PLAIN=ü$1#2
SMTP_PASSWORD='`+password+`'
`, "\n", "\r\n"))
	f.write(".env.production", "ALSO="+marker)
	f.write(".gitignore", "*.log\n")
	f.write("debug.log", marker)
	said := f.run("plan") + f.expect(0, words("up")).stderr + f.run("validate", "--json")
	f.url = f.status().URL
	v := f.visitor()

	for name, value := range secrets {
		secrets[name] = hex.EncodeToString([]byte(value))
	}
	want, _ := json.Marshal(secrets)
	arrived := func(where, got string) {
		t.Helper()
		equal(t, "the environment of "+where, strings.ReplaceAll(got, " ", ""), string(want))
	}
	arrived("web", v.get("/environment").body)
	v.post("/job?kind=environment", nil)
	f.awaitJobs()
	arrived("the worker", f.events("did-environment")[0])
	equal(t, "who ran app.setup", f.sh("web-1", "tail -1 /srv/app/current/built-with"), "root")

	f.run("mail", "test")
	equal(t, "test mails", standIn.count("Subject: Primetime test from hush-web-"), 2)
	f.expect(2, words("mail inbox"), "goes to its relay")
	standIn.blocked.Store(true)
	f.expect(1, words("mail test"), "blocked for the test")
	f.sh("web-2", "echo 'Subject: stuck' | sendmail buyer@example.com")
	f.expect(3, words("scale 1"), "hush-web-2: send its queued mail", "1 mails are waiting")
	f.run("node", "replace", "balancer-1", "--discard-data") // which is no leave to discard web-2
	equal(t, "web nodes", len(f.status().role("web")), 2)
	standIn.blocked.Store(false)
	f.run("scale", "1")
	equal(t, "the stuck mail", standIn.count("Subject: stuck"), 1)

	t.Run("a release that cannot start leaves the old one serving", func(t *testing.T) {
		f.edit("crash")
		failed := f.expect(1, words("up"), "hush-web-1: try release", "keeps exiting", "cannot boot with")
		if said += failed.stderr; strings.Contains(failed.stderr, "build packages") || strings.Contains(failed.stderr, "build setup") {
			t.Errorf("a change of code installed packages:\n%s", failed.stderr)
		}
		f.run("scale", "2")
		for range 6 {
			contains(t, v.get("/").body, " first")
		}
	})

	eventually(t, 65*time.Second, "a cron tick", func() bool { return len(f.events("cron-environment")) > 0 })
	arrived("cron", f.events("cron-environment")[0])

	said += f.run("logs", "--lines", "10000") + f.run("status", "--json") + f.run("exec", "all", "--", "ps -eww -o args")
	if strings.Contains(said, marker) {
		t.Errorf("a secret shows in a plan, log, error or argument list:\n%s", said[max(0, strings.Index(said, marker)-300):][:400])
	}
	places := []string{f.path(".primetime"), f.home}
	for _, layer := range f.layers() {
		top := filepath.Join(localRoot(), "layers", layer, "fs")
		places = append(places, top+"/etc", top+"/srv", top+"/root", top+"/home", top+"/var/log", top+"/var/tmp", top+"/var/lib/primetime")
		if id, _ := os.ReadFile(top + "/etc/machine-id"); len(id) > 0 {
			t.Errorf("layer %s has a machine id", layer)
		}
	}
	if found, _ := exec.Command("grep", append([]string{"-rlsE", marker + "|^-----BEGIN .*PRIVATE KEY"}, places...)...).Output(); len(found) > 0 {
		t.Errorf("a secret or a key is in the state or the image:\n%s", found)
	}
	equal(t, "unattended upgrades", f.sh("web-1", "systemctl is-enabled apt-daily-upgrade.timer || true"), "masked")
}

// layers lists the images that some fleet uses.
func (f *fleet) layers() (ids []string) {
	for _, layer := range decode[[]struct {
		ID    string
		InUse bool `json:"in_use"`
	}](f.t, f.run("image", "list", "--json")) {
		if layer.InUse {
			ids = append(ids, layer.ID)
		}
	}
	if len(ids) < 4 {
		f.t.Fatal(fmt.Sprint("too few layers are in use: ", ids))
	}
	return ids
}
