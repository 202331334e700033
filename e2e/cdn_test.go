package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/primetime-cli/primetime/internal/cloudflare/cloudflaretest"
	"github.com/primetime-cli/primetime/internal/credentials"
)

const apex, www = cloudflaretest.Domain, "www." + cloudflaretest.Domain

// outside is the world round a site: its zone, and Pebble as its certificate authority.
type outside struct {
	*cloudflaretest.Zone
	config string // the part that every scene shares
	roots  *x509.CertPool
}

func (f *fleet) surround(validity time.Duration) *outside {
	t, dir := f.t, f.t.TempDir()
	o := &outside{Zone: cloudflaretest.New(t, "pro"), roots: x509.NewCertPool()}
	names, site, directory, management := o.ServeDNS(t), freePort(t), freePort(t), freePort(t)
	certificate, key := credentials.NewSeed().Certificate("acme.test")
	f.write("authority.pem", string(certificate))
	check(t, os.WriteFile(dir+"/pair.pem", slices.Concat(certificate, key), 0o600))
	check(t, os.WriteFile(dir+"/pebble.json", fmt.Appendf(nil, `{"pebble": {"listenAddress": "127.0.0.1:%s", "managementListenAddress": "127.0.0.1:%s",
		"certificate": "pair.pem", "privateKey": "pair.pem", "httpPort": %s, "tlsPort": %[3]s, "certificateValidityPeriod": %d}}`, directory, management, site, int(validity.Seconds())), 0o600))
	pebble := exec.CommandContext(t.Context(), "pebble", "-config", "pebble.json", "-dnsserver", names)
	pebble.Dir, pebble.Env = dir, []string{"PEBBLE_VA_NOSLEEP=1", "PEBBLE_AUTHZREUSE=0"}
	check(t, pebble.Start())
	t.Cleanup(func() { _ = pebble.Wait() })
	o.roots.AppendCertsFromPEM(certificate)
	admin := &visitor{t, fmt.Sprint("https://127.0.0.1:", management), &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: o.roots.Clone(), ServerName: "acme.test"}}}}
	eventually(t, 20*time.Second, "Pebble's root", func() bool {
		r, _ := admin.try(http.MethodGet, "/roots/0", "")
		return o.roots.AppendCertsFromPEM([]byte(r.body))
	})
	o.config = fmt.Sprintf(`domain: %s
aliases: [%s]
web: {nodes: 1}
database: {nodes: 1}
cache: {pages: ["/cached/*"]}
provider: {port: %s, forward: ["acme.test:443=127.0.0.1:%s", "cloudflare.test:80=%s", "%s:53=%s"]}
`, apex, www, site, directory, o.Address, cloudflaretest.NameServer, names)
	return o
}

const (
	acmeConfig = "tls: {acme: {email: ops@example.com, directory: 'https://acme.test/dir', ca_file: authority.pem}}\n"
	cdnConfig  = "cdn: {provider: cloudflare, api: 'http://cloudflare.test/client/v4'%s}\n"
)

// secure is a visitor who checks the certificate against the roots.
func (f *fleet) secure(roots *x509.CertPool) *visitor {
	v := f.visitor()
	transport := v.client.Transport.(*http.Transport)
	transport.TLSClientConfig, transport.ForceAttemptHTTP2 = &tls.Config{RootCAs: roots, ServerName: apex}, true
	v.site = strings.Replace(v.site, "http:", "https:", 1)
	return v
}

// serial is that of the certificate which every balancer serves, or empty while they differ or have none.
func (f *fleet) serial() string {
	var serials []string
	for _, served := range decode[map[string]struct {
		Serial  string
		Missing bool
	}](f.t, f.run("tls", "status", "--json")) {
		serials = append(serials, map[bool]string{false: served.Serial}[served.Missing])
	}
	if len(slices.Compact(serials)) != 1 {
		return ""
	}
	return serials[0]
}

// TestPublicSite takes a site through TLS, a cut-over, the loss of every node, and the way home.
func TestPublicSite(t *testing.T) {
	f := newProbe(t, "public", "")
	f.write(".primetimeignore", "authority.pem\n.primetimeignore\n")
	o := f.surround(90 * 24 * time.Hour)
	untouched := o.Snapshot()
	f.configure(o.config + acmeConfig + "balancer: {nodes: 2}\n")
	f.up()
	f.env = []string{"CLOUDFLARE_API_TOKEN=" + cloudflaretest.Token}
	f.play(func(*fleet) {},
		scene{"a certificate by HTTP", o.certificateByHTTP},
		scene{"a staged page", o.stagedPage},
		scene{"the cut-over", o.cutOver},
		scene{"a dead balancer", o.deadBalancer},
		scene{"a balancer that leaves", o.leavingBalancer},
		scene{"a dead fleet", o.deadFleet},
		scene{"the way home", func(f *fleet) { o.wayHome(f, untouched) }})
}

func (o *outside) certificateByHTTP(f *fleet) {
	t, first := f.t, f.serial()
	equal(t, "both balancers have the certificate", first != "", true)
	v := f.secure(o.roots)
	response, err := v.client.Get(v.site + "/")
	check(t, err)
	response.Body.Close()
	equal(t, "protocol", response.Proto, "HTTP/2.0")
	seen := decode[map[string]string](t, v.get("/headers", "X-Forwarded-For", "6.6.6.6", "X-Forwarded-Proto", "http", "CF-Connecting-IP", "6.6.6.6").body)
	equal(t, "what the app saw", seen["x-forwarded-proto"]+" "+seen["x-forwarded-for"]+" "+seen["cf-connecting-ip"], "https 10.77.0.1 ")
	plain := f.visitor()
	for range 3 {
		contains(t, v.get("/cached/a?utm_id=1").body, " /cached/a None None https ")
		contains(t, plain.get("/cached/a").body, " http ")
	}
	plain.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	equal(t, "redirect", plain.expect(http.StatusPermanentRedirect, http.MethodPost, "/a?b=c", "", "Host", www).header.Get("Location"), "https://"+www+"/a?b=c")

	// With both set aside, the stewards must order one more by themselves, and share it.
	traffic := f.startLoad(0.2)
	f.run("exec", "balancer", "--", "systemctl stop primetime-steward && rm /etc/haproxy/ordered/acme.pem && systemctl reload haproxy")
	equal(t, "a certificate that was set aside", f.serial(), "")
	f.run("exec", "balancer", "--", "systemctl start primetime-steward")
	eventually(t, 30*time.Second, "a new certificate on both", func() bool { return !slices.Contains([]string{"", first}, f.serial()) })
	traffic.endWithoutFailure(t)
	f.expect(0, words("plan"), "Nothing to do")
}

func (o *outside) stagedPage(f *fleet) {
	t, token := f.t, f.env
	f.configure(o.config + acmeConfig + fmt.Sprintf(cdnConfig, "") + "balancer: {nodes: 2}\n")
	f.env = nil
	f.expect(2, words("up"), "set CLOUDFLARE_API_TOKEN")
	f.env = token
	f.up()
	f.env = nil
	f.expect(0, words("plan"), "Nothing to do")
	before := f.serial()
	calls := o.CallsDuring(func() { f.run("tls", "renew") })
	if now := f.serial(); now == "" || now == before || !slices.Contains(calls, "POST ZONE/dns_records") {
		t.Errorf("renewing by DNS made %s into %q, with %v", before, now, calls)
	}
	equal(t, "challenges left", len(o.Lookup("_acme-challenge."+apex, "TXT")), 0)
	equal(t, "where DNS leads", fmt.Sprint(o.Lookup(apex, "A")), "[203.0.113.7]")

	f.expect(0, words("emergency on"), "the CDN's page stays off")
	equal(t, "what the old host's visitors get", o.Showing(apex), "")
	operator := f.visitor()
	operator.expect(http.StatusServiceUnavailable, http.MethodGet, "/", "")
	operator.get(strings.TrimPrefix(strings.TrimSpace(f.run("emergency", "bypass")), f.url))
	f.run("emergency", "off")
}

func (o *outside) cutOver(f *fleet) {
	t := f.t
	f.expect(3, words("dns cutover"), "203.0.113.7", "--yes")
	f.expect(0, words("dns cutover --yes"), "replaced")
	for _, name := range []string{apex, www} {
		equal(t, name, fmt.Sprint(o.Lookup(name, "A", "AAAA", "CNAME")), "[10.77.1.1 10.77.1.2]")
	}
	contains(t, fmt.Sprint(o.CallsDuring(func() { f.expect(0, words("cache purge"), "at the CDN") })), "purge_cache")
	f.configure(o.config + acmeConfig)
	f.expect(3, words("up"), "primetime dns restore")

	f.configure(o.config + acmeConfig + fmt.Sprintf(cdnConfig, ", only: true") + "balancer: {nodes: 2}\n")
	f.up()
	f.visitor().expect(http.StatusForbidden, http.MethodGet, "/", "")
	o.Lock()
	o.Ranges = []string{"10.77.0.1/32"} // the test now plays the CDN
	o.Unlock()
	f.up()
	seen := decode[map[string]string](t, f.visitor().get("/headers", "Host", apex, "X-Forwarded-For", "6.6.6.6, 198.51.100.9", "X-Forwarded-Proto", "https").body)
	equal(t, "what the app saw", seen["x-forwarded-proto"]+" "+seen["x-forwarded-for"]+" "+seen["x-real-ip"], "https 198.51.100.9 198.51.100.9")
}

func (o *outside) leadsTo(t *testing.T, addresses string) {
	t.Helper()
	began := time.Now()
	eventually(t, 30*time.Second, "DNS to give "+addresses, func() bool { return fmt.Sprint(o.Lookup(apex, "A"), o.Lookup(www, "A")) == addresses+" "+addresses })
	t.Logf("DNS gave %s after %.1fs", addresses, time.Since(began).Seconds())
}

func (o *outside) deadBalancer(f *fleet) {
	f.run("node", "kill", "balancer-1")
	f.secure(o.roots).get("/")
	o.leadsTo(f.t, "[10.77.1.2]")
	f.run("node", "start", "balancer-1")
	o.leadsTo(f.t, "[10.77.1.1 10.77.1.2]")
}

func (o *outside) leavingBalancer(f *fleet) {
	config := o.config + acmeConfig + fmt.Sprintf(cdnConfig, "")
	f.configure(config + "balancer: {nodes: 3}\n")
	f.up()
	equal(f.t, "the new balancer has the certificate", f.serial() != "", true)
	o.leadsTo(f.t, "[10.77.1.1 10.77.1.2 10.77.1.3]")
	f.run("node", "kill", "balancer-3")
	f.configure(config + "balancer: {nodes: 1}\n")
	f.up()
	equal(f.t, "DNS as soon as they are gone", fmt.Sprint(o.Lookup(apex, "A")), "[10.77.1.1]")
}

// atTheEdge runs the staged script on Node, with an origin that answers 200.
func atTheEdge(t *testing.T, script, method, url, cookie string) (r struct {
	Status     int
	Body, Wait string
}) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "page.mjs"), []byte(script), 0o600))
	node := exec.Command("node", "--input-type=module", "-e", `import script from "./page.mjs";
		globalThis.fetch = async () => new Response("the origin");
		const [method, url, cookie] = process.argv.slice(1);
		const r = await script.fetch(new Request(url, {method, headers: {cookie}}));
		console.log(JSON.stringify({status: r.status, body: await r.text(), wait: r.headers.get("Retry-After")}));`, method, url, cookie)
	node.Dir, node.Stderr = dir, os.Stderr
	output, err := node.Output()
	check(t, err)
	check(t, json.Unmarshal(output, &r))
	return r
}

func (o *outside) deadFleet(f *fleet) {
	t, live, link := f.t, o.Snapshot(), strings.TrimSpace(f.run("emergency", "bypass"))
	f.env = nil
	f.rebootHost()
	began := time.Now()
	calls := o.CallsDuring(func() { f.expect(0, words("emergency on"), "The CDN's page is on") })
	t.Logf("with every node dead, `emergency on` took %.2fs and made %v", time.Since(began).Seconds(), calls)
	equal(t, "calls", len(calls), 2)
	script := o.Showing(www)
	shown := atTheEdge(t, script, http.MethodPost, "https://"+www+"/checkout", "primetime_operator=guess")
	equal(t, "the edge's answer", fmt.Sprint(shown.Status, " ", shown.Wait), "503 30")
	contains(t, shown.Body, "back in a moment")
	equal(t, "the operator's link", atTheEdge(t, script, http.MethodGet, link, "a=b").Body, "the origin")
	equal(t, "the operator", atTheEdge(t, script, http.MethodGet, "https://"+apex+"/", "a=b; primetime_operator="+filepath.Base(link)).Body, "the origin")
	f.run("emergency", "off")
	equal(t, "the zone after off", o.Snapshot(), live)
	f.up()
}

func (o *outside) wayHome(f *fleet, untouched string) {
	t := f.t
	stray := func(records func([]cloudflaretest.Object) []cloudflaretest.Object) {
		o.Lock()
		defer o.Unlock()
		o.Records = records(o.Records)
	}
	stray(func(all []cloudflaretest.Object) []cloudflaretest.Object {
		return slices.Insert(all, 0, cloudflaretest.Object{"type": "A", "name": "admin." + apex, "content": "10.77.1.1"})
	})
	f.expect(3, words("down --yes"), "admin."+apex)
	stray(func(all []cloudflaretest.Object) []cloudflaretest.Object { return all[1:] })
	f.expect(0, words("down --yes"), "dns restore")
	f.expectNothingLeft()
	o.leadsTo(t, "[192.0.2.1]")
	contains(t, o.Showing(apex), "back in a moment")
	f.expect(3, words("dns restore"), "final data")
	f.expect(0, words("dns restore --yes"), "as it was")
	equal(t, "the zone after a parked site is restored", o.Snapshot(), untouched)

	// Once more, with one balancer, a certificate of the owner's, and the move back confirmed.
	f.configure(strings.Replace(o.config, "aliases: ["+www+"]\n", "", 1) + fmt.Sprintf(cdnConfig, ""))
	f.up()
	f.expect(3, words("dns cutover --yes"), "SSL mode is strict")
	certificate, key := credentials.NewSeed().Certificate(apex)
	f.write("last-year.pem", string(key))
	f.write("site.pem", strings.ReplaceAll("\uFEFF"+string(certificate)+string(key), "\n", "\r\n"))
	f.configure(strings.Replace(o.config, "aliases: ["+www+"]\n", "", 1) + fmt.Sprintf(cdnConfig, "") + "tls: {certificate: site.pem, key: site.pem}\n")
	f.up()
	o.roots.AppendCertsFromPEM(certificate)
	f.secure(o.roots).get("/")
	equal(t, "the key in the release", f.sh("web-1", "ls /srv/app/current/ | grep -c pem || true"), "0")
	f.run("dns", "cutover", "--yes")
	f.run("down", "--yes", "--dns-back")
	equal(t, "the zone after down", o.Snapshot(), untouched)
}
