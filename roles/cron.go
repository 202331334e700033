package roles

import (
	"slices"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/templates"
)

// Cron is for a web node that has a live release. The daemon reads its table at each tick, so it never restarts.
func (n Node) Cron() nodeapi.Service {
	table := nodeapi.CronConfig{
		Timezone: n.Config.Event.Timezone, Deputy: n.Service == "" && !slices.Contains(n.Drained, n.Name), GoneLive: !n.Standby,
		Reports: nodeapi.Envelope{From: n.Config.Sender(), To: n.Config.ReportsTo()},
	}
	if !n.Config.Database.External {
		table.Password = n.Accounts().CronPassword
	}
	for _, job := range n.Config.Cron {
		if !n.Standby {
			table.Jobs = append(table.Jobs, nodeapi.CronJob(job))
		}
	}
	return daemon(nodeapi.CronUnit, templates.Unit{
		Description: "Cron, active on the leader", After: []string{databaseProxyUnit},
		Settings: []string{"ExecStart=" + nodeapi.Program + " cron", "SyslogIdentifier=cron", "KillMode=mixed", "TimeoutStopSec=infinity"},
	}, nodeapi.Ignore, private(nodeapi.CronFile, table))
}
