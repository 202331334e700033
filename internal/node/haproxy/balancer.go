package haproxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
)

const balancer = Master(nodeapi.BalancerMaster)

// serverOptions are spelled out on each server, because one added at run time inherits no defaults.
const serverOptions = "check inter 1s fastinter 500ms downinter 250ms fall 3 rise 2 maxconn 3000"

func readServers() map[string]string {
	servers := map[string]string{}
	saved, _ := os.ReadFile(nodeapi.ServersFile)
	for line := range strings.Lines(string(saved)) {
		if words := strings.Fields(line); len(words) > 2 && words[0] == "server" {
			servers[words[1]], _, _ = net.SplitHostPort(words[2])
		}
	}
	return servers
}

func serverLine(name, address string) string {
	return fmt.Sprintf("%s %s:%d %s", name, address, nodeapi.CachePort, serverOptions)
}

// Route changes the web nodes without a reload, which would forget their health and leave an old process
// sending requests to a node that is leaving. The file is for HAProxy's next start.
func Route(ctx context.Context, routing nodeapi.Routing) error {
	servers := readServers()
	maps.Copy(servers, routing.Admit)
	maps.DeleteFunc(servers, func(name, _ string) bool { return slices.Contains(routing.Withdraw, name) })
	lines := []string{"backend web from web"}
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		lines = append(lines, "    server "+serverLine(name, servers[name]))
	}
	if err := system.WriteFile(nodeapi.ServersFile, []byte(strings.Join(lines, "\n")+"\n"), 0o644); err != nil {
		return err
	}
	running, err := observeServers(ctx)
	if errors.Is(err, ErrNotRunning) {
		return nil
	} else if err != nil {
		return err
	}
	for name, address := range routing.Admit {
		if now, known := running[name]; !known {
			err = errors.Join(err, balancer.tell(ctx, "add server web/"+serverLine(name, address), "New server registered"))
		} else if now.Address != address {
			err = errors.Join(err, balancer.tell(ctx, fmt.Sprintf("set server web/%s addr %s", name, address), "IP changed"))
		}
		err = errors.Join(err, balancer.tell(ctx, "enable health web/"+name), balancer.tell(ctx, "set server web/"+name+" state ready"))
	}
	for _, name := range routing.Withdraw {
		if now, known := running[name]; known {
			// Maintenance also ends the checks, but would cut requests that are still running.
			state := map[bool]string{true: "drain", false: "maint"}[now.Admitted || now.Requests > 0]
			err = errors.Join(err, balancer.tell(ctx, "set server web/"+name+" state "+state))
		}
	}
	return err
}

func observeServers(ctx context.Context) (map[string]nodeapi.ServerFacts, error) {
	stats, err := balancer.Servers(ctx)
	saved, servers := readServers(), map[string]nodeapi.ServerFacts{}
	for _, stat := range stats {
		if stat.Backend != "web" {
			continue
		}
		address, _, _ := net.SplitHostPort(stat.Address)
		withdrawn := strings.HasPrefix(stat.Status, "MAINT") || strings.HasPrefix(stat.Status, "DRAIN")
		up := strings.HasPrefix(stat.Status, "UP")
		servers[stat.Server] = nodeapi.ServerFacts{Address: address, Admitted: up || !withdrawn && saved[stat.Server] != "", Up: up, Requests: stat.Requests}
	}
	return servers, err
}

// SetSwitch takes effect on the next request, and holds across restarts.
func SetSwitch(ctx context.Context, s nodeapi.Switch) error {
	content, command := "", "clear acl "+s.Name.File()
	if s.On {
		content, command = "on\n", "add acl "+s.Name.File()+" on"
	}
	// The running process first: a full disk must not keep the page from showing.
	err := balancer.tell(ctx, command)
	if errors.Is(err, ErrNotRunning) {
		err = nil
	}
	return errors.Join(err, system.WriteFile(s.Name.File(), []byte(content), 0o644))
}

// Observe describes the node's balancer, if one runs.
func Observe(ctx context.Context) (facts nodeapi.BalancerFacts) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	servers, err := observeServers(ctx)
	if err != nil {
		return facts
	}
	facts.Servers, facts.Switches = servers, map[nodeapi.SwitchName]bool{}
	for _, name := range nodeapi.SwitchNames() {
		patterns, _ := balancer.ask(ctx, "@1 show acl "+name.File())
		facts.Switches[name] = strings.HasSuffix(patterns, " on")
	}
	facts.OldWorkers, _ = balancer.OldWorkers(ctx)
	return facts
}
