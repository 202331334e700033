package nodeapi

// Routing changes which web nodes a balancer uses.
type Routing struct {
	Admit    map[string]Server
	Withdraw []string // these finish their requests and get no more
}

// Server is a web node as the balancers use it.
type Server struct {
	Address  string    `json:"address"`
	Index    int       `json:"index"` // what a sticky client is tied to
	Backends []Backend `json:"backends"`
}

// Backend is a kind of request that a node takes.
type Backend struct {
	Name    string `json:"name"`
	Pattern string `json:"pattern"` // a regular expression for the path; empty for MainBackend
	Rank    int    `json:"rank"`    // the lowest match wins
	Sticky  bool   `json:"sticky"`
}

// MainBackend takes what no service does.
const MainBackend = "web"

// StaleBackend takes cacheable requests while no app is healthy.
const StaleBackend = "stale_pages"

// RoomBackend takes the visitors who must wait.
const RoomBackend = "waiting_room"

// RoutingLock is held by whatever changes a running balancer.
const RoutingLock = "routing"

// FilesLock is held by whatever adds or removes a release's files.
const FilesLock = "files"

// SwitchName names a reason for a balancer to show the emergency page.
type SwitchName string

// The switches are separate, so that a failed teardown cannot end an emergency.
const (
	Emergency SwitchName = "emergency"
	Teardown  SwitchName = "teardown"
)

// SwitchNames lists every switch.
func SwitchNames() []SwitchName { return []SwitchName{Emergency, Teardown} }

// File holds the switch's state across restarts.
func (n SwitchName) File() string { return StateDir + "/" + string(n) + ".acl" }

// Switch sets one switch.
type Switch struct {
	Name SwitchName
	On   bool
}
