package fleet

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/primetime-cli/primetime/internal/alert"
	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/health"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/relay"
	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/roles"
	"github.com/primetime-cli/primetime/stacks"
)

// Watch shows the status again and again, until ctx ends or the fleet is gone. Each node is asked at its own pace, so
// that a dead one holds up no other, and what other commands do to the fleet is followed.
func (f *Fleet) Watch(ctx context.Context, every time.Duration, show func(Status)) error {
	var mu sync.Mutex
	latest, asked := map[stacks.MachineSpec]sighting{}, map[stacks.MachineSpec]time.Time{}
	for round, tick := 0, time.Tick(every); ; round++ {
		if err := f.refresh(round); errors.Is(err, store.ErrNoFleet) {
			return fmt.Errorf("%s has been torn down", f.Name())
		} // any other failure leaves the fleet as it was last known
		machines := f.Inventory().Machines
		var answers sync.WaitGroup
		mu.Lock()
		for _, machine := range machines {
			if _, underWay := asked[machine.MachineSpec]; !underWay {
				asked[machine.MachineSpec] = time.Now()
				answers.Go(func() {
					seen := f.survey(ctx, glance, []stacks.Machine{machine})[machine.Name]
					mu.Lock()
					defer mu.Unlock()
					latest[machine.MachineSpec] = seen
					delete(asked, machine.MachineSpec)
				})
			}
		}
		mu.Unlock()
		all, patience := make(chan struct{}), every/2
		go func() {
			answers.Wait()
			close(all)
		}()
		if round == 0 { // every connection is new
			patience = glance / 2
		}
		select {
		case <-all:
		case <-time.After(patience):
		}
		sightings := make([]sighting, len(machines))
		mu.Lock()
		for i, machine := range machines {
			seen, known := latest[machine.MachineSpec]
			if since, underWay := asked[machine.MachineSpec]; !known || underWay && seen.err == nil && time.Since(since) > glance/2 {
				seen = sighting{group: machine.Group, err: errors.New("no answer yet")}
			}
			sightings[i] = seen
		}
		mu.Unlock()
		if ctx.Err() != nil {
			return nil
		}
		show(f.statusOf(surveyOf(machines, sightings)))
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
	}
}

// refresh reads the store again at every other round. It is for a command that does not have the lock.
func (f *Fleet) refresh(round int) error {
	if round%2 == 0 {
		return nil
	}
	var fresh record
	if _, err := store.Open(f.access.Location); err != nil {
		return err
	}
	if err := f.store.Require(recordFile, &fresh); err != nil {
		return err
	}
	f.mu.Lock()
	f.record = fresh
	f.mu.Unlock()
	return f.reload()
}

// Origin is the site's address as its app knows it.
func (f *Fleet) Origin() string {
	s := f.state().Settings
	if s.Config.Domain == "" {
		return "http://" + s.Config.Host()
	}
	return s.siteURL()
}

// Page fetches a path from one web node's own app.
func (f *Fleet) Page(ctx context.Context, node, path, cookie string) (nodeapi.Fetched, error) {
	machine, err := f.webNode(node)
	if err != nil {
		return nodeapi.Fetched{}, err
	}
	ctx, cancel := briefly(ctx)
	defer cancel()
	return f.Host(machine.Name).Call(ctx, nodeapi.FetchPage, nodeapi.PageRequest{Origin: f.Origin(), Path: path, Cookie: cookie})
}

func (f *Fleet) lookouts() []stacks.Machine {
	return slices.DeleteFunc(slices.Clone(f.Inventory().Machines), func(machine stacks.Machine) bool { return !roles.IsLookout(machine.Node) })
}

// History merges what the lookouts have kept, since any one of them may be newer than the fleet. It fails only if none answers.
func (f *Fleet) History(ctx context.Context) ([]health.Moment, error) {
	var mu sync.Mutex
	moments := map[int64]health.Moment{}
	lookouts := f.lookouts()
	seen := f.survey(ctx, glance, lookouts)
	ctx, cancel := context.WithTimeout(ctx, f.timeouts().Step.D())
	defer cancel()
	failures, _ := wait.Map(lookouts, func(machine stacks.Machine) (error, error) {
		if seen.silent(machine.Name) {
			return about(machine.Name, seen[machine.Name].err), nil
		}
		return about(machine.Name, relay.Pipe(func(w io.Writer) error {
			return f.Host(machine.Name).Receive(ctx, nodeapi.ReadHistory, nodeapi.None{}, w)
		}, func(r io.Reader) error {
			lines := bufio.NewScanner(r)
			for lines.Buffer(nil, nodeapi.MaxPageBytes); lines.Scan(); {
				var moment health.Moment
				if json.Unmarshal(lines.Bytes(), &moment) == nil { // a power cut can tear a line
					mu.Lock()
					moments[moment.Time.Truncate(time.Second).Unix()] = moment
					mu.Unlock()
				}
			}
			return lines.Err()
		})), nil
	})
	if !slices.Contains(failures, nil) {
		return nil, errors.Join(failures...)
	}
	return slices.SortedFunc(maps.Values(moments), func(a, b health.Moment) int { return a.Time.Compare(b.Time) }), nil
}

// Alert sends from the fleet, whose way to the relay has been proved, and failing that from this machine.
func (f *Fleet) Alert(ctx context.Context, subject, body string) error {
	redact := f.access.Reporter.Redact
	message := nodeapi.Alert{Channels: f.newPlanner(f.current(), nil).fleet().Channels(), Subject: redact(subject), Body: redact(body)}
	ctx = context.WithoutCancel(ctx) // an interrupted step is worth telling of
	failure := errors.New("no node is left to send it")
	for _, machine := range f.lookouts() {
		if f.state().Teardown != nil || f.survey(ctx, glance/2, []stacks.Machine{machine}).silent(machine.Name) {
			continue
		}
		sending, cancel := context.WithTimeout(ctx, look)
		trouble, err := f.Host(machine.Name).Call(sending, nodeapi.SendAlert, message)
		if cancel(); trouble != "" {
			f.warn("the alert did not go everywhere: %s", trouble)
		}
		if failure = about(machine.Name, err); failure == nil {
			return nil
		}
		break
	}
	settings := f.state().Settings
	if _, outside := settings.Config.Relay(settings.Secrets); !outside { // the inbox is inside the fleet
		message.Relay = nodeapi.MailRelay{}
	}
	if delivered, err := alert.Send(ctx, message, settings.Config.Detours()); !delivered {
		return fmt.Errorf("the alert %q reached nobody: %w", message.Subject, errors.Join(failure, err))
	}
	return nil
}

// alertsReachPeople is false if they could only be caught in the inbox of a fleet that nobody is looking at.
func (s settings) alertsReachPeople() bool {
	_, relayed := s.Config.Relay(s.Secrets)
	return s.Config.Provider.Kind == config.Local || s.Config.Webhook(s.Secrets) != "" || relayed && cmp.Or(s.Config.Alerts.Mail, s.Config.Mail.ReportsTo, s.Config.Mail.From) != ""
}
