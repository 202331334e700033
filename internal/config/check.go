package config

import (
	"crypto/x509"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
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
	rate        = regexp.MustCompile(`^[1-9][0-9]*/[smh]$`)
	// LocalSize matches the local provider's machine sizes, such as 2cpu-4gb.
	LocalSize = regexp.MustCompile(`^([1-9][0-9]?)cpu-([1-9][0-9]{0,2})gb$`)
)

// providedVariables are set by Primetime for every app command.
var providedVariables = []string{"PORT", "QUEUE", "RELEASE", "DATABASE_URL", "DB_HOST", "DB_PORT", "DB_NAME", "DB_USER", "DB_PASSWORD"}

func (c *checker) check() {
	p := c.project
	switch {
	case p.Name == "":
		c.fail("name", "is required; add a line such as name: shop")
	case !fleetName.MatchString(p.Name):
		c.fail("name", "%q cannot start a hostname; use up to 40 lower-case letters, digits and hyphens, starting with a letter", p.Name)
	case slices.Contains([]string{"mysql", "sys", "information_schema", "performance_schema", "primetime"}, p.DatabaseName()):
		c.fail("name", "%q would name a database that the server keeps for itself; choose another", p.Name)
	}
	if p.Domain = strings.ToLower(p.Domain); p.Domain != "" && !hostname.MatchString(p.Domain) {
		c.fail("domain", "%q is not a host name; write it like shop.example.com, with no scheme, port or path", p.Domain)
	}
	c.between("provider.port", p.Provider.Port, 0, 65535)
	c.pools()
	c.app()
	c.environment()
	c.mail()
	c.cron()
	c.event()
	for i, page := range p.Cache.Pages {
		c.pathPattern(indexed("cache.pages", i), page)
	}
	p.EmergencyPage = c.readFile("emergency.page", p.Emergency.Page, MaxPageBytes)
	if p.MailCA = c.readFile("mail.ca_file", p.Mail.CAFile, maxFileBytes); p.MailCA != nil && !x509.NewCertPool().AppendCertsFromPEM(p.MailCA) {
		c.fail("mail.ca_file", "%s holds no certificate; give a PEM file", p.Mail.CAFile)
	}
}

func (c *checker) warn(key, format string, args ...any) {
	c.project.Warnings = append(c.project.Warnings, c.problem(key, format, args...))
}

func (c *checker) between(key string, value, low, high int) {
	if value < low || value > high {
		c.fail(key, "%d is out of range; use %d to %d", value, max(low, 1), high)
	}
}

func (c *checker) pathPattern(key, pattern string) {
	if !urlPath.MatchString(pattern) || strings.Contains(pattern, "?") {
		c.fail(key, "%q is not a path; start it with /, use * for any text, percent-encode other signs, and leave out the query", pattern)
	}
}

func (c *checker) readFile(key, name string, limit int64) []byte {
	if name == "" {
		return nil
	}
	data, err := readLimited(c.project.Path(name), limit)
	if err != nil {
		c.fail(key, "%v; give a readable file, relative to the config", err)
	}
	return data
}

func (c *checker) pools() {
	p := c.project
	c.between("web.nodes", p.Web.Nodes, 1, MaxWebNodes)
	c.between("balancer.nodes", p.Balancer.Nodes, 1, MaxBalancerNodes)
	c.between("database.nodes", p.Database.Nodes, 1, MaxDatabaseNodes)
	if p.Database.Nodes%2 == 0 {
		c.fail("database.nodes", "%d nodes cannot keep a majority when half are lost; use an odd number such as 1, 3 or 5", p.Database.Nodes)
	}
	for key, pool := range map[string]*Pool{"web": &p.Web, "balancer": &p.Balancer, "database": &p.Database} {
		if pool.Size = strings.ToLower(pool.Size); pool.Size != "" && !LocalSize.MatchString(pool.Size) {
			c.fail(key+".size", "%q is not a local machine size; write it like 2cpu-4gb", pool.Size)
		}
	}
}

func (c *checker) app() {
	app := &c.project.App
	if strings.TrimSpace(app.Web) == "" && !c.failed["app"] {
		c.fail("app.web", "is required; give the command that serves HTTP on 127.0.0.1:$PORT")
	}
	source := c.project.Path(app.Source)
	if info, err := os.Stat(source); err != nil || !info.IsDir() {
		c.fail("app.source", "%s is not a folder; give your app's folder, relative to the config", source)
	}
	for i, name := range app.Packages {
		if !packageName.MatchString(name) {
			c.fail(indexed("app.packages", i), "%q is not a Debian package name; list one lower-case name per item", name)
		}
	}
	c.between("app.processes", app.Processes, 0, MaxProcesses)
	c.between("app.concurrency", app.Concurrency, 1, 10000)
	if app.Health != "" && !urlPath.MatchString(app.Health) {
		c.fail("app.health", "%q is not a URL path; write it like /up", app.Health)
	}
	if usesQueue.MatchString(app.Worker) && app.PendingJobs == "" {
		c.fail("app.pending_jobs", "is required when the worker uses $QUEUE, or a leaving node's jobs would be lost; give a command that prints the number of due and running jobs")
	}
	if app.PendingJobs != "" && app.MoveJobs == "" {
		c.warn("app.move_jobs", "is not set, so jobs scheduled for later stay on a removed node's queue; give a command that moves them from $FROM to $TO")
	}
	if app.Public != "" {
		c.insideSource("app.public", &app.Public)
	}
	for i := range app.SetupFiles {
		key := indexed("app.setup_files", i)
		c.insideSource(key, &app.SetupFiles[i])
		if _, err := os.Lstat(filepath.Join(source, app.SetupFiles[i])); err != nil {
			c.fail(key, "%q is not in app.source; correct or remove it", app.SetupFiles[i])
		}
	}
	c.keptFolders()
}

// insideSource also tidies the path, so that uploads/ and ./uploads mean the same.
func (c *checker) insideSource(key string, name *string) {
	if !filepath.IsLocal(*name) {
		c.fail(key, "%q is outside the release; give a path relative to app.source, without ..", *name)
	}
	*name = path.Clean(*name)
}

func (c *checker) keptFolders() {
	var kept []string
	check := func(section string, folders []string) {
		for i := range folders {
			key := indexed(section, i)
			c.insideSource(key, &folders[i])
			folder := folders[i]
			if info, err := os.Lstat(filepath.Join(c.project.Path(c.project.App.Source), folder)); folder == "." || err == nil && info.Mode().IsRegular() {
				c.fail(key, "%q is not a folder inside the release; name one such as uploads", folder)
			}
			for _, other := range kept {
				if strings.HasPrefix(folder+"/", other+"/") || strings.HasPrefix(other+"/", folder+"/") {
					c.fail(key, "%q overlaps %q; list each folder once, in shared or in scratch", folder, other)
				}
			}
			kept = append(kept, folder)
		}
	}
	check("app.shared", c.project.App.Shared)
	check("app.scratch", c.project.App.Scratch)
}

func (c *checker) environment() {
	p := c.project
	for name, value := range p.App.Env {
		switch key := "app.env." + name; {
		case !variable.MatchString(name):
			c.fail(key, "is not a variable name; use letters, digits and underscores")
		case slices.Contains(providedVariables, name):
			c.fail(key, "is set by Primetime; remove it")
		case len(value) > maxValueBytes:
			c.fail(key, "is over the limit of %d bytes; put it in a file", maxValueBytes)
		}
	}
	data := c.readFile("app.secrets", p.App.Secrets, maxFileBytes)
	secrets, problems := parseDotenv(filepath.Join(filepath.Dir(c.file), p.App.Secrets), data)
	c.problems = append(c.problems, problems...)
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		if slices.Contains(providedVariables, name) {
			// A .env copied from the old host names that host's database, which the fleet must not write to.
			c.warn("app.secrets", "%s in %s is ignored, because Primetime sets it", name, p.App.Secrets)
			delete(secrets, name)
		} else if value, both := p.App.Env[name]; both && value != secrets[name] {
			c.fail("app.env."+name, "has another value in %s; keep one", p.App.Secrets)
		}
	}
	p.Secrets = secrets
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

func (c *checker) event() {
	p := c.project
	if _, err := time.LoadLocation(p.Event.Timezone); err != nil || p.Event.Timezone == "Local" || p.Event.Timezone == "" {
		c.fail("event.timezone", "%q is not a time zone; write it like America/Chicago, with its capitals", p.Event.Timezone)
	}
	for i, step := range p.Event.Schedule {
		key := indexed("event.schedule", i)
		if _, given := c.lines["event.timezone"]; !given {
			c.fail("event.timezone", "is required with a schedule, whose times would otherwise have no zone; add one such as America/Chicago")
		}
		if _, err := time.Parse("2006-01-02 15:04", step.At); err != nil {
			c.fail(key+".at", "%q is not a time; write it like \"2027-03-05 17:00\"", step.At)
		}
		if (step.Scale > 0) == step.Down {
			c.fail(key, "needs one action; give either scale: N or down: true")
		}
	}
	if len(p.Event.Schedule) > 0 {
		c.warn("event.schedule", "is not acted on by this version; run scale and down yourself")
	}
	if room := p.WaitingRoom; room != nil {
		for i, pattern := range room.Paths {
			c.pathPattern(indexed("waiting_room.paths", i), pattern)
		}
		if !rate.MatchString(room.Rate) {
			c.fail("waiting_room.rate", "%q is not a rate; write it like 600/m", room.Rate)
		}
		c.warn("waiting_room", "is not acted on by this version; these paths are open to everyone")
	}
	if p.CDN != nil {
		if !strings.EqualFold(p.CDN.Provider, "cloudflare") {
			c.fail("cdn.provider", "%q is not available; use cloudflare", p.CDN.Provider)
		}
		c.warn("cdn", "is not acted on by this version; the emergency page is served by the balancer")
	}
}
