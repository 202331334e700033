package aws

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/stacks"
	"github.com/primetime-cli/primetime/stacks/cloud"
)

const (
	debianOwner = "136693071363"
	zonesUsed   = 3
)

// nameKey is the tag that names the server at a launch index. The servers of one launch all get the same tags.
func nameKey(launchIndex int) string { return fmt.Sprint("primetime-", launchIndex) }

func (d *driver) instances(ctx context.Context, filters ...types.Filter) ([]types.Instance, error) {
	return every(ctx, ec2.NewDescribeInstancesPaginator(d.ec2, &ec2.DescribeInstancesInput{Filters: filters, MaxResults: new(int32(1000))}),
		func(page *ec2.DescribeInstancesOutput) (instances []types.Instance) {
			for _, reservation := range page.Reservations {
				instances = append(instances, reservation.Instances...)
			}
			return instances
		})
}

// unterminated leaves out those that stay listed for an hour after their end.
func unterminated() types.Filter {
	return filter("instance-state-name", "pending", "running", "stopping", "stopped", "shutting-down")
}

func (d *driver) Servers(ctx context.Context) (servers []cloud.Server, err error) {
	instances, err := d.instances(ctx, d.ours(unterminated())...)
	for _, instance := range instances {
		servers = append(servers, cloud.Server{
			ID: sdk.ToString(instance.InstanceId), Name: tagValue(instance.Tags, nameKey(int(sdk.ToInt32(instance.AmiLaunchIndex)))), Size: string(instance.InstanceType),
			Public: sdk.ToString(instance.PublicIpAddress), Private: sdk.ToString(instance.PrivateIpAddress), Created: sdk.ToTime(instance.LaunchTime),
			Power:  map[types.InstanceStateName]cloud.Power{types.InstanceStateNameRunning: cloud.On, types.InstanceStateNameStopped: cloud.Off}[instance.State.Name],
			Locked: instance.State.Name == types.InstanceStateNameShuttingDown,
		})
	}
	return servers, err
}

func (d *driver) Namesakes(ctx context.Context) (ids []string, err error) {
	instances, err := d.instances(ctx, filter("tag:"+cloud.NameLabel, cloud.NameValue(d.owner)), unterminated())
	for _, instance := range instances {
		ids = append(ids, tagValue(instance.Tags, cloud.FleetLabel))
	}
	return ids, err
}

func (d *driver) describeImages(ctx context.Context, input *ec2.DescribeImagesInput) ([]types.Image, error) {
	return every(ctx, ec2.NewDescribeImagesPaginator(d.ec2, input), func(page *ec2.DescribeImagesOutput) []types.Image { return page.Images })
}

// image returns Debian's newest for an empty id.
func (d *driver) image(ctx context.Context, id string) (types.Image, error) {
	return d.images.Get(ctx, id, func() (types.Image, error) {
		input := &ec2.DescribeImagesInput{ImageIds: []string{id}}
		if id == "" {
			input = &ec2.DescribeImagesInput{Owners: []string{debianOwner}, Filters: []types.Filter{filter("name", "debian-13-amd64-*"), filter("state", "available")}}
		}
		images, err := d.describeImages(ctx, input)
		if len(images) == 0 {
			return types.Image{}, cmp.Or(err, cloud.Refuse("%s has no image %s", d.region, cmp.Or(id, "of Debian 13")))
		}
		return slices.MaxFunc(images, func(a, b types.Image) int {
			return cmp.Compare(sdk.ToString(a.CreationDate), sdk.ToString(b.CreationDate))
		}), nil
	})
}

// subnetsFor lists those in whose zone a size is offered.
func (d *driver) subnetsFor(ctx context.Context, size string) ([]string, error) {
	return d.offerings.Get(ctx, size, func() (subnets []string, err error) {
		offerings, err := every(ctx, ec2.NewDescribeInstanceTypeOfferingsPaginator(d.ec2, &ec2.DescribeInstanceTypeOfferingsInput{
			LocationType: types.LocationTypeAvailabilityZone, Filters: []types.Filter{filter("instance-type", size)},
		}), func(page *ec2.DescribeInstanceTypeOfferingsOutput) []types.InstanceTypeOffering {
			return page.InstanceTypeOfferings
		})
		for _, offering := range offerings {
			if subnet := d.subnets[sdk.ToString(offering.Location)]; subnet != "" {
				subnets = append(subnets, subnet)
			}
		}
		if slices.Sort(subnets); len(subnets) == 0 {
			return nil, cmp.Or(err, cloud.Refuse("no zone of %s offers %s; choose another size", d.region, size))
		}
		return subnets, nil
	})
}

// Launch is safe for the SDK to repeat, because it gives each call a client token.
func (d *driver) Launch(ctx context.Context, order cloud.Order) error {
	image, imageErr := d.image(ctx, order.Snapshot)
	subnets, err := d.subnetsFor(ctx, order.Size)
	if err := cmp.Or(imageErr, err); err != nil {
		return err
	}
	tags, groups, count := map[string]string{"Name": d.owner.Name + "-" + order.First.Label()}, []string{d.all}, int32(len(order.Names))
	for i, name := range order.Names {
		tags[nameKey(i)] = name
	}
	if order.First.Role == topology.Balancer {
		groups = append(groups, d.public)
	}
	for attempt := range subnets { // a zone that is full gives way to the next
		_, err = d.ec2.RunInstances(ctx, &ec2.RunInstancesInput{
			ImageId: image.ImageId, InstanceType: types.InstanceType(order.Size), MinCount: &count, MaxCount: &count, KeyName: new(cloud.Prefix(d.owner)),
			UserData: new(base64.StdEncoding.EncodeToString([]byte(order.UserData))),
			NetworkInterfaces: []types.InstanceNetworkInterfaceSpecification{{
				DeviceIndex: new(int32(0)), SubnetId: &subnets[((order.First.Index-1)%zonesUsed+attempt)%len(subnets)], Groups: groups,
				AssociatePublicIpAddress: new(true), DeleteOnTermination: new(true),
			}},
			BlockDeviceMappings: []types.BlockDeviceMapping{{DeviceName: image.RootDeviceName, Ebs: &types.EbsBlockDevice{
				VolumeSize: new(int32(d.diskGB)), VolumeType: types.VolumeTypeGp3, Encrypted: new(true), DeleteOnTermination: new(true),
			}}},
			MetadataOptions:   &types.InstanceMetadataOptionsRequest{HttpTokens: types.HttpTokensStateRequired},
			TagSpecifications: d.tags(tags, types.ResourceTypeInstance, types.ResourceTypeVolume),
		})
		if !soldOut(err) {
			break
		}
	}
	return judge(err)
}

func (d *driver) Act(ctx context.Context, server cloud.Server, action cloud.Action) error {
	switch ids := []string{server.ID}; action {
	case cloud.Start:
		return done(d.ec2.StartInstances(ctx, &ec2.StartInstancesInput{InstanceIds: ids}))
	case cloud.Shutdown:
		return done(d.ec2.StopInstances(ctx, &ec2.StopInstancesInput{InstanceIds: ids}))
	case cloud.Cut:
		return done(d.ec2.StopInstances(ctx, &ec2.StopInstancesInput{InstanceIds: ids, Force: new(true), SkipOsShutdown: new(true)}))
	default:
		return removed(d.ec2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: ids}))
	}
}

func (d *driver) Snapshots(ctx context.Context) (snapshots []cloud.Snapshot, err error) {
	images, err := d.describeImages(ctx, &ec2.DescribeImagesInput{Owners: []string{"self"}, Filters: d.ours()})
	for _, image := range images {
		if image.State == types.ImageStateDeregistered {
			continue
		}
		snapshot := cloud.Snapshot{
			What: "image " + sdk.ToString(image.ImageId), Remove: func(ctx context.Context) error {
				return removed(d.ec2.DeregisterImage(ctx, &ec2.DeregisterImageInput{ImageId: image.ImageId, DeleteAssociatedSnapshots: new(true)}))
			},
			ID: sdk.ToString(image.ImageId), Image: stacks.Image{ID: tagValue(image.Tags, cloud.LayerLabel), Label: sdk.ToString(image.Description)},
			Ready: image.State == types.ImageStateAvailable, Failed: image.State != types.ImageStateAvailable && image.State != types.ImageStatePending,
		}
		snapshot.Image.Created, _ = time.Parse(time.RFC3339, sdk.ToString(image.CreationDate))
		for _, mapping := range image.BlockDeviceMappings {
			if mapping.Ebs != nil {
				snapshot.DiskGB = int(sdk.ToInt32(mapping.Ebs.VolumeSize))
			}
		}
		snapshot.Image.Bytes = int64(snapshot.DiskGB) << 30
		snapshots = append(snapshots, snapshot)
	}
	return snapshots, err
}

// Capture names the image after its builder: names are unique, so a repeat makes no second one.
func (d *driver) Capture(ctx context.Context, server cloud.Server, layer, label string) error {
	return done(d.ec2.CreateImage(ctx, &ec2.CreateImageInput{
		InstanceId: &server.ID, Name: new(cloud.Prefix(d.owner) + "-" + server.ID), Description: &label,
		TagSpecifications: d.tags(map[string]string{cloud.LayerLabel: layer}, types.ResourceTypeImage, types.ResourceTypeSnapshot),
	}, once))
}
