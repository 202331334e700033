package config

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net/mail"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/primetime-cli/primetime/internal/credentials"
)

func (c *checker) edge() {
	p := c.project
	c.limit("aliases", len(p.Aliases), maxNames)
	for i := range p.Aliases {
		if p.Aliases[i] = strings.ToLower(p.Aliases[i]); !hostname.MatchString(p.Aliases[i]) || p.Domain == "" || slices.Index(p.Names(), p.Aliases[i]) <= i {
			c.fail(indexed("aliases", i), "%q is not a further host name beside domain; set domain, and list others like www.shop.example.com once each", p.Aliases[i])
		}
	}
	for i, proxy := range p.TrustedProxies {
		_, notAddress := netip.ParseAddr(proxy)
		if _, notRange := netip.ParsePrefix(proxy); notAddress != nil && notRange != nil || strings.Contains(proxy, "%") {
			c.fail(indexed("trusted_proxies", i), "%q is not an address or a range; write it like 203.0.113.0/24", proxy)
		}
	}
	c.cache()
	c.tls()
	if p.WaitingRoom != nil {
		c.waitingRoom(p.WaitingRoom)
	}
	if p.CDN != nil {
		c.cdn(p.CDN)
	}
}

func (c *checker) limit(key string, count, most int) {
	if count > most {
		c.fail(key, "lists more than the limit of %d; merge or remove some", most)
	}
}

func (c *checker) pathPatterns(key string, patterns []string) {
	c.limit(key, len(patterns), 10*maxPatterns)
	for i, pattern := range patterns {
		if c.pathPattern(indexed(key, i), pattern); strings.Contains(pattern, "/:") {
			c.warn(indexed(key, i), "%q is matched as it is written; use * in place of a route's parameter", pattern)
		}
	}
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9_.-]+\*?$`)

func (c *checker) cache() {
	cache := c.project.Cache
	c.pathPatterns("cache.pages", cache.Pages)
	c.pathPatterns("cache.drop_cookies", cache.DropCookies)
	for key, names := range map[string][]string{"cache.ignore_cookies": cache.IgnoreCookies, "cache.ignore_parameters": cache.IgnoreParameters} {
		c.limit(key, len(names), maxPatterns)
		for i, name := range names {
			if !namePattern.MatchString(name) {
				c.fail(indexed(key, i), "%q is not a name; use letters, digits and _ . -, and a * at the end for any text", name)
			}
		}
	}
	c.limit("cache.warm", len(cache.Warm), 10*maxPatterns)
	for i, path := range cache.Warm {
		c.url(indexed("cache.warm", i), path)
	}
}

func (c *checker) waitingRoom(w *WaitingRoom) {
	p := c.project
	if c.failed["waiting_room"] {
		return
	}
	if len(w.Paths) == 0 {
		c.fail("waiting_room.paths", `is required; list the paths to guard, such as ["/checkout*"]`)
	}
	if w.Rate == "" {
		c.fail("waiting_room.rate", "is required; give the visitors to let in, such as 600/m")
	}
	c.pathPatterns("waiting_room.paths", w.Paths)
	c.pathPatterns("waiting_room.bypass", w.Bypass)
	p.Edge.RoomPage = c.readFile("waiting_room.page", w.Page, MaxRoomPageBytes)
	if page := p.Edge.RoomPage; w.Page != "" && (len(page) == 0 || slices.Contains(page, 0) || !utf8.Valid(page)) {
		c.fail("waiting_room.page", "%s is empty, or is not UTF-8; save the page as UTF-8", w.Page)
	}
	if slices.Contains(w.Bypass, "/*") {
		c.fail("waiting_room.bypass", "lets everyone past; list only the paths that must never wait")
	}
	if w.PassLife() < time.Minute {
		c.fail("waiting_room.pass", "could lapse in the middle of a payment; use 1m or more")
	}
	if _, zoned := c.lines["event.timezone"]; w.Opens != "" && !zoned {
		c.fail("waiting_room.opens", "has no time zone; add event.timezone, such as America/Chicago")
	} else if w.Opens != "" {
		c.eventTime("waiting_room.opens", w.Opens)
	}
}

func (c *checker) tls() {
	p, settings := c.project, c.project.TLS
	switch {
	case settings == TLS{}:
	case p.Domain == "":
		c.fail("tls", "needs the site's name; add domain")
	case settings.ACME != nil && settings.Certificate+settings.Key != "":
		c.fail("tls.acme", "cannot go with a certificate of your own; keep one")
	case settings.ACME != nil:
		c.acme(settings.ACME)
	case settings.Certificate == "" || settings.Key == "":
		c.fail("tls", "needs both certificate and key; name the two PEM files, which may be the same")
	default:
		c.ownCertificate()
	}
}

func (c *checker) ownCertificate() {
	p := c.project
	p.Edge.Certificate, p.Edge.Key = c.readFile("tls.certificate", p.TLS.Certificate, maxFileBytes), c.readFile("tls.key", p.TLS.Key, maxFileBytes)
	if c.failed["tls.certificate"] || c.failed["tls.key"] {
		return
	}
	pair, err := tls.X509KeyPair(withoutMark(p.Edge.Certificate), withoutMark(p.Edge.Key))
	if err != nil {
		c.fail("tls", "the certificate and key cannot be used (%v); give the site's certificate and then its chain, and its key with no password, all as PEM", err)
		return
	}
	// Whatever else the files held is left out, since HAProxy might not read it as Go does.
	p.Edge.Certificate, p.Edge.Key = credentials.EncodeChain(pair.Certificate...), credentials.EncodeKey(pair.PrivateKey)
	for _, name := range p.Names() {
		if pair.Leaf.VerifyHostname(name) != nil {
			c.fail("tls.certificate", "is not for %s; get one that has it in subjectAltName, where this one has %v", name, pair.Leaf.DNSNames)
		}
	}
	if time.Until(pair.Leaf.NotAfter) < 14*24*time.Hour { // no failure, which would block a hotfix
		c.warn("tls.certificate", "is valid only until %s; replace it, and run `primetime up`", pair.Leaf.NotAfter.Format(time.DateOnly))
	}
}

func withoutMark(file []byte) []byte { return bytes.TrimPrefix(file, []byte("\uFEFF")) }

func (c *checker) acme(acme *ACME) {
	p := c.project
	if address, err := mail.ParseAddress(acme.Email); err != nil || address.Address != acme.Email {
		c.fail("tls.acme.email", "needs an address for the authority's notices; write it like ops@example.com")
	}
	acme.Directory = cmp.Or(acme.Directory, "https://acme-v02.api.letsencrypt.org/directory")
	p.Edge.Authority = c.readAuthority("tls.acme.ca_file", acme.CAFile)
	if c.serviceURL("tls.acme.directory", acme.Directory) && !p.UsesACME() {
		c.warn("tls.acme", "is out of a local fleet's reach, so it serves a self-signed certificate; list the authority in provider.forward to use it")
	}
}

func (c *checker) readAuthority(key, name string) []byte {
	file := c.readFile(key, name, maxFileBytes)
	if file != nil && !x509.NewCertPool().AppendCertsFromPEM(file) {
		c.fail(key, "%s holds no certificate; give a PEM file", name)
	}
	return file
}

// serviceURL allows plain HTTP only to a forwarded stand-in.
func (c *checker) serviceURL(key, address string) bool {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Hostname() == "" || parsed.Scheme != "https" && c.project.Detours()[endpointOf(parsed)] == "" {
		c.fail(key, "%q is not an https:// address; correct it, or remove it for the default", address)
	}
	return !c.failed[key]
}

func (c *checker) cdn(cdn *CDN) {
	p := c.project
	if c.failed["cdn"] {
		return
	}
	if !strings.EqualFold(cdn.Provider, "cloudflare") {
		c.fail("cdn.provider", "%q is not available; use cloudflare", cdn.Provider)
	}
	cdn.API = strings.TrimSuffix(cmp.Or(cdn.API, "https://api.cloudflare.com/client/v4"), "/")
	switch {
	case !c.serviceURL("cdn.api", cdn.API):
	case !p.UsesCDN():
		c.warn("cdn", "is left alone by a local fleet, so that a rehearsal cannot close the real site; list its API in provider.forward to use it")
	case p.Domain == "":
		c.fail("cdn", "needs the site's name; add domain")
	}
}
