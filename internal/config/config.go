// Package config reads and checks primetime.yaml and the secrets file that it names.
package config

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/topology"
)

// Limits on what a config may ask for.
const (
	MaxWebNodes       = 500
	MaxBalancerNodes  = 20
	MaxDatabaseNodes  = 9
	MaxDatabaseGroups = 32  // shards and pools of replicas
	MaxStoreNodes     = 100 // in a pool of replicas or of memcached
	MaxServices       = 12
	MaxProcesses      = 64
	MaxPageBytes      = 4 << 20
	maxFileBytes      = 1 << 20
)

// Config is primetime.yaml with its defaults filled in.
type Config struct {
	Name           string       `json:"name" jsonschema:"Required. Starts every hostname, and names the database. Up to 40 lower-case letters, digits and hyphens"`
	Requires       string       `json:"requires" jsonschema:"The Primetime versions that may use this config, such as >= 0.1, < 1"`
	Domain         string       `json:"domain" jsonschema:"The site's name: for TLS and DNS, and the Host that health checks send in place of localhost"`
	Aliases        []string     `json:"aliases" jsonschema:"Up to 20 further names of the site"`
	Provider       Provider     `json:"provider" jsonschema:"Where machines come from. A kind ignores the keys of the others"`
	State          string       `json:"state" jsonschema:"s3://BUCKET/PREFIX, to share the fleet's state with a team. By default it lies in the project"`
	App            App          `json:"app" jsonschema:"How to build and run the app"`
	Services       []Service    `json:"services" jsonschema:"Up to 12 further HTTP servers from the same release, routed by path"`
	Deploy         Deploy       `json:"deploy" jsonschema:"How a release is rolled out"`
	Web            Pool         `json:"web" jsonschema:"1 to 500 nodes that run the app. scale overrides the count until you next edit it"`
	Balancer       Pool         `json:"balancer" jsonschema:"1 to 20 nodes that take the visitors"`
	Database       Database     `json:"database" jsonschema:"The MariaDB Galera cluster"`
	Backups        Backups      `json:"backups" jsonschema:"Backups that the database nodes take by themselves"`
	Memcached      Pool         `json:"memcached" jsonschema:"Up to 100 nodes, at MEMCACHE_SERVERS"`
	Redis          Pool         `json:"redis" jsonschema:"One node at most, at REDIS_URL"`
	S3             S3           `json:"s3" jsonschema:"The store that holds any buckets. Its keys go in the secrets file"`
	Uploads        Uploads      `json:"uploads" jsonschema:"A bucket for the app's files"`
	Timeouts       Timeouts     `json:"timeouts" jsonschema:"Bounds on each hop of a request, and each wait of a command"`
	Cache          Cache        `json:"cache" jsonschema:"What is served without asking the app"`
	Cron           []CronJob    `json:"cron" jsonschema:"Jobs that the cron leader runs, each tick at most once"`
	Mail           Mail         `json:"mail" jsonschema:"The relay. Without one, mail is caught"`
	Emergency      Emergency    `json:"emergency" jsonschema:"The page that is shown while the site is closed"`
	WaitingRoom    *WaitingRoom `json:"waiting_room" jsonschema:"A fair line in front of some paths"`
	TLS            TLS          `json:"tls" jsonschema:"Your own certificate, or ACME"`
	TrustedProxies []string     `json:"trusted_proxies" jsonschema:"Addresses and ranges whose X-Forwarded-For and X-Forwarded-Proto are believed"`
	CDN            *CDN         `json:"cdn" jsonschema:"The CDN, which also holds the DNS"`
	Event          Event        `json:"event" jsonschema:"When the fleet grows, shrinks and goes"`
	Alerts         Alerts       `json:"alerts" jsonschema:"Who is told when something is wrong"`
	Rehearsal      Rehearsal    `json:"rehearsal" jsonschema:"The crowd that is expected"`
}

// App describes how to build and run the user's application.
type App struct {
	Source      string            `json:"source" jsonschema:"The folder to ship"`
	Packages    []string          `json:"packages" jsonschema:"Debian 13 packages. Services that they bring are left disabled"`
	Setup       string            `json:"setup" jsonschema:"A command run as root, with network access, when the image is built"`
	SetupFiles  []string          `json:"setup_files" jsonschema:"Files and folders that setup needs, besides the files that its command names. It sees these even if they are ignored, and no others, so other edits never run it again"`
	Build       string            `json:"build" jsonschema:"A command run once per release, inside the image, with network access, env and no secrets. A deploy keeps only what it writes into the release's folder"`
	Migrate     string            `json:"migrate" jsonschema:"A command run once per release, on one node, before traffic moves"`
	Runtime     Runtime           `json:"runtime" jsonschema:"A built-in server, in place of web"`
	Entry       string            `json:"entry" jsonschema:"Gunicorn's WSGI application. By default the only wsgi.py"`
	Web         string            `json:"web" jsonschema:"Required without runtime. A command that serves HTTP on 127.0.0.1:$PORT"`
	Processes   int               `json:"processes" jsonschema:"Copies of web on each node, each with its own port. Up to 64; by default one per CPU"`
	Concurrency int               `json:"concurrency" jsonschema:"Requests that one process takes at once; further ones wait in the node's queue. By default 1 or 64, as the app is found to work"`
	Worker      string            `json:"worker" jsonschema:"A command that runs jobs. On SIGTERM it should finish its job and exit"`
	PendingJobs string            `json:"pending_jobs" jsonschema:"Prints, on its last line, how many jobs on $QUEUE are due or running. Required if worker uses $QUEUE"`
	MoveJobs    string            `json:"move_jobs" jsonschema:"Moves every job from queue $FROM to queue $TO"`
	Health      string            `json:"health" jsonschema:"A path that answers 2xx or 3xx when the app is well. Without it, any answer to / below 500 counts"`
	Public      string            `json:"public" jsonschema:"A folder that nginx serves directly. Hidden files, PHP source and SQL dumps are passed to the app"`
	Shared      []string          `json:"shared" jsonschema:"Folders that are the same on every web node, and outlive releases and nodes"`
	Scratch     []string          `json:"scratch" jsonschema:"Folders that outlive releases, for this node's own worker. They move with its jobs"`
	MaxUpload   Bytes             `json:"max_upload" jsonschema:"The largest request body"`
	Env         map[string]string `json:"env" jsonschema:"Variables for every command"`
	Secrets     string            `json:"secrets" jsonschema:"A file of further variables"`
}

// Service is a further HTTP server from the same release, which takes some paths off the main app.
type Service struct {
	Name        string   `json:"name" jsonschema:"Required. Up to 16 lower-case letters and digits"`
	Run         string   `json:"run" jsonschema:"A command that serves HTTP on 127.0.0.1:$PORT. By default app.web"`
	Paths       []string `json:"paths" jsonschema:"Required. What it serves, with * for any text. The first service that matches wins"`
	Processes   int      `json:"processes" jsonschema:"As under app, and never inherited from it"`
	Concurrency int      `json:"concurrency" jsonschema:"As under app, and inherited only if run is"`
	Health      string   `json:"health" jsonschema:"As under app, and inherited only if run is"`
	Sticky      bool     `json:"sticky" jsonschema:"Keep each client on one process, until nodes are added or removed or a release is deployed"`
	Nodes       int      `json:"nodes" jsonschema:"Nodes of its own, named like shop-chat-1. They run a worker too, and leave through the same drain as web nodes. With none it runs on the web nodes"`
	Size        string   `json:"size" jsonschema:"Those nodes' size. By default web.size"`
}

// Deploy says how a release is rolled out.
type Deploy struct {
	Canary      Duration `json:"canary" jsonschema:"How long the first node is watched"`
	Batch       int      `json:"batch" jsonschema:"How many switch together after it. By default a quarter of the nodes"`
	Smoke       []string `json:"smoke" jsonschema:"Paths to try on each node before it switches"`
	Keep        int      `json:"keep" jsonschema:"How many releases can be gone back to, from 2 to 100"`
	Before      string   `json:"before" jsonschema:"A command run on one node, as the app, before the rollout. It runs again if the deploy is repeated after a failure"`
	After       string   `json:"after" jsonschema:"The same, after the rollout"`
	LocalBefore string   `json:"local_before" jsonschema:"A command run as you, in the config's folder, by deploy only. It gets FLEET_URL and PREVIOUS_RELEASE"`
	LocalAfter  string   `json:"local_after" jsonschema:"The same, after the rollout. It also gets RELEASE"`
}

// Pool is a group of like machines.
type Pool struct {
	Nodes int    `json:"nodes" jsonschema:"How many"`
	Size  string `json:"size" jsonschema:"Such as 4cpu-8gb. By default 1cpu-1gb, and on a cloud 2cpu-4gb"`
}

// Timeouts bound each hop of a request and each wait of a command.
type Timeouts struct {
	Connect Duration `json:"connect" jsonschema:"Opening a connection, at each hop"`
	Client  Duration `json:"client" jsonschema:"A visitor's silence in the middle of a request"`
	Queue   Duration `json:"queue" jsonschema:"A request's wait for a free app process; then it gets the emergency page"`
	Request Duration `json:"request" jsonschema:"The app's silence in the middle of a request; then it gets 504"`
	Boot    Duration `json:"boot" jsonschema:"An app process becoming healthy"`
	Step    Duration `json:"step" jsonschema:"An ordinary step on a node"`
	Drain   Duration `json:"drain" jsonschema:"Each wait for a leaving node's requests, jobs or mail"`
	Build   Duration `json:"build" jsonschema:"An image layer, a build, a migration, or shipping a release"`
	Data    Duration `json:"data" jsonschema:"Exporting, restoring or moving data, and a database node's catching up"`
}

// CronJob is a command that the cron leader runs on a schedule.
type CronJob struct {
	Name     string `json:"name" jsonschema:"Required. Names the job in logs and mail"`
	Schedule string `json:"schedule" jsonschema:"Required. Crontab's five fields, or @hourly, @daily, @weekly, @monthly or @yearly"`
	Run      string `json:"run" jsonschema:"Required. The command"`
}

// Emergency describes the page shown while the site is closed.
type Emergency struct {
	Page       string   `json:"page" jsonschema:"An HTML file of up to 4 MiB, with its styles and images inline. By default a built-in page"`
	RetryAfter Duration `json:"retry_after" jsonschema:"The page's Retry-After"`
}

func seconds(n int) Duration { return Duration(time.Duration(n) * time.Second) }

// Defaults returns the values that a config starts from.
func Defaults() Config {
	return Config{
		Provider: Provider{Kind: Local},
		App:      App{Source: ".", MaxUpload: 100 << 20},
		Deploy:   Deploy{Canary: seconds(5), Smoke: []string{"/"}, Keep: 5},
		Web:      Pool{Nodes: 3},
		Balancer: Pool{Nodes: 1},
		Database: Database{Nodes: 3},
		Backups:  Backups{Every: seconds(3600), To: "/var/backups/primetime", Keep: 6},
		S3:       S3{Region: "us-east-1"},
		Timeouts: Timeouts{
			Connect: seconds(2), Client: seconds(30), Queue: seconds(30), Request: seconds(60),
			Boot: seconds(90), Step: seconds(120), Drain: seconds(600), Build: seconds(1800), Data: seconds(7200),
		},
		Cache:     Cache{TTL: seconds(10), Stale: seconds(300)},
		Emergency: Emergency{RetryAfter: seconds(30)},
		Event:     Event{Timezone: "UTC", Busy: "50/s", Hold: seconds(1800), Warning: seconds(3600)},
		Rehearsal: Rehearsal{Within: seconds(300), Latency: seconds(1), Returning: 10},
	}
}

// Pools returns every group of machines that the config calls for.
func (c *Config) Pools() map[topology.Group]Pool {
	pools := map[topology.Group]Pool{{Role: topology.Balancer}: c.Balancer, {Role: topology.Web}: c.Web}
	add := func(role topology.Role, name string, pool Pool) {
		if pool.Nodes > 0 {
			pools[topology.Group{Role: role, Service: name}] = pool
		}
	}
	if !c.Database.External {
		add(topology.DB, "", Pool{c.Database.Nodes, c.Database.Size})
	}
	for _, shard := range c.Database.Shards {
		add(topology.DB, shard.Name, Pool{shard.Nodes, shard.Size})
	}
	for _, pool := range c.Database.Replicas {
		add(topology.Replica, pool.Name, Pool{pool.Nodes, pool.Size})
	}
	add(topology.Redis, "", c.Redis)
	add(topology.Memcached, "", c.Memcached)
	for _, service := range c.Services {
		add(topology.Web, service.Name, Pool{service.Nodes, cmp.Or(service.Size, c.Web.Size)})
	}
	return pools
}

// Host is the name that health checks and default mail addresses use.
func (c *Config) Host() string {
	if c.Domain == "" {
		return "localhost"
	}
	return c.Domain
}

// DatabaseName is the schema that the app is given.
func (c *Config) DatabaseName() string { return strings.ReplaceAll(c.Name, "-", "_") }

// IsReservedName reports whether a fleet of that name would get a database that the server keeps for itself.
func IsReservedName(name string) bool {
	return slices.Contains([]string{"mysql", "sys", "information-schema", "performance-schema", "primetime"}, name)
}

// Project is a checked config together with the files that it names.
type Project struct {
	Config
	File          string // absolute
	Secrets       map[string]string
	EmergencyPage []byte
	MailCA        []byte
	Edge          EdgeInputs
	// RehearsalSecrets never reach the real app, nor Secrets a rehearsal's.
	RehearsalSecrets map[string]string
	Warnings         []Problem
}

// Path resolves a path given in the config.
func (p *Project) Path(name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(filepath.Dir(p.File), name)
}
