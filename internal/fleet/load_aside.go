package fleet

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks"
)

// planLoad stages a dump on one member, and if it is to be kept, on the others. It adds the outcome to total.
func (p *planner) planLoad(dump Dump, needs []*plan.Step, keep bool, total *nodeapi.LoadReport) *plan.Step {
	cluster := dump.cluster()
	timeout, loader := p.settings.Config.Timeouts.Data.D(), p.seen.bystander(cluster)
	if loader == "" {
		loader = p.group(cluster)[0].Name
	}
	staged := p.step(plan.Step{Node: loader, Text: "load " + dump.Name + " aside, and check it", Needs: needs, Timeout: timeout, Kind: plan.Gate, Run: func(ctx context.Context, say plan.Say) error {
		report, err := p.stage(ctx, loader, dump, keep, say)
		p.mu.Lock()
		defer p.mu.Unlock()
		total.Tables, total.Rows, total.Notes = total.Tables+report.Tables, total.Rows+report.Rows, append(total.Notes, report.Notes...)
		return err
	}})
	if !keep || len(p.group(cluster)) == 1 && len(p.Inventory().Group(cluster)) <= 1 {
		return staged
	}
	return p.step(plan.Step{Node: cluster.Title(), Text: "copy it to the other nodes", Needs: []*plan.Step{staged}, Timeout: timeout, Run: func(ctx context.Context, _ plan.Say) error {
		members := p.Inventory().Group(cluster)
		source, _ := p.Inventory().Find(loader)
		handover := nodeapi.Handover{Address: source.Address, Token: rand.Text(), Takers: len(members) - 1}
		return wait.Each(members, func(member stacks.Machine) error {
			op := nodeapi.FetchStaged
			if member.Name == loader {
				op = nodeapi.OfferStaged
			}
			return about(member.Name, p.Host(member.Name).Do(ctx, op, handover))
		})
	}})
}

func (p *planner) stage(ctx context.Context, node string, dump Dump, keep bool, say plan.Say) (report nodeapi.LoadReport, err error) {
	described := p.describe(node)
	staging := nodeapi.Staging{Accounts: described.Accounts(), MemoryMB: described.MemoryMB, Sum: dump.expect != nil, Keep: keep}
	err = dump.Read(ctx, func(text io.Reader) (err error) {
		report, err = p.Host(node).Send(ctx, nodeapi.StageDump, staging, &meter{Reader: text, total: dump.Size, say: say})
		return err
	})
	if err == nil && dump.expect != nil {
		if differences := dump.expect.Differences(report.Contents); len(differences) > 0 {
			err = fmt.Errorf("the restored copy differs from the original: %s", strings.Join(differences, "; "))
		}
	}
	return report, err
}

// meter says now and then how much has been read.
type meter struct {
	io.Reader
	say         plan.Say
	read, total int64
	said        time.Time
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	switch m.read += int64(n); {
	case err != nil:
		m.say("all sent; building indexes and comparing checksums")
	case time.Since(m.said) < 2*time.Second:
	case m.total > 0:
		m.said = time.Now()
		m.say("%d%% of %s sent", 100*m.read/m.total, humanize.Bytes(uint64(m.total)))
	default:
		m.said = time.Now()
		m.say("%s sent", humanize.Bytes(uint64(m.read)))
	}
	return n, err
}
