package digitalocean

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"

	"github.com/digitalocean/godo"
	"golang.org/x/crypto/ssh"

	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks/cloud"
)

// optional is the result of a Get, for which "not found" is an answer.
func optional[T any](found *T, _ *godo.Response, err error) (*T, error) {
	if statusOf(err) == http.StatusNotFound {
		return nil, nil
	}
	return found, judge(err)
}

func made[T any](_ T, _ *godo.Response, err error) error { return judge(err) }

func (d *driver) Prepare(ctx context.Context, login []byte) (string, error) {
	name := cloud.Prefix(d.owner)
	key, _, _, _, err := ssh.ParseAuthorizedKey(login)
	if err != nil {
		return "", err
	}
	err = wait.All(func() (err error) { // by fingerprint: keys may be listed only ten times a minute
		d.key, err = cloud.Obtain(ctx, func() (*godo.Key, error) {
			return optional(d.api.Keys.GetByFingerprint(ctx, ssh.FingerprintLegacyMD5(key)))
		},
			func() error {
				return made(d.api.Keys.Create(ctx, &godo.KeyCreateRequest{Name: name, PublicKey: strings.TrimSpace(string(login))}))
			})
		return err
	}, func() (err error) { // DigitalOcean picks the range, which must differ from every other in the account
		d.vpc, err = cloud.Obtain(ctx, func() (*godo.VPC, error) { return d.findVPC(ctx) },
			func() error {
				return made(d.api.VPCs.Create(ctx, &godo.VPCCreateRequest{Name: name, RegionSlug: d.region}))
			})
		return err
	}, func() error {
		// These firewalls filter private traffic too, and deny whatever they do not list, even outbound.
		rules := godo.FirewallRequest{Name: name, InboundRules: fromAnywhere(22)}
		const ports = "1-65535" // the documented "0" has been refused
		for _, protocol := range []string{"tcp", "udp"} {
			rules.InboundRules = append(rules.InboundRules, godo.InboundRule{Protocol: protocol, PortRange: ports, Sources: &godo.Sources{Tags: []string{d.fleetTag()}}})
			rules.OutboundRules = append(rules.OutboundRules, godo.OutboundRule{Protocol: protocol, PortRange: ports, Destinations: &godo.Destinations{Addresses: anywhere()}})
		}
		return d.firewall(ctx, d.fleetTag(), rules)
	}, func() error {
		return d.firewall(ctx, d.publicTag(), godo.FirewallRequest{Name: name + "-public", InboundRules: fromAnywhere(cloud.PublicPorts()...)})
	})
	if err != nil {
		return "", err
	}
	return d.vpc.IPRange, nil
}

func anywhere() []string { return []string{"0.0.0.0/0", "::/0"} }

func fromAnywhere(ports ...int) (rules []godo.InboundRule) {
	for _, port := range ports {
		rules = append(rules, godo.InboundRule{Protocol: "tcp", PortRange: strconv.Itoa(port), Sources: &godo.Sources{Addresses: anywhere()}})
	}
	return rules
}

func (d *driver) findVPC(ctx context.Context) (*godo.VPC, error) {
	vpcs, err := every(ctx, d.api.VPCs.List)
	if found := cloud.First(vpcs, func(vpc *godo.VPC) bool { return vpc.Name == cloud.Prefix(d.owner) }); found != nil {
		return *found, nil
	}
	return nil, err
}

// firewall covers the Droplets with a tag, which must exist first.
func (d *driver) firewall(ctx context.Context, tag string, request godo.FirewallRequest) error {
	_, err := cloud.Obtain(ctx, func() (*godo.Tag, error) { return optional(d.api.Tags.Get(ctx, tag)) },
		func() error { return made(d.api.Tags.Create(ctx, &godo.TagCreateRequest{Name: tag})) })
	if err != nil {
		return err
	}
	request.Tags = []string{tag}
	_, err = cloud.Obtain(ctx, func() (*godo.Firewall, error) {
		firewalls, err := every(ctx, d.api.Firewalls.List)
		return cloud.First(firewalls, func(firewall godo.Firewall) bool { return firewall.Name == request.Name }), err
	}, func() error { return made(d.api.Firewalls.Create(ctx, &request)) })
	return err
}

// Fixtures has no volumes, since none is made.
func (d *driver) Fixtures(ctx context.Context) (holdings []cloud.Holding, err error) {
	name := cloud.Prefix(d.owner)
	hold := func(what, id string, remove func(context.Context, string) (*godo.Response, error)) {
		holdings = append(holdings, cloud.Holding{What: what, Remove: func(ctx context.Context) error { return removed(remove(ctx, id)) }})
	}
	firewalls, firewallErr := every(ctx, d.api.Firewalls.List)
	for _, firewall := range firewalls {
		if strings.HasPrefix(firewall.Name, name) {
			hold("firewall "+firewall.Name, firewall.ID, d.api.Firewalls.Delete)
		}
	}
	vpc, vpcErr := d.findVPC(ctx)
	if vpc != nil && !vpc.Default { // a region's first becomes its default, which is free and cannot be deleted
		hold("VPC "+name, vpc.ID, d.api.VPCs.Delete)
	}
	project, projectErr := d.findProject(ctx)
	if project != nil {
		hold("project "+name, project.ID, d.api.Projects.Delete)
	}
	keys, keyErr := d.keys.Get(ctx, struct{}{}, func() ([]godo.Key, error) { return every(ctx, d.api.Keys.List) })
	if listed := cloud.First(keys, func(key godo.Key) bool { return key.Name == name }); listed != nil {
		var key *godo.Key
		if key, keyErr = optional(d.api.Keys.GetByID(ctx, listed.ID)); key != nil {
			hold("SSH key "+name, key.Fingerprint, d.api.Keys.DeleteByFingerprint)
		}
	}
	namesakes, err := d.Namesakes(ctx)
	tags := []string{d.fleetTag(), d.publicTag()}
	if err == nil && len(namesakes) == 0 {
		tags = append(tags, d.nameTag())
	}
	for _, tag := range tags {
		found, tagErr := optional(d.api.Tags.Get(ctx, tag))
		if err = cmp.Or(err, tagErr); found != nil {
			hold("tag "+tag, tag, d.api.Tags.Delete)
		}
	}
	return holdings, cmp.Or(firewallErr, vpcErr, projectErr, keyErr, err)
}
