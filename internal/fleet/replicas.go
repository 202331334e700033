package fleet

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/wait"
)

// planReplicas waits for the replicas that have a copy to make. They make it by themselves, and one that merely
// lags holds up no command. Their SQL may need the migration's tables.
func (p *planner) planReplicas(migrated *plan.Step) (ready []*plan.Step) {
	_, database := p.seen.database(mainCluster)
	for _, node := range p.role(topology.Replica) {
		built := p.seen.answers(node.Name) && p.seen[node.Name].Replica.Build == p.describe(node.Name).Replica().Build(database.Founded)
		if built && !p.refounding || !p.reshapesData && p.seen.answers(node.Name) {
			continue
		}
		ready = append(ready, p.step(plan.Step{
			Node: node.Name, Text: "copy the database, and join the pool", Timeout: p.settings.Config.Timeouts.Data.D(),
			Needs: append([]*plan.Step{p.configured[node.Name], p.dataReady, migrated}, p.synced[mainCluster]...),
			Run:   func(ctx context.Context, say plan.Say) error { return p.awaitReplica(ctx, node.Name, say) },
		}))
	}
	return ready
}

func (p *planner) awaitReplica(ctx context.Context, name string, say plan.Say) error {
	const patience = 15 * time.Second
	_, database, err := p.writer(ctx, mainCluster)
	if err != nil {
		return err
	}
	wanted, lastWell := p.describe(name).Replica().Build(database.Founded), time.Now()
	return wait.Until(ctx, time.Second/2, func() error {
		facts, err := p.observe(ctx, name)
		if err != nil || facts.Replica == (nodeapi.ReplicaFacts{Build: wanted}) {
			return wait.GiveUp(err)
		}
		err = errors.New(cmp.Or(facts.Replica.Problem, "starting"))
		if say("%v", err); !facts.Replica.Failing && len(facts.Down()) == 0 {
			lastWell = time.Now()
		} else if time.Since(lastWell) > patience {
			return wait.GiveUp(err)
		}
		return err
	})
}
