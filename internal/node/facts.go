package node

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/primetime-cli/primetime/internal/node/app"
	"github.com/primetime-cli/primetime/internal/node/backups"
	"github.com/primetime-cli/primetime/internal/node/cron"
	"github.com/primetime-cli/primetime/internal/node/galera"
	"github.com/primetime-cli/primetime/internal/node/haproxy"
	"github.com/primetime-cli/primetime/internal/node/lobby"
	"github.com/primetime-cli/primetime/internal/node/replica"
	"github.com/primetime-cli/primetime/internal/node/steward"
	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/node/watch"
	"github.com/primetime-cli/primetime/internal/nodeapi"
)

func observe(ctx context.Context, _ nodeapi.None) (nodeapi.Facts, error) {
	facts, err := observeHealth(ctx)
	table, _ := system.ReadJSON[nodeapi.CronConfig](nodeapi.CronFile) // only a web node has one
	facts.Stamps, facts.GoneLive = stamps(), table.GoneLive
	return facts, err
}

// observeHealth leaves out the stamps, which take a read of every config file, and which only a plan needs.
func observeHealth(ctx context.Context) (nodeapi.Facts, error) {
	program, _ := os.Readlink(nodeapi.Program)
	layer, _ := os.ReadFile(nodeapi.SystemFile)
	facts := nodeapi.Facts{
		Program: filepath.Base(program), System: strings.TrimSpace(string(layer)), Units: map[string]nodeapi.UnitState{},
	}
	var memory unix.Sysinfo_t
	var openFiles unix.Rlimit
	if err := unix.Sysinfo(&memory); err != nil {
		return facts, err
	}
	if err := unix.Prlimit(1, unix.RLIMIT_NOFILE, nil, &openFiles); err != nil { // systemd can grant no more than it has
		return facts, err
	}
	facts.Resources = nodeapi.Resources{
		CPUs: runtime.NumCPU(), MemoryMB: int(memory.Totalram * uint64(memory.Unit) >> 20), OpenFiles: int(min(openFiles.Max, 1<<20)),
	}

	// Each of these finds nothing, quickly, on a node of another role.
	var looks sync.WaitGroup
	looks.Go(func() { facts.Web = app.Observe(ctx) })
	looks.Go(func() { facts.Balancer = haproxy.Observe(ctx) })
	looks.Go(func() { facts.Certificate = steward.Observe(ctx) })
	looks.Go(func() { facts.Database = galera.Observe(ctx) })
	enabled := system.Enabled()
	states, err := system.States(ctx, enabled...)
	for _, unit := range enabled {
		facts.Units[unit] = states[unit]
	}
	looks.Wait()
	facts.Replica, facts.Database.BackupProblem, facts.LeadsCron = replica.Observe(), backups.Problem(), cron.Marked()
	facts.RoomOrders, facts.Vitals = lobby.Heard(), watch.Vitals()
	return facts, err
}

// Watch is the watcher's daemon.
func Watch(ctx context.Context) error {
	return watch.Run(ctx, watch.Node{Observe: observeHealth, Locked: locked})
}
