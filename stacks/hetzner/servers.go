package hetzner

import (
	"context"
	"fmt"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/stacks"
	"github.com/primetime-cli/primetime/stacks/cloud"
)

func (d *driver) Servers(ctx context.Context) (servers []cloud.Server, err error) {
	found, err := d.api.Server.AllWithOpts(ctx, hcloud.ServerListOpts{ListOpts: d.ours(), Sort: []string{"id:asc"}})
	for _, s := range found {
		server := cloud.Server{
			ID: text(s.ID), Name: s.Name, Size: s.ServerType.Name, Locked: s.Locked, Created: s.Created,
			Power: map[hcloud.ServerStatus]cloud.Power{hcloud.ServerStatusRunning: cloud.On, hcloud.ServerStatusOff: cloud.Off}[s.Status],
		}
		if !s.PublicNet.IPv4.IsUnspecified() {
			server.Public = s.PublicNet.IPv4.IP.String()
		}
		if len(s.PrivateNet) > 0 {
			server.Private = s.PrivateNet[0].IP.String()
		}
		servers = append(servers, server)
	}
	return servers, judge(err)
}

func (d *driver) Namesakes(ctx context.Context) (ids []string, err error) {
	found, err := d.api.Server.AllWithOpts(ctx, hcloud.ServerListOpts{LabelSelector: cloud.NameLabel + "=" + cloud.NameValue(d.owner), PerPage: 50})
	for _, server := range found {
		ids = append(ids, server.Labels[cloud.FleetLabel])
	}
	return ids, judge(err)
}

func (d *driver) Launch(ctx context.Context, order cloud.Order) error {
	group, err := d.spread(ctx, order.First)
	if err != nil {
		return err
	}
	options := hcloud.ServerCreateOpts{
		Name: order.Names[0], ServerType: &hcloud.ServerType{Name: order.Size}, Image: &hcloud.Image{Name: "debian-13"},
		Location: &hcloud.Location{Name: d.location}, UserData: order.UserData, Labels: cloud.Labels(d.owner), PlacementGroup: group,
		SSHKeys:   []*hcloud.SSHKey{d.key}, // without one, root is given a password
		Firewalls: []*hcloud.ServerCreateFirewall{{Firewall: *d.all}},
		PublicNet: &hcloud.ServerCreatePublicNet{EnableIPv4: true, EnableIPv6: true},
	}
	if order.Snapshot != "" {
		options.Image = &hcloud.Image{ID: number(order.Snapshot)}
	}
	if order.First.Role != cloud.BuilderRole { // a full network must not stop a release
		options.Networks = []*hcloud.Network{d.network}
	}
	if order.First.Role == topology.Balancer {
		options.Firewalls = append(options.Firewalls, &hcloud.ServerCreateFirewall{Firewall: *d.public})
	}
	create := func() error {
		result, _, err := d.api.Server.Create(ctx, options)
		if err == nil && result.Action != nil {
			d.creations.Store(options.Name, creation{result.Action.ID, options.PlacementGroup != nil})
		}
		return err
	}
	grouped, err := d.lastFailure(ctx, options.Name)
	if err == nil {
		grouped, err = group != nil, create()
	}
	if grouped && hcloud.IsError(err, hcloud.ErrorCodePlacementError, hcloud.ErrorCodeResourceUnavailable, "placement_group_member_limit_reached") {
		options.PlacementGroup = nil // a server that shares a host is better than none
		err = create()
	}
	return judge(err)
}

type creation struct {
	action  int64
	grouped bool
}

// lastFailure says why a server that was accepted has not come to be. Asking only then saves a call for each that has.
func (d *driver) lastFailure(ctx context.Context, name string) (grouped bool, failure error) {
	stored, _ := d.creations.LoadAndDelete(name)
	last, known := stored.(creation)
	if !known {
		return false, nil
	}
	action, _, _ := d.api.Action.GetByID(ctx, last.action) // without an answer, the creation is simply tried again
	if action == nil || action.Status != hcloud.ActionStatusError {
		return false, nil
	}
	return last.grouped, hcloud.Error{Code: hcloud.ErrorCode(action.ErrorCode), Message: action.ErrorMessage}
}

// spread returns the placement group that keeps a node off its fellows' physical hosts.
func (d *driver) spread(ctx context.Context, node topology.Node) (*hcloud.PlacementGroup, error) {
	const groupLimit = 10
	if node.Role == cloud.BuilderRole {
		return nil, nil
	}
	name := fmt.Sprintf("%s-%s-%d", cloud.Prefix(d.owner), node.Label(), 1+(node.Index-1)/groupLimit)
	return d.groups.Get(ctx, name, func() (*hcloud.PlacementGroup, error) {
		return obtain(ctx, name, d.api.PlacementGroup.GetByName, func() error {
			_, _, err := d.api.PlacementGroup.Create(ctx, hcloud.PlacementGroupCreateOpts{Name: name, Labels: cloud.Labels(d.owner), Type: hcloud.PlacementGroupTypeSpread})
			return err
		})
	})
}

func (d *driver) Act(ctx context.Context, server cloud.Server, action cloud.Action) (err error) {
	switch target := (&hcloud.Server{ID: number(server.ID)}); action {
	case cloud.Start:
		_, _, err = d.api.Server.Poweron(ctx, target)
	case cloud.Shutdown:
		_, _, err = d.api.Server.Shutdown(ctx, target)
	case cloud.Cut:
		_, _, err = d.api.Server.Poweroff(ctx, target)
	case cloud.Destroy:
		_, _, err = d.api.Server.DeleteWithResult(ctx, target)
		return removed(nil, err)
	}
	return judge(err)
}

func (d *driver) Snapshots(ctx context.Context) (snapshots []cloud.Snapshot, err error) {
	found, err := d.api.Image.AllWithOpts(ctx, hcloud.ImageListOpts{ListOpts: d.ours(), Type: []hcloud.ImageType{hcloud.ImageTypeSnapshot}})
	for _, image := range found {
		ready := image.Status == hcloud.ImageStatusAvailable
		snapshots = append(snapshots, cloud.Snapshot{
			What: "snapshot " + text(image.ID), Remove: func(ctx context.Context) error { return removed(d.api.Image.Delete(ctx, image)) },
			ID: text(image.ID), DiskGB: int(image.DiskSize), Ready: ready, Failed: !ready && image.Status != hcloud.ImageStatusCreating,
			Image: stacks.Image{ID: image.Labels[cloud.LayerLabel], Label: image.Description, Created: image.Created, Bytes: int64(image.ImageSize * 1e9)},
		})
	}
	return snapshots, judge(err)
}

func (d *driver) Capture(ctx context.Context, server cloud.Server, layer, label string) error {
	labels := cloud.Labels(d.owner)
	labels[cloud.LayerLabel] = layer
	_, _, err := d.api.Server.CreateImage(ctx, &hcloud.Server{ID: number(server.ID)}, &hcloud.ServerCreateImageOpts{Type: hcloud.ImageTypeSnapshot, Description: &label, Labels: labels})
	return judge(err)
}
