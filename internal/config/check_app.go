package config

import (
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// UsesQueue reports whether a command depends on its node's queue.
func UsesQueue(command string) bool { return usesQueue.MatchString(command) }

func (c *checker) app() {
	app := &c.project.App
	if strings.TrimSpace(app.Web) == "" && !c.failed["app"] && !c.failed["app.runtime"] {
		c.fail("app.web", "is required; give the command that serves HTTP on 127.0.0.1:$PORT, or set app.runtime")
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
	c.server("app", app.Processes, app.Concurrency, app.Health)
	if UsesQueue(app.Worker) && app.PendingJobs == "" {
		c.fail("app.pending_jobs", "is required when the worker uses $QUEUE, or a leaving node's jobs would be lost; give a command that prints the number of due and running jobs")
	}
	if app.PendingJobs != "" && app.MoveJobs == "" {
		c.warn("app.move_jobs", "is not set, so jobs scheduled for later stay on a removed node's queue; give a command that moves them from $FROM to $TO")
	}
	if app.Public != "" {
		c.insideSource("app.public", &app.Public)
		holdsUploads := slices.ContainsFunc(app.Shared, func(folder string) bool { return strings.HasPrefix(path.Clean(folder)+"/", app.Public+"/") })
		if _, err := os.Lstat(filepath.Join(source, app.Public)); err != nil && app.Build == "" && !holdsUploads {
			c.warn("app.public", "%q is not in app.source and no build makes it, so nginx has nothing to serve; check its spelling", app.Public)
		}
	}
	for i := range app.SetupFiles {
		key := indexed("app.setup_files", i)
		c.insideSource(key, &app.SetupFiles[i])
		if _, err := os.Lstat(filepath.Join(source, app.SetupFiles[i])); err != nil {
			c.fail(key, "%q is not in app.source; correct or remove it", app.SetupFiles[i])
		}
	}
	if named := setupOpens.FindStringSubmatch(app.Setup); named != nil && !strings.Contains(named[0], " -c ") {
		if _, err := os.Lstat(filepath.Join(source, named[1])); err != nil {
			c.warn("app.setup", "%q is not in app.source, where the command looks for it; put it there, or correct the name", named[1])
		}
	}
	c.keptFolders()
}

// setupOpens finds the archive or script of a command that starts with it. Any later one may have been downloaded.
var setupOpens = regexp.MustCompile(`^(?:mkdir [^;&|]*&& )?(?:(?:tar|unzip|dpkg|chmod|python3|(?:/bin/)?(?:ba)?sh|\.) (?:[^;&|]*?[ ="'])??)?` +
	`((?:\./)?\w[\w./-]*\.(?:sh|py|tar|tar\.\w+|tgz|zip|deb))(?:[ ;"']|$)`)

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
		case slices.Contains(p.provided(), name):
			c.fail(key, "is set by Primetime; remove it")
		case len(value) > maxValueBytes:
			c.fail(key, "is over the limit of %d bytes; put it in a file", maxValueBytes)
		}
	}
	if _, err := os.Stat(p.Path(".env")); err == nil && p.App.Secrets == "" {
		c.warn("app.secrets", "is not set, so .env is neither read nor shipped; add `secrets: .env` if the app needs it")
	}
	data := c.readFile("app.secrets", p.App.Secrets, maxFileBytes)
	secrets, problems := parseDotenv(filepath.Join(filepath.Dir(c.file), p.App.Secrets), data)
	c.problems = append(c.problems, problems...)
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		if slices.Contains(p.provided(), name) {
			// A .env copied from the old host names that host's database, which the fleet must not write to.
			c.warn("app.secrets", "%s in %s is ignored, because Primetime sets it", name, p.App.Secrets)
			delete(secrets, name)
		} else if value, both := p.App.Env[name]; both && value != secrets[name] {
			c.fail("app.env."+name, "has another value in %s; keep one", p.App.Secrets)
		}
	}
	p.Secrets = secrets
}

// server checks the keys that the main app and a service share.
func (c *checker) server(section string, processes, concurrency int, health string) {
	c.between(section+".processes", processes, 0, MaxProcesses)
	c.between(section+".concurrency", concurrency, 0, 10000)
	if health != "" {
		c.url(section+".health", health)
	}
}

func (c *checker) url(key, value string) {
	if err := CheckPath(value, true); err != nil {
		c.fail(key, "%v", err)
	}
}

var groupName = regexp.MustCompile(`^[a-z]([a-z0-9]{0,15})$`)

// groupName checks the name of a service, a shard or a pool of replicas. All become part of hostnames.
func (c *checker) groupName(section, name string) {
	reserved := []string{"app", "web", "db", "balancer", "redis", "memcached", "all", "page", "queue", "site"}
	switch {
	case c.failed[section]:
	case !groupName.MatchString(name):
		c.fail(section+".name", "needs a name of up to 16 lower-case letters and digits, starting with a letter")
	case slices.Contains(reserved, name) || slices.Contains(c.groups, name):
		c.fail(section+".name", "%q is taken; choose another", name)
	}
	c.groups = append(c.groups, name)
}

func (c *checker) services() {
	c.limit("services", len(c.project.Services), MaxServices)
	for i := range c.project.Services {
		service, key := &c.project.Services[i], indexed("services", i)
		if c.failed[key] {
			continue
		}
		c.groupName(key, service.Name)
		if len(service.Paths) == 0 {
			c.fail(key+".paths", `is required; list the paths that it serves, such as ["/api/*"]`)
		}
		for j, pattern := range service.Paths {
			c.pathPattern(indexed(key+".paths", j), pattern)
		}
		c.server(key, service.Processes, service.Concurrency, service.Health)
		c.between(key+".nodes", service.Nodes, 0, MaxWebNodes)
		c.size(key, &service.Size)
	}
}

func (c *checker) deploy() {
	deploy := c.project.Deploy
	c.between("deploy.batch", deploy.Batch, 0, MaxWebNodes)
	c.between("deploy.keep", deploy.Keep, 2, 100)
	for i, page := range deploy.Smoke {
		c.url(indexed("deploy.smoke", i), page)
	}
}
