package haproxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
)

const tableFile = nodeapi.StateDir + "/servers.json"

// table is the web nodes that the balancer uses. A service is routed for as long as some node serves it, so its
// paths move to and from its own nodes with no gap.
type table map[string]nodeapi.Server

func readTable() table {
	t := table{}
	saved, _ := system.ReadJSON[table](tableFile) // there is none at first
	maps.Copy(t, saved)
	return t
}

func serves(server nodeapi.Server, backend string) bool {
	return slices.ContainsFunc(server.Backends, func(b nodeapi.Backend) bool { return b.Name == backend })
}

func (t table) backends() []nodeapi.Backend {
	byName := map[string]nodeapi.Backend{nodeapi.MainBackend: {Name: nodeapi.MainBackend}, nodeapi.StaleBackend: {Name: nodeapi.StaleBackend}}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(t))) {
		for _, backend := range t[name].Backends {
			byName[backend.Name] = backend
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b nodeapi.Backend) int { return cmp.Or(a.Rank-b.Rank, cmp.Compare(a.Name, b.Name)) })
}

// serverLine spells out every option, because a server added at run time inherits no defaults. The id is what a
// sticky client hashes to, on every balancer alike.
func serverLine(name string, server nodeapi.Server, backend string) string {
	id := server.Index
	if backend != nodeapi.MainBackend && serves(server, nodeapi.MainBackend) {
		id += 1000 // a service that is moving has both kinds of node for a moment
	}
	every := time.Second
	if backend == nodeapi.StaleBackend { // a last resort, where a dead node costs only a retry
		every *= 5
	}
	return fmt.Sprintf("%s %s:%d id %d check inter %s fastinter 500ms downinter 250ms fall 3 rise 1 maxconn 3000", name, server.Address, nodeapi.CachePort, id, every)
}

// stickyRules tie a client to its cookie. One that keeps no cookies gets the same value each time, from its
// address and its name.
const stickyRules = `    balance hdr(` + nodeapi.ClientHeader + `)
    hash-type consistent
    http-request set-var(txn.client) req.cook(primetime_client)
    http-request set-var-fmt(txn.new) "%[src,crc32]-%[req.fhdr(User-Agent),crc32]" unless { var(txn.client) -m found }
    http-request set-header ` + nodeapi.ClientHeader + ` %[var(txn.client)]%[var(txn.new)]
    http-response add-header Set-Cookie "primetime_client=%[var(txn.new)]; Path=/; HttpOnly; SameSite=Lax" if { var(txn.new) -m found }
`

func (t table) write() error {
	var settings, routes []byte
	for _, backend := range t.backends() {
		defaults := nodeapi.MainBackend
		if backend.Name == nodeapi.StaleBackend {
			defaults = backend.Name
		}
		if settings = fmt.Appendf(settings, "backend %s from %s\n", backend.Name, defaults); backend.Sticky {
			settings = append(settings, stickyRules...)
		}
		for _, name := range slices.Sorted(maps.Keys(t)) {
			if serves(t[name], backend.Name) {
				settings = fmt.Appendf(settings, "    server %s\n", serverLine(name, t[name], backend.Name))
			}
		}
		if backend.Pattern != "" {
			routes = fmt.Appendf(routes, "%s %s\n", backend.Pattern, backend.Name)
		}
	}
	return errors.Join(system.WriteFile(nodeapi.ServersFile, settings, 0o644), system.WriteFile(nodeapi.RoutesFile, routes, 0o644), system.WriteJSON(tableFile, t))
}

// Route changes the web nodes without a reload, which would forget their health and leave an old process
// sending requests to a node that is leaving. Only a change of services needs one.
func Route(ctx context.Context, routing nodeapi.Routing) error {
	before, t := readTable(), readTable()
	maps.Copy(t, routing.Admit)
	maps.DeleteFunc(t, func(name string, _ nodeapi.Server) bool { return slices.Contains(routing.Withdraw, name) })
	if err := t.write(); err != nil {
		return err
	}
	stats, err := balancer.Servers(ctx)
	if errors.Is(err, ErrNotRunning) {
		return nil
	} else if err != nil {
		return err
	}
	if !slices.Equal(before.backends(), t.backends()) { // the old process keeps its old routes, so it must keep their servers too
		if err := balancer.reload(ctx); err != nil {
			return errors.Join(err, before.write()) // so that another try reloads too
		}
		return nil
	}
	running := map[string]bool{}
	for _, stat := range stats {
		id := stat.Backend + "/" + stat.Server
		if running[id] = true; !stat.isNode() || serves(t[stat.Server], stat.Backend) || strings.HasPrefix(stat.Status, "MAINT") {
			continue
		}
		// Maintenance also ends the checks, but would cut requests that are still running.
		state := "drain"
		if !serves(before[stat.Server], stat.Backend) && stat.Requests == 0 {
			state = "maint"
		}
		err = errors.Join(err, balancer.tell(ctx, "set server "+id+" state "+state))
	}
	for name, server := range routing.Admit {
		for _, backend := range server.Backends {
			id := backend.Name + "/" + name
			if !running[id] {
				err = errors.Join(err, balancer.tell(ctx, "add server "+backend.Name+"/"+serverLine(name, server, backend.Name), "New server registered"))
			} else {
				err = errors.Join(err, balancer.tell(ctx, "set server "+id+" addr "+server.Address, "IP changed", "no need to change", "nothing changed"))
			}
			err = errors.Join(err, balancer.tell(ctx, "enable health "+id), balancer.tell(ctx, "set server "+id+" state ready"))
		}
	}
	return err
}

// isNode is false for the balancer's own page server and waiting room.
func (s Stat) isNode() bool { return s.Backend != "page" && s.Backend != nodeapi.RoomBackend }

// describe sums up each node over its backends.
func (t table) describe(stats []Stat) map[string]nodeapi.ServerFacts {
	servers, up := map[string]nodeapi.ServerFacts{}, map[string]int{}
	for _, stat := range stats {
		if !stat.isNode() {
			continue
		}
		server, admitted := t[stat.Server]
		if serves(server, stat.Backend) && strings.HasPrefix(stat.Status, "UP") {
			up[stat.Server]++
		}
		servers[stat.Server] = nodeapi.ServerFacts{
			Server: server, Admitted: admitted, Up: admitted && up[stat.Server] == len(server.Backends), Requests: servers[stat.Server].Requests + stat.Requests,
		}
	}
	return servers
}
