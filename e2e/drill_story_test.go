//go:build drills

package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"html"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/primetime-cli/primetime/internal/cloudflare/cloudflaretest"
)

// story follows the tutorial, section by section.
type story struct {
	*fleet
	*outside
	unread   []string
	standIns *strings.Replacer
}

// read returns the next section's commands, after adding its YAML to the config.
func (s *story) read(title string) (commands string) {
	s.t.Helper()
	section := s.unread[0]
	if s.unread = s.unread[1:]; !strings.HasPrefix(section, title+"\n") {
		s.t.Fatalf("the tutorial has %.30q where %q should be", section, title)
	}
	for _, block := range codeBlocks(section) {
		if block[0] == "sh" {
			commands += block[1]
		} else if commands == "" {
			s.write("primetime.yaml", string(must(os.ReadFile(s.path("primetime.yaml"))))+s.standIns.Replace(block[1]))
		} else { // it replaces what the commands before it write
			s.runScript(commands)
			s.write("primetime.yaml", block[1])
			commands = ""
		}
	}
	return commands
}

func (s *story) follow(title string) string {
	s.t.Helper()
	r := s.runScript(s.read(title))
	s.rememberID()
	return r.stdout + r.stderr
}

// viewer reaches the fleet whatever name a page links to.
func (s *story) viewer() *visitor {
	v := s.secure(s.roots)
	address := strings.TrimPrefix(v.site, "https://")
	v.site, v.client.Transport.(*http.Transport).DialContext = "https://"+apex, func(ctx context.Context, network, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, network, address)
	}
	return v
}

var hiddenField = regexp.MustCompile(`<input[^>]* type=["']hidden["'][^>]*>`)

// fill sends a form with its hidden fields, once the waiting room has let the visitor see it.
func fill(ctx context.Context, v *visitor, form, action string, fields url.Values) (reply, error) {
	page, err := v.try(http.MethodGet, form, "")
	for ; err == nil && page.header.Get("Primetime-Room") != "" && ctx.Err() == nil; page, err = v.try(http.MethodGet, form, "") {
		time.Sleep(time.Second)
	}
	if err != nil || page.status != http.StatusOK || ctx.Err() != nil {
		return page, err
	}
	for _, input := range hiddenField.FindAllString(page.body, -1) {
		attribute := func(name string) string {
			return html.UnescapeString(append(regexp.MustCompile(" "+name+`=["']([^"']*)`).FindStringSubmatch(input), "", "")[1])
		}
		fields.Set(attribute("name"), attribute("value"))
	}
	return v.try(http.MethodPost, action, fields.Encode(), "Content-Type", "application/x-www-form-urlencoded")
}

// ask reports whether the wiki has acknowledged a ticket request, by leading to its page.
func ask(ctx context.Context, v *visitor, id string) (acknowledged bool, status int) {
	r, _ := fill(ctx, v, "/request/"+id, "/request-sent/"+id, url.Values{"wpTextbox1": {"Two seats for " + id}})
	return r.url == "/wiki/"+id, r.status
}

// askers are new visitors who each ask for a ticket. Failures has the 5xx that they met.
func (s *story) askers() *load {
	ctx, stop := context.WithTimeout(context.Background(), loadDuration)
	l := &load{running: ctx, stop: stop}
	s.t.Cleanup(l.end)
	for range 3 {
		l.client(s.fleet, time.Second, func(*visitor, string) {
			id, v := "Ticket_"+rand.Text(), s.viewer()
			acknowledged, status := ask(ctx, v, id)
			v.client.CloseIdleConnections()
			l.mu.Lock()
			defer l.mu.Unlock()
			if acknowledged {
				l.orders = append(l.orders, id)
			} else if status >= http.StatusInternalServerError {
				l.failures = append(l.failures, fmt.Sprint(id, " ", status))
			}
		})
	}
	return l
}

func (l *ledger) counts() (orders, failures int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.orders), len(l.failures)
}

// eventMix is anonymous views of the front page with all its assets, and among every so many requests one that is signed in.
const eventMix = `local all, n, member = {}, 0
function init(args)
  wrk.headers["Host"], wrk.headers["Accept-Encoding"] = args[1], "gzip"
  for i = 3, #args do all[#all + 1] = wrk.format("GET", args[i]) end
  wrk.headers["Cookie"] = args[2]
  member = wrk.format("GET", "/")
end
function request()
  n = n + 1
  return n % 2000 == 0 and member or all[n % #all + 1]
end
`

// burst returns the rate at which the mix is answered, inside the fleet's network, with none failing.
func (s *story) burst(site, length string, mix []string) float64 {
	script := s.t.TempDir() + "/mix.lua"
	check(s.t, os.WriteFile(script, []byte(eventMix), 0o600))
	args := append(words("--net=/run/primetime/"+s.rememberID()+".net wrk --threads 1 --connections 32 --timeout 30s --latency --duration "+length), "--script", script, site, "--")
	output := string(must(exec.Command("nsenter", append(args, mix...)...).CombinedOutput()))
	if s.t.Log(output); strings.Contains(output, "Non-2xx") || strings.Contains(output, "Socket errors") {
		s.t.Error("requests failed")
	}
	return must(strconv.ParseFloat(find(s.t, `Requests/sec: +([\d.]+)`, output), 64))
}

// airing returns the visitor who is signed in.
func (s *story) airing(askers *load) *visitor {
	t, member := s.t, s.viewer()
	password := find(t, `ADMIN_PASSWORD=(\w+)`, string(must(os.ReadFile(s.path(".env")))))
	const login = "/index.php?title=Special:UserLogin"
	_, err := fill(t.Context(), member, login, login, url.Values{"wpName": {"Admin"}, "wpPassword": {password}})
	check(t, err)
	contains(t, member.get("/").body, `"wgUserName":"Admin"`)
	var cookies []string
	for _, cookie := range member.client.Jar.Cookies(must(url.Parse(member.site))) {
		cookies = append(cookies, cookie.String())
	}
	mix := []string{apex, strings.Join(cookies, "; "), "/", "/wiki/Ticket_old"}
	for _, asset := range regexp.MustCompile(`<(?:link rel="stylesheet"|script|img)[^>]* (?:href|src)="(/[^"]+)"`).FindAllStringSubmatch(s.viewer().get("/").body, -1) {
		mix = append(mix, html.UnescapeString(asset[1]))
	}
	before, _ := askers.counts()
	ours := s.burst("https://10.77.1.1/", "120s", mix)
	after, failed := askers.counts()
	if ours < 8000 || failed > 0 || after == before {
		t.Errorf("%.0f requests a second, with %d tickets and %d failures", ours, after-before, failed)
	}

	// The peer is HAProxy with no rules and no TLS, in front of nginx on the same nodes.
	s.run("exec", "web", "--", `echo 'pid /tmp/stock.pid; user root; events {} http { access_log off; server { listen 8081; location / { proxy_set_header Host $http_host; proxy_pass http://unix:/run/primetime-web.sock; } } }' >/tmp/stock.conf
		systemd-run --quiet --unit=stock --service-type=forking nginx -c /tmp/stock.conf`)
	s.sh("balancer-1", `{ printf 'defaults\n mode http\n timeout connect 2s\n timeout client 30s\n timeout server 30s\nlisten site\n bind :8080\n balance leastconn\n'
		for n in 1 2 3 4; do echo " server web$n 10.77.16.$n:8081"; done; } >/tmp/stock.cfg; systemd-run --quiet --unit=stock --service-type=forking haproxy -D -f /tmp/stock.cfg`)
	stock := s.burst("http://10.77.1.1:8080/", "10s", mix)
	s.run("exec", "all", "--", "systemctl stop stock 2>/dev/null || true")
	t.Logf("RESULT %.0f requests a second over %d URLs for two minutes, with %d tickets through the waiting room; %.0fx the %.0f of stock HAProxy and nginx", ours, len(mix)-2, after-before, ours/stock, stock)
	return member
}

func TestDrillStory(t *testing.T) {
	f, old, key, secret := newProject(t, "wiki", "../examples/mediawiki"), startMariaDB(t), rand.Text(), rand.Text()
	s := &story{fleet: f, outside: f.surround(90 * 24 * time.Hour), unread: strings.Split(string(must(os.ReadFile("../docs/tutorial.md"))), "\n## ")[1:]}
	untouched, provider := s.Snapshot(), find(t, `(provider: .*)\]\}`, s.config)+", 's3.test:9000=127.0.0.1:"+startSeaweed(t, key, secret)+"']}\ns3: {endpoint: 'http://s3.test:9000'}\n"
	s.standIns = strings.NewReplacer("tls: {acme: {email: ops@example.com}}\n", acmeConfig+provider, "cdn: {provider: cloudflare}\n", fmt.Sprintf(cdnConfig, ""))
	f.write(".primetimeignore", "*.pem\n")
	f.write(".env", "AWS_ACCESS_KEY_ID="+key+"\nAWS_SECRET_ACCESS_KEY="+secret+"\n")
	f.env = []string{
		"CLOUDFLARE_API_TOKEN=" + cloudflaretest.Token, "OLD=mysql://root@127.0.0.1:" + old.port + "/wiki", "MYSQL_PWD=",
		"LOAD=mariadb --no-defaults --host=127.0.0.1 --port=" + old.port + " --user=root wiki",
	}
	s.follow("Describe the app")
	s.follow("Bring it up")
	s.follow("Add the name")
	f.url = f.status().URL

	// The old host is given a wiki with one ticket, and the fleet's own is given another, which must not survive.
	plant := func(id string) {
		if acknowledged, status := ask(t.Context(), s.viewer(), id); !acknowledged {
			t.Fatalf("asking for %s ends in %d", id, status)
		}
	}
	plant("Ticket_old")
	old.sql("mysql", "CREATE DATABASE wiki")
	old.sql("wiki", f.run("db", "export"))
	plant("Ticket_stray")
	const tickets = "SELECT page_title FROM page WHERE page_title LIKE 'Ticket%'"
	t.Log(find(t, `(?s)(\d+ web nodes hold.*?)Report`, s.follow("Rehearse")))
	equal(t, "tickets after the import and the rehearsal", f.sql(tickets), "Ticket_old")
	contains(t, s.follow("Move in"), "\nGO, ")
	s.leadsTo(t, "[10.77.1.1]")

	askers := s.askers()
	s.follow("Before the airing")
	member := s.airing(askers)
	s.follow("A hotfix")
	contains(t, s.viewer().get("/").body, "Doors open at eight")
	contains(t, member.get("/").body, `"wgUserName":"Admin"`)
	_, failed := askers.counts()
	equal(t, "ticket requests that failed before any node did", failed, 0)
	contains(t, s.follow("When nodes die"), "runbook run database-node-lost", "runbook run web-node-lost")
	f.expectShape(1, 4, 3)
	s.follow("Close the doors")
	s.viewer().expect(http.StatusServiceUnavailable, http.MethodGet, "/", "")
	equal(t, "the CDN shows the page", s.Showing(apex) != "", true)
	s.follow("Open them again")
	plant("Ticket_late")

	s.standIns = strings.NewReplacer(`"2027-03-08 09:00", down: true}]`, strconv.Quote(inSeconds(20))+", down: true}]\n  warning: 1s")
	commands, install, _ := strings.Cut(s.read("Go home"), "primetime schedule install")
	f.runScript(commands)
	askers.end()
	f.startSystemd()
	f.lingering(f.script("primetime schedule install" + install))
	eventually(t, 4*time.Minute, "the teardown", func() bool {
		return strings.Contains(f.try("schedule", "show").stderr, "primetime up") && len(leftovers(f.ids[0])) == 0
	})
	equal(t, "sections of the tutorial that were not run", len(s.unread), 0)
	equal(t, "the zone", s.Snapshot(), untouched)
	expectAmong(t, "tickets on the old host", append(askers.orders, "Ticket_old", "Ticket_late"), sortedLines(old.sql("wiki", tickets)))
	t.Logf("RESULT all %d acknowledged tickets are in the final export; %d requests met a 5xx while nodes were dead or the site closed", len(askers.orders), len(askers.failures))
}
