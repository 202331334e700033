package fleet

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/relay"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/roles"
	"github.com/primetime-cli/primetime/stacks"
)

// MailResult is how one node's test mail fared.
type MailResult struct {
	Node   string `json:"node"`
	To     string `json:"to"`
	Sent   bool   `json:"sent"`
	Detail string `json:"detail"`
}

// TestMail sends one mail from every web node, and waits for the relay's verdict on each.
func (f *Fleet) TestMail(ctx context.Context, to string) []MailResult {
	settings := f.state().Settings.Config
	envelope := nodeapi.Envelope{From: settings.Sender(), To: cmp.Or(to, settings.ReportsTo())}
	patience := min(45*time.Second, settings.Timeouts.Step.D())
	results, _ := f.round(ctx, patience, f.Inventory().Role(topology.Web), func(ctx context.Context, machine stacks.Machine) (MailResult, error) {
		answer, err := f.Host(machine.Name).Call(ctx, nodeapi.TestMail, envelope)
		if err != nil {
			answer = err.Error()
		}
		return MailResult{machine.Name, envelope.To, err == nil, answer}, nil
	})
	return results
}

// Inbox passes each caught mail to visit, the oldest first.
func (f *Fleet) Inbox(ctx context.Context, visit func(nodeapi.CaughtMail) error) error {
	balancers := f.Inventory().Role(topology.Balancer)
	if len(balancers) == 0 {
		return errors.New("the fleet has no balancer, which is where mail is caught; run `primetime up`")
	}
	name := balancers[0].Name
	if s := f.state().Settings; !(roles.Fleet{Config: s.Config, Secrets: s.Secrets, Standby: f.InStandby()}).CatchesMail() {
		return fault.Usage("this fleet's mail goes to its relay, so none is caught")
	}
	ctx, cancel := context.WithTimeout(ctx, f.timeouts().Step.D())
	defer cancel()
	if _, err := f.observe(ctx, name); err != nil {
		return about(name, err)
	}
	return about(name, relay.Pipe(func(w io.Writer) error {
		return f.Host(name).Receive(ctx, nodeapi.ReadInbox, nodeapi.None{}, w)
	}, func(r io.Reader) error { return eachJSON(r, visit) }))
}
