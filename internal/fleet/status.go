package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/health"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/topology"
)

// Status is the fleet at a glance.
type Status struct {
	Name      string           `json:"name"`
	URL       string           `json:"url"`
	Release   string           `json:"release"`
	Emergency bool             `json:"emergency"`
	Standby   bool             `json:"standby"`
	Warnings  []string         `json:"warnings,omitempty"`
	Symptoms  []health.Symptom `json:"symptoms,omitempty"`
	Traffic   health.Summary   `json:"traffic"`
	Nodes     []NodeStatus     `json:"nodes"`
	closed    bool
}

// NodeStatus is one node at a glance.
type NodeStatus struct {
	Name       string `json:"name"`
	Role       string `json:"role"` // the name of its service, shard or pool, if it has one
	Address    string `json:"address"`
	Healthy    bool   `json:"healthy"`
	Problem    string `json:"problem,omitempty"`
	Release    string `json:"release,omitempty"`
	CronLeader bool   `json:"cron_leader"`
	Writer     bool   `json:"writer"`
	Drained    bool   `json:"drained"`
	Requests   int    `json:"requests"`
	// Flags are what is wrong with a node that passes its probe.
	Flags  []string        `json:"flags,omitempty"`
	Vitals *nodeapi.Vitals `json:"vitals,omitempty"`
	Kind   topology.Role   `json:"-"`
}

// Status looks at every node once, in parallel. It needs no lock.
func (f *Fleet) Status(ctx context.Context) Status {
	return f.statusOf(f.survey(ctx, glance, f.Inventory().Machines))
}

func (f *Fleet) statusOf(seen survey) Status {
	inventory, state, looks, leader := f.Inventory(), f.state(), f.looks(seen), seen.leader()
	status := Status{Name: f.Name(), URL: inventory.Entry.URL, Release: state.Settings.Release.Version, Standby: state.Standby, Nodes: []NodeStatus{}}
	var balancers []nodeapi.BalancerFacts
	for _, machine := range inventory.Role(topology.Balancer) {
		if facts := seen[machine.Name].Balancer; facts.Servers != nil {
			balancers = append(balancers, facts)
		}
	}
	if status.Emergency = looks.Switched(nodeapi.Emergency); len(balancers) == 0 {
		status.Emergency, _ = f.emergencyWanted()
	}
	status.Symptoms, status.Traffic, status.closed = looks.Symptoms(status.Release), looks.Summary(), looks.Switched(nodeapi.Teardown)
	for i, machine := range inventory.Machines {
		facts := seen[machine.Name]
		node := NodeStatus{
			Name: machine.Name, Role: machine.Label(), Address: machine.Address, Problem: looks[i].Problem(), Release: facts.Web.Version,
			Flags: looks[i].Flags(status.Release), Vitals: facts.Vitals, Kind: machine.Role,
			CronLeader: machine.Name == leader, Writer: facts.Database.Writer, Drained: slices.Contains(state.Drained, machine.Name),
		}
		if node.Healthy = node.Problem == ""; !node.Healthy && looks[i].Idled(status.closed) {
			node.Problem = health.Stopped
		}
		for _, balancer := range balancers {
			node.Requests += balancer.Servers[machine.Name].Requests
			node.Drained = node.Drained || facts.Web.Generation != "" && !balancer.Servers[machine.Name].Admitted
		}
		status.Nodes = append(status.Nodes, node)
	}
	warn := func(when bool, format string, args ...any) {
		if when {
			status.Warnings = append(status.Warnings, fmt.Sprintf(format, args...))
		}
	}
	web := inventory.Count(mainWeb)
	warn(state.Teardown != nil, "`primetime down` is destroying the fleet; if it was interrupted, run it again")
	if state.Exported && state.Teardown == nil {
		warn(true, "%s", f.exportNote())
	}
	if len(state.History) == 0 {
		warn(true, "the first `primetime up` has not finished; unless it is running, run it again")
		return status
	}
	unfinished := web != state.Web || slices.ContainsFunc(status.Nodes, func(node NodeStatus) bool { return node.Problem == health.NotSetUp })
	warn(unfinished && state.Teardown == nil, "a change to %d web nodes is not finished; unless it is running, `primetime scale %[1]d` finishes it", state.Web)
	warn(slices.ContainsFunc(status.Nodes, func(node NodeStatus) bool { return node.Release != "" && node.Release != status.Release }),
		"not every node runs %s; unless a command is running, `primetime rollback %[1]s` puts them on it", status.Release)
	for _, cluster := range state.Settings.Config.Clusters() {
		_, facts := seen.database(cluster)
		warn(!facts.Writer, "the %s has no writer; if it does not return by itself, run `primetime db recover`", cluster.Title())
	}
	for _, machine := range inventory.Role(topology.DB) {
		problem := seen[machine.Name].Database.BackupProblem
		warn(problem != "", "the last scheduled backup on %s failed: %s", machine.Name, problem)
	}
	for _, machine := range inventory.Role(topology.Balancer) {
		if served := seen[machine.Name].Certificate; served != nil {
			warn(served.Missing && state.Settings.Config.UsesACME(), "%s has no certificate yet; see `primetime tls status`", machine.Name)
			warn(time.Until(served.Expires) < 48*time.Hour, "the certificate on %s is valid only until %s", machine.Name, served.Expires.UTC().Format(time.DateTime+" MST"))
		}
	}
	if orders, _ := f.roomOrders(); state.Settings.Config.WaitingRoom != nil {
		warn(orders.Halt != "", "the waiting room is %s; `primetime room resume` opens it", orders.Halt)
	}
	warn(state.GoingLive, "some nodes may still be in standby; unless it is running, `primetime go-live` finishes that")
	warn(len(state.Adopting) > 0, "a load of data is not finished; unless it is running, `primetime up` finishes it")
	warn(seen.silent(leader), "the cron leader is down; another node takes over within a minute")
	warn(state.Settings.Config.Database.External && leader == "", "no node that answers leads cron; appoint one with `primetime leader NODE`")
	return status
}

func (f *Fleet) looks(seen survey) (looks health.Fleet) {
	for _, machine := range f.Inventory().Machines {
		sighted := seen[machine.Name]
		look := health.Look{Node: machine.Node, Facts: sighted.Facts}
		if sighted.err != nil {
			look.Silence, _, _ = strings.Cut(sighted.err.Error(), "\n")
		}
		looks = append(looks, look)
	}
	return looks
}
