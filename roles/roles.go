// Package roles says which files and units each node should have. It reads and writes nothing.
package roles

import (
	"encoding/json"
	"io/fs"
	"maps"
	"slices"

	"github.com/primetime-cli/primetime/internal/cloudflare"
	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/credentials"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/templates"
)

// Packages lists what the image needs for every role.
func Packages() []string {
	return []string{
		"haproxy", "varnish", "nginx", "postfix", "libsasl2-modules",
		"mariadb-server", "mariadb-backup", "galera-4", "socat", "lsof", // the last two for state transfers
		"syncthing", "memcached", "redis-server",
		"iproute2", "procps", "curl", "less", "tzdata", // for the operator and the app
	}
}

// Fleet is what a node's files depend on, apart from the node itself.
type Fleet struct {
	Config config.Config
	// BackupPrefix is the fleet's name, with its environment's outside production.
	BackupPrefix string
	// AppSecrets are the release's. After a rollback they may be older than Secrets.
	Secrets, AppSecrets map[string]string
	EmergencyPage       []byte
	MailCA              []byte
	Edge                config.EdgeInputs
	CDN                 *cloudflare.Site
	Seed                credentials.Seed
	Machines            []Machine
	Counts              topology.Counts // what the fleet is meant to have
	Drained             []string
	Outside             map[string]string // names that the provider resolves for the nodes
	Public              map[string]string // each balancer's address for visitors
	Routed              bool              // a balancer must take that address itself
	Trusted             []string          // who may reach the inner ports
	Metadata            bool              // the cloud serves a node's host key to whoever asks from it
	// Standby keeps the app from acting on the world: no cron, no worker, and its mail is caught.
	Standby bool
}

// Machine is a node as the others know it.
type Machine struct {
	topology.Node
	Address  string
	MemoryMB int
}

func (f Fleet) group(group topology.Group) (peers []templates.Peer) {
	for _, machine := range f.Machines {
		if machine.Group == group {
			peers = append(peers, templates.Peer{Name: machine.Name, Address: machine.Address})
		}
	}
	return peers
}

func (f Fleet) addresses(group topology.Group) (addresses []string) {
	for _, peer := range f.group(group) {
		addresses = append(addresses, peer.Address)
	}
	return addresses
}

// Named reports whether other nodes' files hold a node's address, and so change when it comes or goes.
func (f Fleet) Named(node topology.Node) bool { return node.Role != topology.Web || f.IsHub(node) }

// Node is one machine of a Fleet.
type Node struct {
	Fleet
	topology.Node
	nodeapi.Resources
	Address string
}

// Services returns what runs on the node whether or not it has a release.
func (n Node) Services() []nodeapi.Service {
	return slices.Concat(n.Network(), n.daemons(), []nodeapi.Service{n.watcher(), understudyUnit()})
}

func (n Node) daemons() []nodeapi.Service {
	switch n.Role {
	case topology.Balancer:
		return slices.Concat([]nodeapi.Service{n.hosts(), n.PageServer(), n.room(), n.balancer(), n.steward()}, n.inbox())
	case topology.DB:
		return []nodeapi.Service{n.hosts(), n.mariadb(), n.monitor(), n.backups()}
	case topology.Replica:
		return []nodeapi.Service{n.hosts(), n.mariadb(), n.databaseProxy(), n.replica()}
	case topology.Redis:
		return []nodeapi.Service{n.hosts(), n.redis()}
	case topology.Memcached:
		return []nodeapi.Service{n.hosts(), n.memcached()}
	default:
		return slices.Concat([]nodeapi.Service{n.hosts(), n.databaseProxy(), n.postfix(), n.webServer(), n.cache()}, n.sharedFiles(), n.appUnits())
	}
}

func (n Node) hosts() nodeapi.Service {
	peers := templates.Hosts{{Name: n.Name, Address: n.Address}}
	for _, machine := range n.Machines {
		switch {
		case n.Role != topology.Web || machine.Name == n.Name:
		case catchesMail(machine.Node):
			peers = append(peers, templates.Peer{Name: inboxHost, Address: machine.Address})
		case machine.Role == topology.Redis || machine.Role == topology.Memcached || n.IsHub(machine.Node):
			peers = append(peers, templates.Peer{Name: machine.Name, Address: machine.Address})
		}
	}
	if n.Role == topology.Web || n.Role == topology.DB || n.Role == topology.Balancer {
		for _, name := range slices.Sorted(maps.Keys(n.Outside)) {
			peers = append(peers, templates.Peer{Name: name, Address: n.Outside[name]})
		}
	}
	return nodeapi.Service{Name: "hosts", Files: []nodeapi.File{public("/etc/hosts", peers)}}
}

func (f Fleet) timeouts() templates.Timeouts {
	t := f.Config.Timeouts
	return templates.Timeouts{Connect: t.Connect.D(), Client: t.Client.D(), Queue: t.Queue.D(), Request: t.Request.D()}
}

// connections is how many a proxy can hold, at two descriptors and about 50 kB each.
func (n Node) connections() int {
	spare := min(2000, n.OpenFiles/4)
	return min((n.OpenFiles-spare)/2, n.MemoryMB*10)
}

const (
	publicMode  fs.FileMode = 0o644
	privateMode fs.FileMode = 0o600
)

func public(path string, data templates.Template) nodeapi.File {
	return nodeapi.File{Path: path, Mode: publicMode, Content: templates.Render(data)}
}

func private(path string, value any) nodeapi.File {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err) // the values are plain structs
	}
	return nodeapi.File{Path: path, Mode: privateMode, Content: encoded}
}

func unitFile(name string, unit templates.Unit) nodeapi.File {
	return public(nodeapi.UnitDir+"/"+name, unit)
}

// daemon is a service whose unit Configure starts.
func daemon(name string, unit templates.Unit, onChange nodeapi.Reaction, files ...nodeapi.File) nodeapi.Service {
	return nodeapi.Service{Name: name, Unit: name, OnChange: onChange, Files: append(files, unitFile(name, unit))}
}
