// Package topology names a fleet's nodes and says which ones a config calls for.
package topology

import (
	"cmp"
	"fmt"
	"slices"
)

// Role is the job that a node does.
type Role string

// The roles, in the order that requests pass through them.
const (
	Balancer  Role = "balancer"
	Web       Role = "web"
	DB        Role = "db"
	Replica   Role = "replica"
	Redis     Role = "redis"
	Memcached Role = "memcached"
)

// Roles lists every role.
func Roles() []Role { return []Role{Balancer, Web, DB, Replica, Redis, Memcached} }

// Group is a set of like nodes. Service is the user's name for it, if it has one: that of a shard, of a pool of
// replicas, or of a service whose own web nodes run it in place of the main app.
type Group struct {
	Role    Role   `json:"role"`
	Service string `json:"service,omitempty"`
}

// Label is the group's word in hostnames and on the command line.
func (g Group) Label() string { return cmp.Or(g.Service, string(g.Role)) }

// Title names a cluster in plans and messages.
func (g Group) Title() string {
	if g.Service == "" {
		return "database"
	}
	return "shard " + g.Service
}

// Node identifies one machine. Its name is its hostname.
type Node struct {
	Name string `json:"name"`
	Group
	Index int `json:"index"`
}

// Node returns the group's index'th node, counting from 1.
func (g Group) Node(fleet string, index int) Node {
	return Node{Name: fmt.Sprintf("%s-%s-%d", fleet, g.Label(), index), Group: g, Index: index}
}

// Counts is the number of nodes in each group.
type Counts map[Group]int

// Nodes lists the nodes that the counts call for, in order.
func (c Counts) Nodes(fleet string) []Node {
	var nodes []Node
	for group, count := range c {
		for i := range count {
			nodes = append(nodes, group.Node(fleet, i+1))
		}
	}
	slices.SortFunc(nodes, Compare)
	return nodes
}

// Includes reports whether the counts call for the node.
func (c Counts) Includes(node Node) bool { return node.Index <= c[node.Group] }

// Compare orders nodes by role, then service, then index.
func Compare(a, b Node) int {
	return cmp.Or(slices.Index(Roles(), a.Role)-slices.Index(Roles(), b.Role), cmp.Compare(a.Service, b.Service), a.Index-b.Index)
}

// Size is a machine's share of processor and memory.
type Size struct {
	CPUs     int `json:"cpus"`
	MemoryMB int `json:"memory_mb"`
}
