package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks"
)

// inRotation lists the staying web nodes that should take traffic.
func (p *planner) inRotation() []topology.Node {
	return slices.DeleteFunc(p.role(topology.Web), func(node topology.Node) bool {
		return slices.Contains(p.record.Drained, node.Name) || p.stale(node.Name) && (!p.seen[node.Name].Web.Serving || p.leftBehind(node.Name))
	})
}

// leftBehind reports whether a release has gone round a node, and taken it out of rotation.
func (p *planner) leftBehind(name string) bool {
	withdrawn := func(balancer stacks.Machine) bool {
		servers := p.seen[balancer.Name].Balancer.Servers
		return servers != nil && !servers[name].Admitted
	}
	return p.seen[name].Web.Version != p.record.Settings.Release.Version && slices.ContainsFunc(p.Inventory().Role(topology.Balancer), withdrawn)
}

// mainInRotation leaves out the services' own nodes, which may go with their service.
func (p *planner) mainInRotation() []topology.Node {
	return slices.DeleteFunc(p.inRotation(), func(node topology.Node) bool { return node.Group != mainWeb })
}

func (p *planner) servers(nodes ...topology.Node) map[string]nodeapi.Server {
	servers := map[string]nodeapi.Server{}
	for _, node := range nodes {
		servers[node.Name] = p.describe(node.Name).Server()
	}
	return servers
}

// primeBalancer runs before HAProxy starts, so that its first visitor finds the web nodes and the switches set.
func (p *planner) primeBalancer(ctx context.Context, name string) error {
	serving := slices.DeleteFunc(p.inRotation(), func(node topology.Node) bool { return !p.seen[node.Name].Web.Serving })
	return errors.Join(
		p.Host(name).Do(ctx, nodeapi.Route, nodeapi.Routing{Admit: p.servers(serving...)}),
		p.Host(name).Do(ctx, nodeapi.SetSwitch, nodeapi.Switch{Name: nodeapi.Teardown}),
		p.followEmergency(ctx, name), p.followRoom(ctx, name))
}

func (p *planner) planRouting() {
	balancers := p.role(topology.Balancer)
	for _, node := range p.inRotation() {
		// A balancer sees a switch of release as no change at all.
		routed := !slices.ContainsFunc(balancers, func(balancer topology.Node) bool {
			now := p.seen[balancer.Name].Balancer.Servers[node.Name]
			return !now.Up || !reflect.DeepEqual(now.Server, p.servers(node)[node.Name])
		})
		// An app that has only just been stopped still looks healthy.
		if serving := p.seen[node.Name].Web.Serving; serving && routed && (p.onlyBehind || p.appRunning(p.seen[node.Name])) || !serving && p.onlyBehind {
			continue
		}
		shared := p.planSharedFiles(node)
		p.admitted[node.Name] = p.step(plan.Step{
			Node: node.Name, Text: "take traffic", Turns: p.turns, After: slices.Clone(p.overlapped),
			Needs: append(stepsOf(p.configured, balancers), p.configured[node.Name], p.activated[node.Name], shared),
			Run: func(ctx context.Context, say plan.Say) error {
				p.warmNode(ctx, node, say)
				return p.admit(ctx, balancers, node)
			},
		})
		if admit := p.admitted[node.Name]; node.Service == "" || p.seen[node.Name].Web.Generation != "" {
			admit.Needs = append(admit.Needs, p.canaries...)
		} else { // a new service must have its paths before the main app gives them up
			for _, canary := range p.canaries {
				canary.Needs = append(canary.Needs, admit)
			}
		}
	}
	emergency, _ := p.emergencyWanted()
	orders, _ := p.roomOrders()
	for _, balancer := range balancers {
		facts := p.seen[balancer.Name].Balancer
		unwanted := slices.DeleteFunc(slices.Sorted(maps.Keys(facts.Servers)), func(name string) bool {
			_, exists := p.seen[name]
			// A node that misses a release, or the way back from one, must not come back into rotation by itself.
			missing := p.seen.silent(name) && (p.unproven() || p.onlyBehind || p.isRollback())
			return !facts.Servers[name].Admitted || exists && !missing && !slices.Contains(p.record.Drained, name)
		})
		if len(unwanted) > 0 {
			p.step(plan.Step{Node: balancer.Name, Text: "withdraw " + strings.Join(unwanted, ", "), Run: func(ctx context.Context, _ plan.Say) error {
				return p.Host(balancer.Name).Do(ctx, nodeapi.Route, nodeapi.Routing{Withdraw: unwanted})
			}})
			for _, name := range unwanted { // a new node may take the same name
				if admit := p.admitted[name]; admit != nil {
					admit.After = append(admit.After, p.plan.Steps[len(p.plan.Steps)-1])
				}
			}
		}
		if facts.Switches != nil && facts.Switches[nodeapi.Emergency] != emergency {
			p.step(plan.Step{Node: balancer.Name, Text: "turn the emergency page " + onOff(emergency), Run: func(ctx context.Context, _ plan.Say) error {
				return p.followEmergency(ctx, balancer.Name)
			}})
		}
		if facts.Switches != nil && p.seen[balancer.Name].RoomOrders < orders.Given {
			p.step(plan.Step{Node: balancer.Name, Text: "catch up with the waiting room's orders", Run: func(ctx context.Context, _ plan.Say) error {
				return p.followRoom(ctx, balancer.Name)
			}})
		}
		if facts.Switches[nodeapi.Teardown] {
			p.step(plan.Step{
				Node: balancer.Name, Text: "reopen the site", After: append(stepsOf(p.admitted, p.inRotation()), p.dataReady),
				Run: func(ctx context.Context, _ plan.Say) error {
					return p.Host(balancer.Name).Do(ctx, nodeapi.SetSwitch, nodeapi.Switch{Name: nodeapi.Teardown})
				},
			})
		}
	}
}

func onOff(on bool) string {
	if on {
		return "on"
	}
	return "off"
}

func (p *planner) admit(ctx context.Context, balancers []topology.Node, node topology.Node) error {
	return wait.Each(balancers, func(balancer topology.Node) error {
		if err := p.Host(balancer.Name).Do(ctx, nodeapi.Route, nodeapi.Routing{Admit: p.servers(node)}); err != nil {
			return about(balancer.Name, err)
		}
		return wait.Until(ctx, pollEvery, func() error {
			facts, err := p.observeTogether(ctx, balancer.Name)
			if err == nil && !facts.Balancer.Servers[node.Name].Up {
				err = errors.New("its health check of the node fails")
			}
			return about(balancer.Name, err)
		})
	})
}

// withdraw stops new requests to web nodes, and waits for those that they have.
func (f *Fleet) withdraw(ctx context.Context, seen survey, say plan.Say, names ...string) error {
	routing := nodeapi.Routing{Withdraw: names}
	return f.eachBalancer(seen, func(balancer string) error {
		if err := f.Host(balancer).Do(ctx, nodeapi.Route, routing); err != nil {
			return err
		}
		if slices.ContainsFunc(names, seen.answers) {
			if err := f.awaitQuiet(ctx, balancer, say, names...); err != nil {
				return err
			}
		}
		return f.Host(balancer).Do(ctx, nodeapi.Route, routing) // now idle, they stop being checked too
	})
}

func (f *Fleet) eachBalancer(seen survey, work func(name string) error) error {
	return wait.Each(f.Inventory().Role(topology.Balancer), func(balancer stacks.Machine) error {
		if seen[balancer.Name].Balancer.Servers == nil {
			return nil
		}
		return about(balancer.Name, work(balancer.Name))
	})
}

// awaitQuiet waits until a balancer has no request on the named nodes. What outlasts every time-out of a request
// is a WebSocket or a stream, which would never end by itself, and is left to be cut.
func (f *Fleet) awaitQuiet(ctx context.Context, balancer string, say plan.Say, names ...string) error {
	t := f.timeouts()
	patience := time.Now().Add(t.Queue.D() + t.Request.D() + t.Client.D())
	return wait.Until(ctx, pollEvery, func() error {
		facts, err := f.observeTogether(ctx, balancer)
		requests := 0
		for _, name := range names {
			requests += facts.Balancer.Servers[name].Requests
		}
		switch {
		case err != nil || requests == 0 && facts.Balancer.OldWorkers == 0:
			return err
		case time.Now().After(patience):
			f.warn("%d long-lived connections through %s will be cut", requests, balancer)
			return nil
		}
		say("%d requests in flight", requests)
		return fmt.Errorf("%d requests are still in flight", requests)
	})
}
