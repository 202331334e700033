package digitalocean

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/digitalocean/godo"

	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks"
	"github.com/primetime-cli/primetime/stacks/cloud"
)

// Tags are bare names, so a label is its key and value joined.
func (d *driver) fleetTag() string  { return cloud.FleetLabel + ":" + d.owner.ID }
func (d *driver) nameTag() string   { return cloud.NameLabel + ":" + cloud.NameValue(d.owner) }
func (d *driver) publicTag() string { return "primetime-public:" + d.owner.ID }

func number(id string) int {
	parsed, _ := strconv.Atoi(id) // the API's own number made it
	return parsed
}

func moment(text string) time.Time {
	parsed, _ := time.Parse(time.RFC3339, text)
	return parsed
}

func (d *driver) tagged(ctx context.Context, tag string) ([]godo.Droplet, error) {
	return every(ctx, func(ctx context.Context, options *godo.ListOptions) ([]godo.Droplet, *godo.Response, error) {
		return d.api.Droplets.ListByTag(ctx, tag, options)
	})
}

func (d *driver) Servers(ctx context.Context) (servers []cloud.Server, err error) {
	droplets, err := d.tagged(ctx, d.fleetTag())
	for _, droplet := range droplets {
		server := cloud.Server{
			ID: strconv.Itoa(droplet.ID), Name: droplet.Name, Size: droplet.SizeSlug, Locked: droplet.Locked, Created: moment(droplet.Created),
			Power: map[string]cloud.Power{"active": cloud.On, "off": cloud.Off}[droplet.Status],
		}
		server.Public, _ = droplet.PublicIPv4() // a new one has none yet
		server.Private, _ = droplet.PrivateIPv4()
		servers = append(servers, server)
	}
	return servers, err
}

func (d *driver) Namesakes(ctx context.Context) (ids []string, err error) {
	droplets, err := d.tagged(ctx, d.nameTag())
	for _, droplet := range droplets {
		for _, tag := range droplet.Tags {
			if id, found := strings.CutPrefix(tag, cloud.FleetLabel+":"); found {
				ids = append(ids, id)
			}
		}
	}
	return ids, err
}

func (d *driver) Launch(ctx context.Context, order cloud.Order) error {
	request := &godo.DropletCreateRequest{
		Name: order.Names[0], Region: d.region, Size: order.Size, Image: godo.DropletCreateImage{Slug: "debian-13-x64"}, UserData: order.UserData,
		SSHKeys: []godo.DropletCreateSSHKey{{ID: d.key.ID}}, // without one, root is given a password that must be changed
		Tags:    []string{d.fleetTag(), d.nameTag()}, VPCUUID: d.vpc.ID,
		WithDropletAgent: new(false), // its installer would hold apt's lock, and it edits root's keys
	}
	if order.Snapshot != "" {
		request.Image = godo.DropletCreateImage{ID: number(order.Snapshot)}
	}
	if order.First.Role == topology.Balancer {
		request.Tags = append(request.Tags, d.publicTag())
	}
	_, _, err := d.api.Droplets.Create(ctx, request)
	return judge(err)
}

func (d *driver) Act(ctx context.Context, server cloud.Server, action cloud.Action) (err error) {
	switch id := number(server.ID); action {
	case cloud.Start:
		_, _, err = d.api.DropletActions.PowerOn(ctx, id)
	case cloud.Shutdown:
		_, _, err = d.api.DropletActions.Shutdown(ctx, id)
	case cloud.Cut:
		_, _, err = d.api.DropletActions.PowerOff(ctx, id)
	case cloud.Destroy:
		return removed(d.api.Droplets.Delete(ctx, id))
	}
	return judge(err)
}

// Snapshots go by name, which unlike a tag they have from the start. One is listed only once it is whole.
func (d *driver) Snapshots(ctx context.Context) (snapshots []cloud.Snapshot, err error) {
	found, err := every(ctx, d.api.Snapshots.ListDroplet)
	for _, snapshot := range found {
		rest, ours := strings.CutPrefix(snapshot.Name, cloud.Prefix(d.owner)+"-")
		if !ours {
			continue
		}
		layer, label, _ := strings.Cut(rest, " ")
		snapshots = append(snapshots, cloud.Snapshot{
			What: "snapshot " + snapshot.ID, Remove: func(ctx context.Context) error { return removed(d.api.Snapshots.Delete(ctx, snapshot.ID)) },
			ID: snapshot.ID, DiskGB: snapshot.MinDiskSize, Ready: true,
			Image: stacks.Image{ID: layer, Label: label, Created: moment(snapshot.Created), Bytes: int64(snapshot.SizeGigaBytes * 1e9)},
		})
	}
	return snapshots, err
}

// Capture waits for its action, since nothing else is sure to show a snapshot that is under way.
func (d *driver) Capture(ctx context.Context, server cloud.Server, layer, label string) error {
	action, _, err := d.api.DropletActions.Snapshot(ctx, number(server.ID), cloud.Prefix(d.owner)+"-"+layer+" "+label)
	if err != nil {
		return judge(err)
	}
	return wait.Until(ctx, 5*time.Second, func() error {
		now, _, err := d.api.Actions.Get(ctx, action.ID)
		switch {
		case err != nil:
			return wait.GiveUp(judge(err))
		case now.Status == godo.ActionInProgress:
			return errors.New("the snapshot is not finished")
		case now.Status != godo.ActionCompleted:
			return wait.GiveUp(errors.New("the snapshot has failed"))
		}
		return nil
	})
}
