package roles

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/templates"
)

// appUnits are started by Activate, once there is a release for them.
func (n Node) appUnits() []nodeapi.Service {
	needs := []string{databaseProxyUnit, nodeapi.MailUnit}
	server := templates.Unit{Description: "App server on port %i", After: needs, Settings: []string{
		"ExecStart=" + nodeapi.Program + " server %i", "SyslogIdentifier=app", "TimeoutStopSec=30s", "SuccessExitStatus=143",
	}}
	worker := templates.Unit{Description: "App worker", After: needs, Settings: []string{
		"ExecStart=" + nodeapi.Program + " worker", "SyslogIdentifier=worker", "ExecStop=" + nodeapi.Program + " stop $MAINPID", "SuccessExitStatus=143",
		fmt.Sprintf("TimeoutStopSec=%dms", 2*n.Config.Timeouts.Drain.D().Milliseconds()), // a drain gives up before systemd kills
	}}
	return []nodeapi.Service{{Name: "app", Files: []nodeapi.File{
		unitFile(strings.Replace(nodeapi.AppUnits, "*", "", 1), server),
		unitFile(nodeapi.WorkerUnit, worker),
		unitFile(nodeapi.QueueUnit, haproxyUnit("HAProxy, queueing for the app", nodeapi.QueueMaster, path.Join(nodeapi.LiveSlot, nodeapi.QueueConfigFile))),
	}}}
}

// KeptFolders maps each folder that outlives releases to its place below nodeapi.KeptDir.
func KeptFolders(app config.App) map[string]string {
	kept := map[string]string{}
	for _, folder := range app.Shared {
		kept[folder] = path.Join(nodeapi.SharedFolder, folder)
	}
	for _, folder := range app.Scratch {
		kept[folder] = path.Join(nodeapi.ScratchFolder, folder)
	}
	return kept
}

// Worker is the command of the worker that should run, if any.
func (f Fleet) Worker() string {
	if f.Standby {
		return ""
	}
	return f.Config.App.Worker
}

// App returns the generation that runs a release on this node.
func (n Node) App(release, version string) nodeapi.App {
	settings := n.Config.App
	app := nodeapi.App{
		Release: release, Version: version, Env: n.environment(), Public: settings.Public,
		Kept: slices.Sorted(maps.Values(KeptFolders(settings))), Host: n.Config.Host(), BootTimeout: n.Config.Timeouts.Boot.D(),
		LongestRequest: n.timeouts().Longest(), Worker: n.Worker(), PendingJobs: settings.PendingJobs, MoveJobs: settings.MoveJobs,
	}
	var pools [nodeapi.Slots][]templates.Pool
	for _, service := range n.pools() {
		first := len(app.Processes)
		for range n.processes(service) {
			app.Processes = append(app.Processes, nodeapi.Process{Pool: service.Name, Command: service.Run, Health: service.Health})
		}
		pool := templates.Pool{Name: service.Name, Health: service.Health, Concurrency: fmt.Sprint(service.Concurrency), Sticky: service.Sticky}
		if service.Concurrency == 0 {
			pool.Concurrency = nodeapi.DetectedConcurrency(pool.Name)
		}
		if pool.Name != nodeapi.MainPool {
			pool.Pattern, pool.MaxQueue = PathsPattern(service.Paths), max(100, 1500/len(n.Config.Services))
		}
		for slot := range pools {
			pool.Ports, pool.IdlePorts = nil, nil
			for i := first; i < len(app.Processes); i++ {
				pool.Ports, pool.IdlePorts = append(pool.Ports, nodeapi.Port(slot, i)), append(pool.IdlePorts, nodeapi.Port(1-slot, i))
			}
			pools[slot] = append(pools[slot], pool)
		}
	}
	for slot := range pools {
		app.QueueConfig[slot] = string(templates.Render(templates.Queue{
			MaxConnections: n.connections(), Timeouts: n.timeouts(), Socket: nodeapi.QueueSocket, Group: nodeapi.AppUser,
			Host: app.Host, HealthPath: nodeapi.HealthPath, ClientHeader: nodeapi.ClientHeader, Pools: pools[slot],
		}))
	}
	return app
}

func (n Node) processes(service config.Service) int {
	return cmp.Or(service.Processes, min(n.CPUs, config.MaxProcesses))
}

// pools lists what the node runs, the main pool first. On a service's own node, the service is the main pool.
func (n Node) pools() []config.Service {
	app := n.Config.App
	pools := []config.Service{{Name: nodeapi.MainPool, Run: app.Web, Processes: app.Processes, Concurrency: app.Concurrency, Health: app.Health}}
	for _, service := range n.Config.Services {
		if service.Run == "" { // more of the main app
			service.Run, service.Concurrency, service.Health = app.Web, cmp.Or(service.Concurrency, app.Concurrency), cmp.Or(service.Health, app.Health)
		}
		if service.Name == n.Service {
			service.Name = nodeapi.MainPool
			return []config.Service{service}
		} else if service.Nodes == 0 {
			pools = append(pools, service)
		}
	}
	return pools
}

// GroupFor returns the web nodes that a path is routed to.
func GroupFor(services []config.Service, path string) topology.Group {
	at := slices.IndexFunc(services, func(service config.Service) bool {
		return regexp.MustCompile(PathsPattern(service.Paths)).MatchString(path)
	})
	if at < 0 || services[at].Nodes == 0 {
		return mainWeb
	}
	return topology.Group{Role: topology.Web, Service: services[at].Name}
}

// Server says which requests the balancers should send to the node.
func (n Node) Server() nodeapi.Server {
	server := nodeapi.Server{Address: n.Address, Index: n.Index}
	if n.Service == "" {
		server.Backends = []nodeapi.Backend{{Name: nodeapi.MainBackend}}
		if len(pageRules(n.Config.Cache)) > 0 {
			server.Backends = append(server.Backends, nodeapi.Backend{Name: nodeapi.StaleBackend})
		}
	}
	for rank, service := range n.Config.Services {
		if service.Name == n.Service || service.Nodes == 0 && n.Service == "" {
			server.Backends = append(server.Backends, nodeapi.Backend{Name: service.Name, Pattern: PathsPattern(service.Paths), Rank: rank, Sticky: service.Sticky})
		}
	}
	return server
}
