package hetzner

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strconv"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks/cloud"
)

func obtain[T any](ctx context.Context, name string, get func(context.Context, string) (*T, *hcloud.Response, error), create func() error) (*T, error) {
	return cloud.Obtain(ctx, func() (*T, error) {
		found, _, err := get(ctx, name)
		return found, judge(err)
	}, func() error { return judge(create()) })
}

func cidr(text string) *net.IPNet {
	_, parsed, _ := net.ParseCIDR(text)
	return parsed
}

func (d *driver) Prepare(ctx context.Context, login []byte) (string, error) {
	name, labels := cloud.Prefix(d.owner), cloud.Labels(d.owner)
	return cloud.Range, wait.All(func() (err error) {
		d.key, err = obtain(ctx, name, d.api.SSHKey.GetByName, func() error {
			_, _, err := d.api.SSHKey.Create(ctx, hcloud.SSHKeyCreateOpts{Name: name, PublicKey: string(login), Labels: labels})
			return err
		})
		return err
	}, func() (err error) {
		d.network, err = obtain(ctx, name, d.api.Network.GetByName, func() error {
			location, _, err := d.api.Location.GetByName(ctx, d.location)
			if location == nil {
				return cmp.Or(err, cloud.Refuse("there is no Hetzner location %s; set provider.region to one such as fsn1 or ash", d.location))
			}
			_, _, err = d.api.Network.Create(ctx, hcloud.NetworkCreateOpts{Name: name, IPRange: cidr(cloud.Range), Labels: labels, Subnets: []hcloud.NetworkSubnet{
				{Type: hcloud.NetworkSubnetTypeCloud, IPRange: cidr(cloud.Range), NetworkZone: location.NetworkZone},
			}})
			return err
		})
		return err
	}, func() (err error) {
		d.all, err = d.firewall(ctx, name, 22)
		return err
	}, func() (err error) {
		d.public, err = d.firewall(ctx, name+"-public", cloud.PublicPorts()...)
		return err
	})
}

// firewall filters the public side only. With no rule for it, all outbound traffic passes.
func (d *driver) firewall(ctx context.Context, name string, ports ...int) (*hcloud.Firewall, error) {
	anywhere := []net.IPNet{*cidr("0.0.0.0/0"), *cidr("::/0")}
	rules := []hcloud.FirewallRule{{Direction: hcloud.FirewallRuleDirectionIn, Protocol: hcloud.FirewallRuleProtocolICMP, SourceIPs: anywhere}}
	for _, port := range ports {
		rules = append(rules, hcloud.FirewallRule{Direction: hcloud.FirewallRuleDirectionIn, Protocol: hcloud.FirewallRuleProtocolTCP, Port: new(strconv.Itoa(port)), SourceIPs: anywhere})
	}
	return obtain(ctx, name, d.api.Firewall.GetByName, func() error {
		_, _, err := d.api.Firewall.Create(ctx, hcloud.FirewallCreateOpts{Name: name, Labels: cloud.Labels(d.owner), Rules: rules})
		return err
	})
}

func hold[T any](kind string, items []*T, name func(*T) string, remove func(context.Context, *T) (*hcloud.Response, error)) (holdings []cloud.Holding) {
	for _, item := range items {
		holdings = append(holdings, cloud.Holding{What: kind + " " + name(item), Remove: func(ctx context.Context) error { return removed(remove(ctx, item)) }})
	}
	return holdings
}

// Fixtures has no volumes and no primary addresses: none is made but those that go with their server.
func (d *driver) Fixtures(ctx context.Context) ([]cloud.Holding, error) {
	firewalls, firewallErr := d.api.Firewall.AllWithOpts(ctx, hcloud.FirewallListOpts{ListOpts: d.ours()})
	groups, groupErr := d.api.PlacementGroup.AllWithOpts(ctx, hcloud.PlacementGroupListOpts{ListOpts: d.ours()})
	networks, networkErr := d.api.Network.AllWithOpts(ctx, hcloud.NetworkListOpts{ListOpts: d.ours()})
	keys, keyErr := d.api.SSHKey.AllWithOpts(ctx, hcloud.SSHKeyListOpts{ListOpts: d.ours()})
	return slices.Concat(
		hold("firewall", firewalls, func(f *hcloud.Firewall) string { return f.Name }, d.api.Firewall.Delete),
		hold("placement group", groups, func(g *hcloud.PlacementGroup) string { return g.Name }, d.api.PlacementGroup.Delete),
		hold("network", networks, func(n *hcloud.Network) string { return n.Name }, d.api.Network.Delete),
		hold("SSH key", keys, func(k *hcloud.SSHKey) string { return k.Name }, d.api.SSHKey.Delete),
	), judge(cmp.Or(firewallErr, groupErr, networkErr, keyErr))
}

func (d *driver) Addresses(ctx context.Context) (addresses []cloud.Address, err error) {
	found, err := d.api.FloatingIP.AllWithOpts(ctx, hcloud.FloatingIPListOpts{ListOpts: d.ours()})
	for _, ip := range found {
		address := cloud.Address{ID: text(ip.ID), IP: ip.IP.String(), What: "floating IP " + ip.IP.String(), Remove: func(ctx context.Context) error {
			if ip.Server != nil { // one that is assigned cannot be deleted
				if _, _, err := d.api.FloatingIP.Unassign(ctx, ip); err != nil {
					return judge(err)
				}
			}
			return removed(d.api.FloatingIP.Delete(ctx, ip))
		}}
		if ip.Server != nil {
			address.Server = text(ip.Server.ID)
		}
		addresses = append(addresses, address)
	}
	return addresses, judge(err)
}

func (d *driver) Allocate(ctx context.Context) error {
	_, _, err := d.api.FloatingIP.Create(ctx, hcloud.FloatingIPCreateOpts{
		Type: hcloud.FloatingIPTypeIPv4, HomeLocation: &hcloud.Location{Name: d.location}, Description: new(cloud.Prefix(d.owner)), Labels: cloud.Labels(d.owner),
	})
	return judge(err)
}

func (d *driver) Assign(ctx context.Context, address cloud.Address, server cloud.Server) error {
	_, _, err := d.api.FloatingIP.Assign(ctx, &hcloud.FloatingIP{ID: number(address.ID)}, &hcloud.Server{ID: number(server.ID)})
	return judge(err)
}
