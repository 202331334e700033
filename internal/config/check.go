package config

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
	_ "time/tzdata" // the zone must load wherever the CLI runs

	"github.com/primetime-cli/primetime/internal/schedule"
)

var (
	fleetName   = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,38}[a-z0-9])?$`)
	hostname    = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$`)
	packageName = regexp.MustCompile(`^[a-z0-9][a-z0-9+.-]*[a-z0-9+](=[A-Za-z0-9.+:~-]+)?$`)
	jobName     = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.:-]{0,62}$`)
	variable    = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	urlPath     = regexp.MustCompile(`^/[A-Za-z0-9._~!*+,;=:@%/?&-]*$`)
	usesQueue   = regexp.MustCompile(`\$(QUEUE\b|\{QUEUE\b)`)
)

func (c *checker) check() {
	p := c.project
	switch {
	case p.Name == "":
		c.fail("name", "is required; add a line such as name: shop")
	case !fleetName.MatchString(p.Name):
		c.fail("name", "%q cannot start a hostname; use up to 40 lower-case letters, digits and hyphens, starting with a letter", p.Name)
	case IsReservedName(p.Name):
		c.fail("name", "%q would name a database that the server keeps for itself; choose another", p.Name)
	}
	if p.Domain = strings.ToLower(p.Domain); p.Domain != "" && !hostname.MatchString(p.Domain) {
		c.fail("domain", "%q is not a host name; write it like shop.example.com, with no scheme, port or path", p.Domain)
	}
	if _, given := c.lines["provider.kind"]; !given && (p.Provider.Region != "" || p.Provider.Hosts != nil) {
		c.fail("provider.kind", "is needed with a region or hosts; choose from: hetzner, digitalocean, aws, hosts, local")
	}
	p.Provider.dropUnused()
	c.pools()
	c.environment()
	c.runtime()
	c.app()
	c.services()
	c.database()
	c.stores()
	c.provider()
	c.buckets()
	c.state()
	c.deploy()
	c.mail()
	c.cron()
	c.event()
	c.alerts()
	c.rehearsal()
	c.edge()
	p.EmergencyPage = c.readFile("emergency.page", p.Emergency.Page, MaxPageBytes)
	p.MailCA = c.readAuthority("mail.ca_file", p.Mail.CAFile)
}

func (c *checker) warn(key, format string, args ...any) {
	c.project.Warnings = append(c.project.Warnings, c.problem(key, format, args...))
}

func (c *checker) between(key string, value, low, high int) {
	if value < low || value > high {
		c.fail(key, "%d is out of range; use %d to %d", value, max(low, 1), high)
	}
}

// CheckPath accepts a pattern of paths, or with a query a URL.
func CheckPath(path string, withQuery bool) error {
	switch {
	case withQuery && !urlPath.MatchString(path):
		return fmt.Errorf("%q is not a URL path; write it like /up", path)
	case !urlPath.MatchString(path) || !withQuery && strings.Contains(path, "?"):
		return fmt.Errorf("%q is not a path; start it with /, use * for any text, percent-encode other signs, and leave out the query", path)
	}
	return nil
}

func (c *checker) pathPattern(key, pattern string) {
	if err := CheckPath(pattern, false); err != nil {
		c.fail(key, "%v", err)
	}
}

func (c *checker) readFile(key, name string, limit int64) []byte {
	if name == "" {
		return nil
	}
	data, err := readLimited(c.project.Path(name), limit)
	if errors.Is(err, fs.ErrNotExist) {
		c.fail(key, "%v; create it, or give its path from the config's folder", err)
	} else if err != nil {
		c.fail(key, "%v; give a readable file within the limit", err)
	}
	return data
}

func (c *checker) pools() {
	p := c.project
	c.between("web.nodes", p.Web.Nodes, 1, MaxWebNodes)
	c.between("balancer.nodes", p.Balancer.Nodes, 1, MaxBalancerNodes)
	for key, pool := range map[string]*Pool{"web": &p.Web, "balancer": &p.Balancer, "memcached": &p.Memcached, "redis": &p.Redis} {
		c.size(key, &pool.Size)
	}
}

func (c *checker) cron() {
	seen := map[string]bool{}
	for i, job := range c.project.Cron {
		key := indexed("cron", i)
		if c.failed[key] {
			continue
		}
		if !jobName.MatchString(job.Name) {
			c.fail(key+".name", "needs a name of up to 63 letters, digits, hyphens or underscores")
		} else if seen[job.Name] {
			c.fail(key+".name", "%q is used twice; give each job its own name", job.Name)
		}
		seen[job.Name] = true
		if _, err := schedule.Parse(job.Schedule); err != nil {
			c.fail(key+".schedule", "%q is not a schedule (%v); write minute, hour, day, month and weekday, such as \"*/5 * * * *\"", job.Schedule, err)
		}
		if strings.TrimSpace(job.Run) == "" {
			c.fail(key+".run", "is required; give the command to run")
		}
	}
}
