package roles

import (
	"fmt"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/templates"
)

// Accounts returns the app's database and the logins.
func (f Fleet) Accounts() nodeapi.Accounts {
	return nodeapi.Accounts{
		Database: f.Config.DatabaseName(), AppPassword: f.Seed.Password(nodeapi.AppAccount), CronPassword: f.Seed.Password(nodeapi.CronAccount),
	}
}

// mariadb has no Unit: when and how a member starts is a decision about the whole cluster.
func (n Node) mariadb() nodeapi.Service {
	accounts := n.Accounts()
	return nodeapi.Service{Name: nodeapi.DatabaseUnit, Files: []nodeapi.File{
		public("/etc/mysql/mariadb.conf.d/90-primetime.cnf", templates.MariaDB{
			Cluster: "primetime-" + n.Seed.Password("cluster name")[:12], Self: templates.Peer{Name: n.Name, Address: n.Address}, Members: n.Databases,
			MaxConnections: min(max(n.MemoryMB, 500), 10000, n.OpenFiles/2), BufferPoolMB: n.MemoryMB / 2,
			LogFileMB: min(max(n.MemoryMB/16, 64), 2048), CacheMB: min(max(n.MemoryMB/8, 128), 2048), Appliers: 4 * n.CPUs,
		}),
		{Path: nodeapi.AppLoginFile, Mode: privateMode, Content: fmt.Appendf(nil,
			"[client]\nuser=%s\npassword=%s\ndatabase=%s\ndefault-character-set=utf8mb4\n", nodeapi.AppAccount, accounts.AppPassword, accounts.Database)},
		unitFile(nodeapi.DatabaseUnit, templates.Unit{Description: "MariaDB with Galera", Settings: []string{
			"User=mysql",
			"UMask=007",
			"ExecStart=" + nodeapi.Program + " mariadb",
			"SyslogIdentifier=mariadbd",
			"TimeoutStopSec=15min",
			"Nice=-5",
			"OOMScoreAdjust=-600",
		}}),
	}}
}

func (n Node) members() nodeapi.File {
	members := nodeapi.Members{Addresses: map[string]string{}}
	for _, member := range n.Databases {
		members.Addresses[member.Name] = member.Address
	}
	return private(nodeapi.MembersFile, members)
}

func (n Node) monitor() nodeapi.Service {
	return daemon("primetime-monitor.service", templates.Unit{Description: "Choice of the database writer", Settings: []string{
		"ExecStart=" + nodeapi.Program + " monitor",
		"Nice=-10",
	}}, nodeapi.Restart, n.members())
}

const databaseProxyUnit = "primetime-database-proxy.service"

func (n Node) databaseProxy() nodeapi.Service {
	return daemon(databaseProxyUnit, templates.Unit{Description: "Proxy to the database writer", Settings: []string{
		"ExecStart=" + nodeapi.Program + " database-proxy",
		"Nice=-5",
	}}, nodeapi.Ignore, n.members())
}
