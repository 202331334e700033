// Package templates renders the files that nodes get. It only renders: roles decides the values, and config has
// checked that a user's text holds nothing that these formats would read as syntax.
package templates

import (
	"bytes"
	"embed"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"text/template"
	"time"
)

//go:embed files
var files embed.FS

var parsed = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"ms":   func(d time.Duration) string { return fmt.Sprintf("%dms", d.Milliseconds()) },
		"join": func(items []string) string { return strings.Join(items, ", ") },
		"json": func(text string) (string, error) {
			var quoted bytes.Buffer
			encoder := json.NewEncoder(&quoted)
			encoder.SetEscapeHTML(false)
			err := encoder.Encode(text)
			return strings.TrimSpace(quoted.String()), err
		},
	}).ParseFS(files, "files/*.*", "files/hosts", "files/*/*"))
})

// Template is the data for one file, which knows its template.
type Template interface{ name() string }

// Render panics on a mismatch between a template and its type, which the golden tests rule out.
func Render(data Template) []byte {
	var out bytes.Buffer
	if err := parsed().ExecuteTemplate(&out, data.name(), data); err != nil {
		panic(err)
	}
	return out.Bytes()
}

// Timeouts bound the hops of a request.
type Timeouts struct{ Connect, Client, Queue, Request time.Duration }

// Longest is for the hops in front of the queue, which must outwait it so that its verdict reaches the visitor.
func (t Timeouts) Longest() time.Duration { return t.Queue + t.Request + 2*time.Second }

// Peer is a name and its address.
type Peer struct{ Name, Address string }

// Hosts is /etc/hosts.
type Hosts []Peer

// Unit is a systemd service that restarts whenever it ends.
type Unit struct {
	Description   string
	After, Before []string
	Settings      []string
}

// Nginx is what both uses of nginx are sized by.
type Nginx struct {
	Workers, Connections, OpenFiles int
	Socket                          string
}

// PageServer is nginx on a balancer. HAProxy alone could not serve a page larger than its buffer.
type PageServer struct {
	Nginx
	Page       string
	RetryAfter int
}

// WebServer is nginx on a web node.
type WebServer struct {
	Nginx
	Timeouts                          Timeouts
	MaxUpload                         uint64
	User, AppDir, QueueSocket, Assets string
	// A request for RehearsalHost goes to RehearsalSocket, as one for Host.
	RehearsalHost, RehearsalSocket, Host string
}

// Queue is the HAProxy in front of a web node's app processes.
type Queue struct {
	MaxConnections                                int
	Timeouts                                      Timeouts
	Socket, Group, Host, HealthPath, ClientHeader string
	Pools                                         []Pool
}

// Pool is a set of like processes behind the queue.
type Pool struct {
	Name, Health, Concurrency string
	Pattern                   string // of the paths that it takes; empty for the main pool
	Sticky                    bool
	MaxQueue                  int
	IdlePorts                 []int // the other slot's, so that a release of the same shape needs no reload
	Ports                     []int
}

// MariaDB is the settings of a Galera node, or of a replica if it has no Cluster.
type MariaDB struct {
	Index                                                      int
	Binlog                                                     bool
	Database, TLS                                              string
	Cluster                                                    string
	Self                                                       Peer
	Members                                                    []Peer
	MaxConnections, BufferPoolMB, LogFileMB, CacheMB, Appliers int
}

// Redis is redis.conf.
type Redis struct {
	Address, Password, Dir string
	Port, MemoryMB         int
}

// Syncthing is config.xml.
type Syncthing struct {
	Folder, Listen, Socket, Key string
	Devices                     []Device
}

// Device is a node that shares the files. It is dialled only if it has an Address.
type Device struct{ ID, Name, Address string }

// PostfixMain is main.cf.
type PostfixMain struct {
	Hostname, Sender, ReportsTo, RelayHost, CAFile, LoginFile string
	RelayPort                                                 int
}

// PostfixMaster is master.cf.
type PostfixMaster struct{}

// PHPServer is the nginx in front of one PHP-FPM, and PHPPool that FPM. Root must need no quoting.
type PHPServer struct {
	Dir, Root, Port, MaxUpload string
	Forbidden                  []string // regular expressions for the paths where no script may run
}

// PHPPool is PHP-FPM's config.
type PHPPool struct{ Dir, Children, MaxUpload string }

// Firewall closes a node's inner ports to all but some addresses.
type Firewall struct {
	Trusted, Ports []string
	Metadata       bool
}

func (Hosts) name() string         { return "hosts" }
func (Unit) name() string          { return "unit.service" }
func (PageServer) name() string    { return "page.conf" }
func (WebServer) name() string     { return "web.conf" }
func (Queue) name() string         { return "queue.cfg" }
func (MariaDB) name() string       { return "mariadb.cnf" }
func (Redis) name() string         { return "redis.conf" }
func (Syncthing) name() string     { return "syncthing.xml" }
func (PostfixMain) name() string   { return "postfix-main.cf" }
func (PostfixMaster) name() string { return "postfix-master.cf" }
func (Firewall) name() string      { return "firewall.nft" }
func (PHPServer) name() string     { return "php.conf" }
func (PHPPool) name() string       { return "php-fpm.conf" }
