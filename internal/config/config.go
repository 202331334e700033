// Package config reads and checks primetime.yaml and the secrets file that it names.
package config

import (
	"cmp"
	"path/filepath"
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
	Name           string       `json:"name"`
	Requires       string       `json:"requires"`
	Domain         string       `json:"domain"`
	Aliases        []string     `json:"aliases"`
	Provider       Provider     `json:"provider"`
	State          string       `json:"state"`
	App            App          `json:"app"`
	Services       []Service    `json:"services"`
	Deploy         Deploy       `json:"deploy"`
	Web            Pool         `json:"web"`
	Balancer       Pool         `json:"balancer"`
	Database       Database     `json:"database"`
	Backups        Backups      `json:"backups"`
	Memcached      Pool         `json:"memcached"`
	Redis          Pool         `json:"redis"`
	S3             S3           `json:"s3"`
	Uploads        Uploads      `json:"uploads"`
	Timeouts       Timeouts     `json:"timeouts"`
	Cache          Cache        `json:"cache"`
	Cron           []CronJob    `json:"cron"`
	Mail           Mail         `json:"mail"`
	Emergency      Emergency    `json:"emergency"`
	WaitingRoom    *WaitingRoom `json:"waiting_room"`
	TLS            TLS          `json:"tls"`
	TrustedProxies []string     `json:"trusted_proxies"`
	CDN            *CDN         `json:"cdn"`
	Event          Event        `json:"event"`
	Alerts         Alerts       `json:"alerts"`
	Rehearsal      Rehearsal    `json:"rehearsal"`
}

// App describes how to build and run the user's application.
type App struct {
	Source      string            `json:"source"`
	Packages    []string          `json:"packages"`
	Setup       string            `json:"setup"`
	SetupFiles  []string          `json:"setup_files"`
	Build       string            `json:"build"`
	Migrate     string            `json:"migrate"`
	Runtime     Runtime           `json:"runtime"`
	Entry       string            `json:"entry"`
	Web         string            `json:"web"`
	Processes   int               `json:"processes"`
	Concurrency int               `json:"concurrency"`
	Worker      string            `json:"worker"`
	PendingJobs string            `json:"pending_jobs"`
	MoveJobs    string            `json:"move_jobs"`
	Health      string            `json:"health"`
	Public      string            `json:"public"`
	Shared      []string          `json:"shared"`
	Scratch     []string          `json:"scratch"`
	MaxUpload   Bytes             `json:"max_upload"`
	Env         map[string]string `json:"env"`
	Secrets     string            `json:"secrets"`
}

// Service is a further HTTP server from the same release, which takes some paths off the main app.
type Service struct {
	Name        string   `json:"name"`
	Run         string   `json:"run"`
	Paths       []string `json:"paths"`
	Processes   int      `json:"processes"`
	Concurrency int      `json:"concurrency"`
	Health      string   `json:"health"`
	Sticky      bool     `json:"sticky"`
	Nodes       int      `json:"nodes"` // of its own; with none it runs on the web nodes
	Size        string   `json:"size"`
}

// Deploy says how a release is rolled out.
type Deploy struct {
	Canary      Duration `json:"canary"`
	Batch       int      `json:"batch"`
	Smoke       []string `json:"smoke"`
	Keep        int      `json:"keep"`
	Before      string   `json:"before"`
	After       string   `json:"after"`
	LocalBefore string   `json:"local_before"`
	LocalAfter  string   `json:"local_after"`
}

// Pool is a group of like machines.
type Pool struct {
	Nodes int    `json:"nodes"`
	Size  string `json:"size"`
}

// Timeouts bound each hop of a request and each wait of a command.
type Timeouts struct {
	Connect Duration `json:"connect"`
	Client  Duration `json:"client"`
	Queue   Duration `json:"queue"`
	Request Duration `json:"request"`
	Boot    Duration `json:"boot"`
	Step    Duration `json:"step"`
	Drain   Duration `json:"drain"`
	Build   Duration `json:"build"`
	Data    Duration `json:"data"`
}

// CronJob is a command that the cron leader runs on a schedule.
type CronJob struct {
	Name     string `json:"name"`
	Schedule string `json:"schedule"`
	Run      string `json:"run"`
}

// Emergency describes the page shown while the site is closed.
type Emergency struct {
	Page       string   `json:"page"`
	RetryAfter Duration `json:"retry_after"`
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
