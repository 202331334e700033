package digitalocean

import (
	"context"
	"fmt"
	"strconv"

	"github.com/digitalocean/godo"

	"github.com/primetime-cli/primetime/stacks/cloud"
)

// A reserved IP has no name and no tag. It is known as the fleet's by being in a project of the fleet's name.

func (d *driver) findProject(ctx context.Context) (*godo.Project, error) {
	projects, err := every(ctx, d.api.Projects.List)
	return cloud.First(projects, func(project godo.Project) bool { return project.Name == cloud.Prefix(d.owner) }), err
}

func (d *driver) project(ctx context.Context) (*godo.Project, error) {
	return cloud.Obtain(ctx, func() (*godo.Project, error) { return d.findProject(ctx) }, func() error {
		return made(d.api.Projects.Create(ctx, &godo.CreateProjectRequest{
			Name: cloud.Prefix(d.owner), Description: "The balancers of " + d.owner.Name, Purpose: "Web Application", Environment: "Production",
		}))
	})
}

func (d *driver) Addresses(ctx context.Context) (addresses []cloud.Address, err error) {
	project, err := d.findProject(ctx)
	if project == nil {
		return nil, err
	}
	found, err := every(ctx, d.api.ReservedIPs.List)
	for _, ip := range found {
		if ip.ProjectID != project.ID {
			continue
		}
		address := cloud.Address{ID: ip.IP, IP: ip.IP, Locked: ip.Locked,
			What: "reserved IP " + ip.IP, Remove: func(ctx context.Context) error { return removed(d.api.ReservedIPs.Delete(ctx, ip.IP)) }}
		if ip.Droplet != nil {
			address.Server = strconv.Itoa(ip.Droplet.ID)
		}
		addresses = append(addresses, address)
	}
	return addresses, err
}

func (d *driver) Allocate(ctx context.Context) error {
	project, err := d.project(ctx)
	if err != nil {
		return err
	}
	return made(d.api.ReservedIPs.Create(ctx, &godo.ReservedIPCreateRequest{Region: d.region, ProjectID: project.ID}))
}

// Assign first moves the Droplet to the project, because an address follows its Droplet's.
func (d *driver) Assign(ctx context.Context, address cloud.Address, server cloud.Server) error {
	project, err := d.project(ctx)
	if err != nil {
		return err
	}
	outcomes, _, err := d.api.Projects.AssignResources(ctx, project.ID, godo.Droplet{ID: number(server.ID)}.URN())
	if err != nil {
		return judge(err)
	}
	for _, outcome := range outcomes {
		if outcome.Status == "not_found" || outcome.Status == "service_down" {
			return judge(fmt.Errorf("%s was not moved to the fleet's project: %s", outcome.URN, outcome.Status))
		}
	}
	return made(d.api.ReservedIPActions.Assign(ctx, address.IP, number(server.ID)))
}
