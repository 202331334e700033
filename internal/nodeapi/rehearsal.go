package nodeapi

import "time"

// Understudy is a copy of a node's work that can touch nothing real. A node fills in the parts for its role.
type Understudy struct {
	// A web node runs its app with Env, and no network but Relays, which lead from addresses inside to ones outside.
	Env         map[string]string `json:"env"`
	Relays      map[string]string `json:"relays"`
	Worker      string            `json:"worker"`
	BootTimeout time.Duration     `json:"boot_timeout"`
	// A cluster's writer copies Source.
	Source   string `json:"source"`
	Password string `json:"password"`
	// A store's node starts Command, with Input on its standard input.
	Command []string `json:"command"`
	Input   string   `json:"input"`
}

// What a rehearsal has in place of the real things.
const (
	RehearsalUnit          = "primetime-rehearsal.service"
	RehearsalDir           = "/run/primetime-rehearsal"
	RehearsalFile          = "/run/primetime-rehearsal.json"
	RehearsalSocket        = RehearsalDir + "/http.sock"
	RehearsalMaster        = RehearsalDir + "/master.sock"
	RehearsalAccount       = "app_rehearsal"
	RehearsalDatabase      = "primetime_rehearsal"
	RehearsalRedisPort     = RedisPort + 1
	RehearsalMemcachedPort = MemcachedPort + 1
	// RehearsalHeader is on every answer of a rehearsal's app.
	RehearsalHeader = "Primetime-Rehearsal"
)
