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
	Balancer Role = "balancer"
	Web      Role = "web"
	DB       Role = "db"
)

// Roles lists every role.
func Roles() []Role { return []Role{Balancer, Web, DB} }

// Node identifies one machine. Its name is its hostname.
type Node struct {
	Name  string `json:"name"`
	Role  Role   `json:"role"`
	Index int    `json:"index"`
}

// NewNode returns the index'th node of a role, counting from 1.
func NewNode(fleet string, role Role, index int) Node {
	return Node{Name: fmt.Sprintf("%s-%s-%d", fleet, role, index), Role: role, Index: index}
}

// Counts is the number of nodes in each role.
type Counts map[Role]int

// Nodes lists the nodes that the counts call for, in order.
func (c Counts) Nodes(fleet string) []Node {
	var nodes []Node
	for _, role := range Roles() {
		for i := range c[role] {
			nodes = append(nodes, NewNode(fleet, role, i+1))
		}
	}
	return nodes
}

// Includes reports whether the counts call for the node.
func (c Counts) Includes(node Node) bool { return node.Index <= c[node.Role] }

// Compare orders nodes by role, then index.
func Compare(a, b Node) int {
	return cmp.Or(slices.Index(Roles(), a.Role)-slices.Index(Roles(), b.Role), a.Index-b.Index)
}

// Size is a machine's share of processor and memory.
type Size struct {
	CPUs     int `json:"cpus"`
	MemoryMB int `json:"memory_mb"`
}
