package roles

import (
	"fmt"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/topology"
)

// maxConnections allows a megabyte for each, beside the buffer pool and Galera's cache.
func maxConnections(memoryMB int) int { return min(max(memoryMB, 500), 10000) }

// Budget shares the database's connections among the app's processes.
type Budget struct {
	Limit     int // of the smallest database node, less what Primetime keeps; 0 for an external database
	Processes int // on all web nodes, in the middle of a deploy
	Wanted    int // by each process
	Pool      int // what each gets
}

// Budget takes every web node to be like this one.
func (n Node) Budget() Budget {
	const (
		kept         = 24 // for monitors, backups, replicas and shells, besides cron's one on each node
		smallestPool = 5  // as Rails has it; a worker has threads too
	)
	budget, each := Budget{Wanted: smallestPool}, 2 // the worker, and a cron job or a console
	for _, service := range n.pools() {
		each, budget.Wanted = each+nodeapi.Slots*n.processes(service), max(budget.Wanted, service.Concurrency)
	}
	nodes := 0
	for group, count := range n.Counts {
		if group.Role == topology.Web {
			nodes += count
		}
	}
	for _, machine := range n.Machines {
		if limit := max(1, maxConnections(machine.MemoryMB)-kept-nodes); machine.Role == topology.DB && (budget.Limit == 0 || limit < budget.Limit) {
			budget.Limit = limit
		}
	}
	if budget.Processes, budget.Pool = each*nodes, budget.Wanted; budget.Limit > 0 {
		budget.Pool = max(1, min(budget.Wanted, budget.Limit/max(1, budget.Processes)))
	}
	return budget
}

// Shortfall says why the processes cannot have the connections that they want. It is empty if they can.
func (b Budget) Shortfall() string {
	const remedy = "; raise database.size and replace each db node, or lower app.processes"
	switch {
	case b.Limit > 0 && b.Processes > b.Limit:
		return fmt.Sprintf("the database takes %d connections, which is not even one for each of up to %d app processes%s", b.Limit, b.Processes, remedy)
	case b.Pool < b.Wanted:
		return fmt.Sprintf("the database takes %d connections, so each of up to %d app processes gets DB_POOL=%d, not the %d that it could use%s", b.Limit, b.Processes, b.Pool, b.Wanted, remedy)
	}
	return ""
}
