package roles

import (
	"crypto/sha256"
	"fmt"
	"hash/crc32"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/templates"
)

// Accounts returns the app's database and the logins.
func (f Fleet) Accounts() nodeapi.Accounts {
	password := f.Seed.Password
	return nodeapi.Accounts{
		Database: f.Config.DatabaseName(), AppPassword: password(nodeapi.AppAccount), ReaderPassword: password(nodeapi.ReaderAccount),
		CronPassword: password(nodeapi.CronAccount), ReplicaPassword: password(nodeapi.ReplicaAccount),
	}
}

var mainCluster = topology.Group{Role: topology.DB}

// FeedsReplicas reports whether a cluster must keep a binary log, which costs each commit a second flush.
func (f Fleet) FeedsReplicas(cluster topology.Group) bool {
	return cluster == mainCluster && len(f.Config.Database.Replicas) > 0
}

// mariadb has no Unit on a member: when and how it starts is a decision about the whole cluster.
func (n Node) mariadb() nodeapi.Service {
	const tlsFile, readableTLSFile = nodeapi.ConfigDir + "/mariadb.pem", "/run/mysqld/mariadb.pem"
	accounts := n.Accounts()
	certificate, key := n.Seed.Certificate(n.Name)
	settings := templates.MariaDB{
		Self: templates.Peer{Name: n.Name, Address: n.Address}, Index: n.Index, Database: accounts.Database, TLS: readableTLSFile,
		MaxConnections: maxConnections(n.MemoryMB), BufferPoolMB: n.MemoryMB / 2, LogFileMB: min(max(n.MemoryMB/16, 64), 2048),
	}
	service := nodeapi.Service{Name: nodeapi.DatabaseUnit}
	if n.Role == topology.Replica {
		service.Unit, settings.Index = nodeapi.DatabaseUnit, 2+int(crc32.ChecksumIEEE([]byte(n.Name))>>1) // the writer drops one of two replicas with one id
	} else {
		settings.Cluster, settings.Members = "primetime-"+n.Seed.Password("cluster name " + n.Label())[:12], n.group(n.Group)
		settings.Binlog, settings.CacheMB, settings.Appliers = n.FeedsReplicas(n.Group), min(max(n.MemoryMB/8, 128), 2048), 4*n.CPUs
	}
	service.Files = []nodeapi.File{
		public("/etc/mysql/mariadb.conf.d/90-primetime.cnf", settings),
		{Path: tlsFile, Mode: privateMode, Content: append(certificate, key...)},
		{Path: nodeapi.AppLoginFile, Mode: privateMode, Content: fmt.Appendf(nil,
			"[client]\nuser=%s\npassword=%s\ndatabase=%s\ndefault-character-set=utf8mb4\n", nodeapi.AppAccount, accounts.AppPassword, accounts.Database)},
		unitFile(nodeapi.DatabaseUnit, templates.Unit{Description: "MariaDB", Settings: append([]string{
			"User=mysql",
			"UMask=007",
			"ExecStartPre=+/usr/bin/install --owner=mysql --mode=400 " + tlsFile + " " + readableTLSFile,
			"ExecStart=" + nodeapi.Program + " mariadb",
			"SyslogIdentifier=mariadbd",
			"TimeoutStopSec=15min",
			"Nice=-5",
			"OOMScoreAdjust=-600",
		}, n.favoured()...)}),
	}
	return service
}

// favoured keeps a daemon that every node waits for from starving among them, where they all share one kernel. That
// divides the processor by session, and minds Nice only within one.
func (n Node) favoured() []string {
	if n.Config.Provider.Kind != config.Local {
		return nil
	}
	return []string{"ExecStartPost=-+/bin/sh -c 'echo -15 >/proc/$MAINPID/autogroup'"}
}

// helper is a daemon of the node program that reads its settings afresh while it runs, and so never restarts.
func helper(command, description string, nice int, settings nodeapi.File, more ...string) nodeapi.Service {
	return daemon("primetime-"+command+".service", templates.Unit{Description: description, Settings: append([]string{
		"ExecStart=" + nodeapi.Program + " " + command, fmt.Sprintf("Nice=%d", nice),
	}, more...)}, nodeapi.Ignore, settings)
}

func (n Node) monitor() nodeapi.Service {
	members := nodeapi.Members{Addresses: map[string]string{}, Heartbeat: n.FeedsReplicas(n.Group)}
	for _, member := range n.group(n.Group) {
		members.Addresses[member.Name] = member.Address
	}
	return helper("monitor", "Choice of the database writer", -10, private(nodeapi.MembersFile, members), n.favoured()...)
}

// BackupTag is in the names of the fleet's scheduled backups.
func (f Fleet) BackupTag() string { return f.Seed.Password("backup tag")[:6] }

func (n Node) backups() nodeapi.Service {
	settings := n.Config.Backups
	schedule := nodeapi.BackupConfig{
		Every: settings.Every.D(), Keep: settings.Keep, Folder: settings.To, Bucket: n.Config.BackupBucket(n.Secrets),
		Fleet: n.BackupPrefix, Tag: n.BackupTag(), Cluster: n.Label(), Database: n.Config.DatabaseName(),
	}
	return helper("backups", "Scheduled backups", 10, private(nodeapi.BackupFile, schedule))
}

// Replica returns a replica's settings.
func (n Node) Replica() nodeapi.ReplicaConfig {
	settings := nodeapi.ReplicaConfig{Address: n.Address, Members: n.addresses(mainCluster), Accounts: n.Accounts()}
	for _, pool := range n.Config.Database.Replicas {
		if pool.Name == n.Service {
			settings.MaxLag, settings.SQL = pool.MaxLag.D(), pool.SQL
		}
	}
	return settings
}

func (n Node) replica() nodeapi.Service {
	return helper("replica", "Copy of the database", -5, private(nodeapi.ReplicaFile, n.Replica()))
}

// listenAddress is where a web node reaches a cluster or a pool. It follows from the name alone, so that old and new
// releases agree on it whatever else the config gains, loses or reorders.
func listenAddress(group topology.Group) string {
	if group == mainCluster {
		return nodeapi.MainDatabase
	}
	sum := sha256.Sum256([]byte(group.Service))
	return nodeapi.DatabaseAt(fmt.Sprintf("127.%d.%d.%d", 1+sum[0]%254, sum[1], sum[2]))
}

const databaseProxyUnit = "primetime-database-proxy.service"

func (n Node) databaseProxy() nodeapi.Service {
	routes, routed := []nodeapi.DatabaseRoute{}, map[topology.Group]bool{}
	for _, machine := range n.Machines { // and not the config, so that a pool keeps its route until its last node has gone
		group := machine.Group
		if routed[group] || group.Role != topology.DB && group.Role != topology.Replica || n.Role != topology.Web && group != mainCluster {
			continue
		}
		route := nodeapi.DatabaseRoute{Listen: listenAddress(group), Socket: n.Role == topology.Web && group == mainCluster, Members: n.addresses(group)}
		if group.Role == topology.Replica {
			route.Members, route.Replicas = n.addresses(mainCluster), route.Members
		}
		routes, routed[group] = append(routes, route), true
	}
	proxy := helper("database-proxy", "Proxy to the database", -5, private(nodeapi.ProxyFile, routes), "ExecReload=/usr/bin/kill -USR1 $MAINPID")
	proxy.OnChange = nodeapi.Reload
	return proxy
}
