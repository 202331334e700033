package roles

import (
	"fmt"
	"slices"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/topology"
)

// IsLookout reports whether a node watches the whole fleet. These are the nodes that also keep its lock.
func IsLookout(node topology.Node) bool {
	return node.Role == topology.Balancer || node.Group == mainCluster
}

// Channels sends alerts to the real relay even in standby, which holds back only the app's mail.
func (f Fleet) Channels() nodeapi.Channels {
	_, reachable := f.Config.Relay(f.Secrets)
	relay, authority := f.mailRelay(!reachable)
	host := relay.Host
	if at := slices.IndexFunc(f.Machines, func(machine Machine) bool { return catchesMail(machine.Node) }); at >= 0 && !reachable {
		host = f.Machines[at].Address
	}
	return nodeapi.Channels{
		Fleet: f.Config.Name, From: f.Config.Sender(), To: f.Config.AlertsTo(), Webhook: f.Config.Webhook(f.Secrets),
		Relay: nodeapi.MailRelay{Address: fmt.Sprintf("%s:%d", host, relay.Port), Name: relay.Host, User: relay.User, Password: relay.Password, Authority: authority},
	}
}

func (n Node) watcher() nodeapi.Service {
	settings := nodeapi.WatchConfig{Listen: fmt.Sprintf("%s:%d", n.Address, nodeapi.WatchPort), Key: n.Seed.Password("watch"), CPUs: n.CPUs}
	if IsLookout(n.Node) {
		settings.Channels = n.Channels()
		for _, machine := range n.Machines {
			if watched := (nodeapi.Watched{Node: machine.Node, Address: machine.Address}); IsLookout(machine.Node) {
				settings.Lookouts = append(settings.Lookouts, watched)
			} else if machine.Role != topology.Web {
				settings.Others = append(settings.Others, watched)
			}
		}
	}
	return helper("watch", "Vitals and alerts", 0, private(nodeapi.WatchFile, settings))
}
