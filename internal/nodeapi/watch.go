package nodeapi

import (
	"net/http"
	"time"

	"github.com/primetime-cli/primetime/internal/room"
	"github.com/primetime-cli/primetime/internal/topology"
)

// VitalsWindow is how far back the rates in Vitals go.
const VitalsWindow = 10 * time.Second

// Vitals is how hard a node has lately been working. Rates are for a second.
type Vitals struct {
	// Rate counts a balancer's answers, a web node's app's, or a database's queries.
	Rate       float64 `json:"rate"`
	MinuteRate float64 `json:"minute_rate"`
	Answers    Tally   `json:"answers"`
	// LatencyMS is the app's mean over its last 1,024 requests, with their time in the queue.
	LatencyMS float64 `json:"latency_ms"`
	// Queued is the mean number of requests that wait for the app, and Busy the share of its places that are taken.
	Queued float64 `json:"queued"`
	Busy   float64 `json:"busy"`
	CPU    float64 `json:"cpu"` // a share of all its processors
	Disk   Disk    `json:"disk"`

	Jobs      int `json:"jobs"`
	Mail      int `json:"mail"`
	StuckMail int `json:"stuck_mail"`

	Connections    int     `json:"connections"`
	MaxConnections int     `json:"max_connections"`
	Running        float64 `json:"running_queries"`
	LockWaits      float64 `json:"lock_waits"`
	// Paused is the share of time that Galera has held writes back for a slow member.
	Paused float64 `json:"paused"`

	Room *room.Status `json:"room,omitempty"`
}

// Disk is a node's fullest file system.
type Disk struct {
	Path string `json:"path"`
	Free uint64 `json:"free"`
	Size uint64 `json:"size"`
}

// Spare is the free space, as a multiple of the least that is safe.
func (d Disk) Spare() float64 { return float64(d.Free+1) / float64(min(d.Size/10, 2<<30)+1) }

// Channels are where alerts go. Either may be missing.
type Channels struct {
	Fleet string `json:"fleet"`
	Envelope
	Relay   MailRelay `json:"relay"`
	Webhook string    `json:"webhook"`
}

// MailRelay is an SMTP server that takes STARTTLS and AUTH.
type MailRelay struct {
	Address   string `json:"address"`
	Name      string `json:"name"`
	User      string `json:"user"`
	Password  string `json:"password"`
	Authority []byte `json:"authority"`
}

// Alert is a message and its way out.
type Alert struct {
	Channels
	Subject, Body string
}

// WatchConfig is WatchFile. Only a lookout has more than Listen, Key and CPUs.
type WatchConfig struct {
	Listen string `json:"listen"`
	Key    string `json:"key"`
	CPUs   int    `json:"cpus"`
	// Lookouts watch the whole fleet. The first that answers sends the alerts, and all keep the history.
	Lookouts []Watched `json:"lookouts"`
	// Others leaves out the web nodes, which the balancers know.
	Others   []Watched `json:"others"`
	Channels Channels  `json:"channels"`
}

// Watched is a node, and where it is asked how it is.
type Watched struct {
	topology.Node
	Address string `json:"address"`
}

// PageRequest asks a web node for a page as its own app serves it, past every cache.
type PageRequest struct {
	Origin string // such as https://shop.example.com
	Path   string
	Cookie string
}

// MaxPageBytes is where a fetched page is cut off.
const MaxPageBytes = 4 << 20

// Fetched is the answer at the end of any redirects within the site.
type Fetched struct {
	Code    int
	Header  http.Header
	Cookies []string // NAME=VALUE of each that was set on the way
	Body    []byte
}
