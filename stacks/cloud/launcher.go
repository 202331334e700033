package cloud

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/stacks"
)

const gatherFor = 200 * time.Millisecond

type member struct {
	server   string
	node     topology.Node
	identity stacks.Identity
}

// lane is what the servers of one launch have in common.
type lane struct {
	group          topology.Group
	zone           int
	size, snapshot string
}

type batch struct {
	members []member
	sent    chan struct{}
	err     error
}

// launcher gathers the machines that are asked for together into as few calls as the cloud allows.
type launcher struct {
	driver Driver

	mu      sync.Mutex
	open    map[lane]*batch
	refused map[string]error // by size: a quota or an empty shelf would answer every later launch alike
}

func (l *launcher) launch(ctx context.Context, order Order, m member) error {
	traits := l.driver.Traits()
	key := lane{m.node.Group, m.node.Index % traits.Zones, order.Size, order.Snapshot}
	l.mu.Lock()
	if l.open == nil {
		l.open, l.refused = map[lane]*batch{}, map[string]error{}
	}
	b, refusal := l.open[key], l.refused[order.Size]
	if refusal != nil {
		l.mu.Unlock()
		return refusal
	}
	if b == nil || len(b.members) == traits.Batch {
		b = &batch{sent: make(chan struct{})}
		l.open[key] = b
		time.AfterFunc(gatherFor, func() { l.send(ctx, key, b, order) })
	}
	b.members = append(b.members, m)
	l.mu.Unlock()
	<-b.sent
	return b.err
}

func (l *launcher) send(ctx context.Context, key lane, b *batch, order Order) {
	defer close(b.sent)
	l.mu.Lock()
	if l.open[key] == b {
		delete(l.open, key)
	}
	l.mu.Unlock()
	order.First, order.UserData = b.members[0].node, userData(b.members)
	for _, m := range b.members {
		order.Names = append(order.Names, m.server)
	}
	if b.err = l.driver.Launch(ctx, order); errors.As(b.err, new(Refusal)) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.refused[order.Size] = b.err
	}
}

// firstBoot is cloud-config. What it leaves empty or false overrides the vendor's own defaults.
type firstBoot struct {
	Hostname       string            `json:"hostname"`
	FQDN           string            `json:"fqdn"`
	ManageHosts    bool              `json:"manage_etc_hosts"`
	Users          []string          `json:"users"`
	DisableRoot    bool              `json:"disable_root"`
	AuthorizedKeys []string          `json:"ssh_authorized_keys"`
	HostKeys       map[string]string `json:"ssh_keys"`
}

// userData gives each server of a batch its own part, which cloud-init picks by launch index. JSON is YAML.
func userData(members []member) string {
	type part struct {
		Type    string `json:"type"`
		Index   int    `json:"launch-index"`
		Content string `json:"content"`
	}
	var parts []part
	for i, m := range members {
		settings, _ := json.Marshal(firstBoot{
			Hostname: m.node.Name, FQDN: m.node.Name, Users: []string{}, AuthorizedKeys: []string{strings.TrimSpace(string(m.identity.AuthorizedKey))},
			HostKeys: map[string]string{"ed25519_private": string(m.identity.HostKey)},
		})
		parts = append(parts, part{"text/cloud-config", i, "#cloud-config\n" + string(settings) + "\n"})
	}
	if len(parts) == 1 {
		return parts[0].Content
	}
	archive, _ := json.Marshal(parts)
	return "#cloud-config-archive\n" + string(archive) + "\n"
}
