package roles

import (
	"fmt"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/templates"
)

// FirewallPackage is needed wherever the network is not sealed.
const FirewallPackage = "nftables"

func innerPorts() (ports []string) {
	for _, port := range nodeapi.InnerPorts() {
		ports = append(ports, fmt.Sprint(port))
	}
	return ports
}

// Network is what must be in place before any daemon listens. It is empty on a sealed network.
func (n Node) Network() (services []nodeapi.Service) {
	const rules = nodeapi.ConfigDir + "/firewall.nft"
	if len(n.Trusted) == 0 {
		return nil
	}
	once := func(settings ...string) []string {
		return append([]string{"Type=oneshot", "RemainAfterExit=yes", "Restart=on-failure"}, settings...)
	}
	services = append(services, daemon("primetime-firewall.service", templates.Unit{
		Description: "Firewall for the inner ports",
		Before:      []string{nodeapi.DatabaseUnit, nodeapi.RedisUnit, nodeapi.MemcachedUnit, "varnish.service"},
		Settings: once("ExecStart=/usr/sbin/nft -f "+rules, "ExecReload=/usr/sbin/nft -f "+rules, "ExecStop=/usr/sbin/nft delete table inet primetime",
			// A cloud may attach the private interface after the boot.
			fmt.Sprintf(`ExecStartPost=/bin/sh -c 'until ip -o address | grep -qF " %s/"; do echo "waiting for the private address %[1]s"; sleep 1; done'`, n.Address)),
	}, nodeapi.Reload, public(rules, templates.Firewall{Trusted: n.Trusted, Ports: innerPorts(), Metadata: n.Metadata})))
	if address := n.Public[n.Name]; n.Routed && address != "" {
		services = append(services, daemon("primetime-address.service", templates.Unit{
			Description: "Floating address", Settings: once("ExecStart=/usr/sbin/ip address replace " + address + "/32 dev lo"),
		}, nodeapi.Restart))
	}
	return services
}
