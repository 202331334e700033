package roles

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/templates"
)

// RehearsalHost is a secret, so that no visitor can reach a rehearsal's copy of the data.
func (f Fleet) RehearsalHost() string {
	return f.Seed.Password("rehearsal host")[:24] + ".invalid"
}

// Generates reports whether a node may play a rehearsal's crowd. It runs none of the app, so the balancers can
// believe what it says about each visitor.
func Generates(node topology.Node) bool { return node.Role != topology.Web }

// understudyUnit is started by a rehearsal alone, and ends by itself even if nothing stops it.
func understudyUnit() nodeapi.Service {
	return nodeapi.Service{Name: "rehearsal", Files: []nodeapi.File{unitFile(nodeapi.RehearsalUnit, templates.Unit{Description: "Rehearsal", Settings: []string{
		"ExecStart=" + nodeapi.Program + " understudy", "SyslogIdentifier=rehearsal", "RuntimeDirectory=" + path.Base(nodeapi.RehearsalDir),
		"Restart=no", "RuntimeMaxSec=1h", "KillSignal=SIGKILL", "SuccessExitStatus=SIGKILL", "OOMScoreAdjust=900",
	}})}}
}

// Understudy returns the node's part in a rehearsal. The app gets the given secrets, and a made-up value in place of
// each other one.
func (n Node) Understudy(secrets map[string]string) nodeapi.Understudy {
	password := n.Seed.Password("rehearsal")
	switch n.Role {
	case topology.DB:
		return nodeapi.Understudy{Source: n.Config.DatabaseName(), Password: password}
	case topology.Redis:
		return nodeapi.Understudy{Command: []string{"setpriv", "--reuid=redis", "--regid=redis", "--clear-groups", "redis-server", "-"},
			Input: fmt.Sprintf("bind %s\nport %d\nrequirepass %s\nsave \"\"\nmaxmemory %dmb\n", n.Address, nodeapi.RehearsalRedisPort, password, n.MemoryMB/4)}
	case topology.Memcached:
		return nodeapi.Understudy{Command: strings.Fields(fmt.Sprintf("memcached -u memcache -l %s -p %d -m %d -c 8192", n.Address, nodeapi.RehearsalMemcachedPort, n.MemoryMB/8))}
	}
	disguised := maps.Clone(secrets)
	for name := range n.AppSecrets {
		if _, given := secrets[name]; !given {
			disguised[name] = n.Seed.Password("rehearsal " + name)
		}
	}
	n.AppSecrets = disguised
	u := nodeapi.Understudy{Env: n.environment(), Relays: map[string]string{}, Worker: n.Config.App.Worker, BootTimeout: n.Config.Timeouts.Boot.D()}
	door := func(outside string) string {
		inside := fmt.Sprint("127.0.0.1:", 20000+len(u.Relays))
		u.Relays[inside] = outside
		return inside
	}
	for _, group := range slices.SortedFunc(maps.Keys(n.Config.Pools()), func(a, b topology.Group) int { return cmp.Compare(a.Label(), b.Label()) }) {
		var doors []string
		switch name := config.URLVariable(group); group.Role {
		case topology.DB, topology.Replica:
			address := listenAddress(group)
			if group.Role == topology.Replica { // which copies only the real database
				address = nodeapi.MainDatabase
			}
			u.Relays[address], u.Relays[nodeapi.DatabaseSocket] = address, nodeapi.MainDatabase
			u.Env[name] = fmt.Sprintf("mysql://%s:%s@%s/%s", nodeapi.RehearsalAccount, password, address, nodeapi.RehearsalDatabase)
		case topology.Redis:
			u.Env[name] = fmt.Sprintf("redis://default:%s@%s/0", password, door(fmt.Sprintf("%s:%d", n.addresses(group)[0], nodeapi.RehearsalRedisPort)))
		case topology.Memcached:
			for _, address := range n.addresses(group) {
				doors = append(doors, door(fmt.Sprintf("%s:%d", address, nodeapi.RehearsalMemcachedPort)))
			}
			u.Env[name] = strings.Join(doors, ",")
		}
	}
	if external, err := url.Parse(u.Env["DATABASE_URL"]); err == nil && n.Config.Database.External {
		external.Host = door(net.JoinHostPort(u.Env["DB_HOST"], u.Env["DB_PORT"]))
		u.Env["DATABASE_URL"] = external.String()
	}
	if len(n.Config.Database.Replicas) > 0 {
		u.Env["DATABASE_REPLICA_URL"] = u.Env["DATABASE_URL"]
	}
	maps.Copy(u.Env, config.DatabaseVariables(u.Env["DATABASE_URL"]))
	u.Env["PRIMETIME_REHEARSAL"] = "1"
	return u
}
