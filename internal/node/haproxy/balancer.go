package haproxy

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
)

const balancer = Master(nodeapi.BalancerMaster)

// SetSwitch takes effect on the next request, and holds across restarts.
func SetSwitch(ctx context.Context, s nodeapi.Switch) error {
	content, command := "", "clear acl "+s.Name.File()
	if s.On {
		content, command = "on\n", "add acl "+s.Name.File()+" on"
	}
	// The running process first: a full disk must not keep the page from showing.
	err := unlessStopped(balancer.tell(ctx, command))
	return errors.Join(err, system.WriteFile(s.Name.File(), []byte(content), 0o644))
}

// Observe describes the node's balancer, if one runs.
func Observe(ctx context.Context) (facts nodeapi.BalancerFacts) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	stats, err := balancer.Servers(ctx)
	if err != nil {
		return facts
	}
	facts.Servers, facts.Switches = readTable().describe(stats), map[nodeapi.SwitchName]bool{}
	for _, name := range nodeapi.SwitchNames() {
		patterns, _ := balancer.ask(ctx, "@1 show acl "+name.File())
		facts.Switches[name] = strings.HasSuffix(patterns, " on")
	}
	facts.OldWorkers, _ = balancer.OldWorkers(ctx)
	return facts
}
