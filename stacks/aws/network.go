package aws

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks/cloud"
)

const anywhere = "0.0.0.0/0"

func (d *driver) keys(ctx context.Context) ([]types.KeyPairInfo, error) {
	output, err := d.ec2.DescribeKeyPairs(ctx, &ec2.DescribeKeyPairsInput{Filters: []types.Filter{filter("key-name", cloud.Prefix(d.owner))}})
	if err != nil {
		return nil, judge(err)
	}
	return output.KeyPairs, nil
}

func (d *driver) vpcs(ctx context.Context) ([]types.Vpc, error) {
	return every(ctx, ec2.NewDescribeVpcsPaginator(d.ec2, &ec2.DescribeVpcsInput{Filters: d.ours()}), func(page *ec2.DescribeVpcsOutput) []types.Vpc { return page.Vpcs })
}

func (d *driver) gateways(ctx context.Context) ([]types.InternetGateway, error) {
	return every(ctx, ec2.NewDescribeInternetGatewaysPaginator(d.ec2, &ec2.DescribeInternetGatewaysInput{Filters: d.ours()}),
		func(page *ec2.DescribeInternetGatewaysOutput) []types.InternetGateway { return page.InternetGateways })
}

func (d *driver) listSubnets(ctx context.Context, more ...types.Filter) ([]types.Subnet, error) {
	return every(ctx, ec2.NewDescribeSubnetsPaginator(d.ec2, &ec2.DescribeSubnetsInput{Filters: d.ours(more...)}),
		func(page *ec2.DescribeSubnetsOutput) []types.Subnet { return page.Subnets })
}

func (d *driver) groups(ctx context.Context, more ...types.Filter) ([]types.SecurityGroup, error) {
	return every(ctx, ec2.NewDescribeSecurityGroupsPaginator(d.ec2, &ec2.DescribeSecurityGroupsInput{Filters: d.ours(more...)}),
		func(page *ec2.DescribeSecurityGroupsOutput) []types.SecurityGroup { return page.SecurityGroups })
}

// obtain returns the first listed thing that is whole, if whole is given, and otherwise acts.
func obtain[T any](ctx context.Context, list func() ([]T, error), whole func(T) bool, act func() error) (*T, error) {
	return cloud.Obtain(ctx, func() (*T, error) {
		found, err := list()
		return cloud.First(found, func(item T) bool { return whole == nil || whole(item) }), err
	}, act)
}

func (d *driver) Prepare(ctx context.Context, login []byte) (string, error) {
	name := cloud.Prefix(d.owner)
	inUse, err := d.listSubnets(ctx)
	if err != nil {
		return "", err
	}
	// A create whose answer was lost may have left a second VPC, which stays empty until the sweep.
	holdsFleet := func(vpc types.Vpc) bool {
		return len(inUse) == 0 || sdk.ToString(inUse[0].VpcId) == sdk.ToString(vpc.VpcId)
	}
	vpc, err := obtain(ctx, func() ([]types.Vpc, error) { return d.vpcs(ctx) }, holdsFleet, func() error {
		return done(d.ec2.CreateVpc(ctx, &ec2.CreateVpcInput{CidrBlock: new(cloud.Range), TagSpecifications: d.tags(nil, types.ResourceTypeVpc)}, once))
	})
	if err != nil {
		return "", err
	}
	id := sdk.ToString(vpc.VpcId)
	return cloud.Range, wait.All(func() error {
		_, err := obtain(ctx, func() ([]types.KeyPairInfo, error) { return d.keys(ctx) }, nil, func() error {
			return done(d.ec2.ImportKeyPair(ctx, &ec2.ImportKeyPairInput{KeyName: &name, PublicKeyMaterial: login, TagSpecifications: d.tags(nil, types.ResourceTypeKeyPair)}, once))
		})
		return err
	}, func() error { return d.connect(ctx, id) }, func() error { return d.divide(ctx, id) }, func() (err error) {
		inside := types.IpPermission{IpProtocol: new("-1"), IpRanges: []types.IpRange{{CidrIp: new(cloud.Range)}}}
		d.all, err = d.group(ctx, id, name, append(fromAnywhere(22), inside))
		return err
	}, func() (err error) {
		d.public, err = d.group(ctx, id, name+"-public", fromAnywhere(cloud.PublicPorts()...))
		return err
	})
}

// connect leads the VPC's main route table, which every subnet uses, to the internet.
func (d *driver) connect(ctx context.Context, vpc string) error {
	list := func() ([]types.InternetGateway, error) { return d.gateways(ctx) }
	gateway, err := obtain(ctx, list, nil, func() error {
		return done(d.ec2.CreateInternetGateway(ctx, &ec2.CreateInternetGatewayInput{TagSpecifications: d.tags(nil, types.ResourceTypeInternetGateway)}, once))
	})
	if err != nil {
		return err
	}
	gateway, err = obtain(ctx, list, func(g types.InternetGateway) bool { return len(g.Attachments) > 0 }, func() error {
		return done(d.ec2.AttachInternetGateway(ctx, &ec2.AttachInternetGatewayInput{InternetGatewayId: gateway.InternetGatewayId, VpcId: &vpc}, once))
	})
	if err != nil {
		return err
	}
	var tables []types.RouteTable
	_, err = obtain(ctx, func() (_ []types.RouteTable, err error) {
		tables, err = every(ctx, ec2.NewDescribeRouteTablesPaginator(d.ec2, &ec2.DescribeRouteTablesInput{Filters: []types.Filter{filter("vpc-id", vpc), filter("association.main", "true")}}),
			func(page *ec2.DescribeRouteTablesOutput) []types.RouteTable { return page.RouteTables })
		return tables, err
	}, func(table types.RouteTable) bool {
		return slices.ContainsFunc(table.Routes, func(route types.Route) bool { return sdk.ToString(route.DestinationCidrBlock) == anywhere })
	}, func() error {
		if len(tables) == 0 {
			return fmt.Errorf("%s has no main route table yet", vpc)
		}
		return done(d.ec2.CreateRoute(ctx, &ec2.CreateRouteInput{RouteTableId: tables[0].RouteTableId, DestinationCidrBlock: new(anywhere), GatewayId: gateway.InternetGatewayId}, once))
	})
	return err
}

// divide gives each zone a subnet, whose range follows the zone's letter.
func (d *driver) divide(ctx context.Context, vpc string) error {
	output, err := d.ec2.DescribeAvailabilityZones(ctx, &ec2.DescribeAvailabilityZonesInput{Filters: []types.Filter{filter("state", "available"), filter("zone-type", "availability-zone")}})
	if err != nil {
		return judge(err)
	}
	subnets, err := wait.Map(output.AvailabilityZones, func(zone types.AvailabilityZone) (*types.Subnet, error) {
		name := sdk.ToString(zone.ZoneName)
		subnet, err := obtain(ctx, func() ([]types.Subnet, error) {
			return d.listSubnets(ctx, filter("vpc-id", vpc), filter("availability-zone", name))
		}, nil, func() error {
			return done(d.ec2.CreateSubnet(ctx, &ec2.CreateSubnetInput{
				VpcId: &vpc, AvailabilityZone: &name, CidrBlock: new(fmt.Sprintf("10.77.%d.0/20", (name[len(name)-1]-'a')%16*16)), TagSpecifications: d.tags(nil, types.ResourceTypeSubnet),
			}, once))
		})
		if codeOf(err) == "InvalidParameterValue" { // an old account may list a zone that takes no subnet
			return nil, nil
		}
		return subnet, err
	})
	d.subnets = map[string]string{}
	for _, subnet := range subnets {
		if subnet != nil {
			d.subnets[sdk.ToString(subnet.AvailabilityZone)] = sdk.ToString(subnet.SubnetId)
		}
	}
	return err
}

func fromAnywhere(ports ...int) (rules []types.IpPermission) {
	for _, port := range ports {
		rules = append(rules, types.IpPermission{IpProtocol: new("tcp"), FromPort: new(int32(port)), ToPort: new(int32(port)), IpRanges: []types.IpRange{{CidrIp: new(anywhere)}}})
	}
	return rules
}

func (d *driver) group(ctx context.Context, vpc, name string, rules []types.IpPermission) (string, error) {
	list := func() ([]types.SecurityGroup, error) {
		return d.groups(ctx, filter("vpc-id", vpc), filter("group-name", name))
	}
	group, err := obtain(ctx, list, nil, func() error {
		return done(d.ec2.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
			GroupName: &name, Description: new("Primetime fleet " + d.owner.Name), VpcId: &vpc, TagSpecifications: d.tags(nil, types.ResourceTypeSecurityGroup),
		}, once))
	})
	if err != nil {
		return "", err
	}
	_, err = obtain(ctx, list, func(g types.SecurityGroup) bool { return len(g.IpPermissions) > 0 }, func() error {
		return done(d.ec2.AuthorizeSecurityGroupIngress(ctx, &ec2.AuthorizeSecurityGroupIngressInput{GroupId: group.GroupId, IpPermissions: rules}, once))
	})
	return sdk.ToString(group.GroupId), err
}

func (d *driver) Fixtures(ctx context.Context) (holdings []cloud.Holding, err error) {
	hold := func(id *string, remove func(context.Context) error) {
		holdings = append(holdings, cloud.Holding{What: sdk.ToString(id), Remove: remove})
	}
	// These two go with their instance and their image, unless that was cut short.
	volumes, volumeErr := every(ctx, ec2.NewDescribeVolumesPaginator(d.ec2, &ec2.DescribeVolumesInput{Filters: d.ours()}),
		func(page *ec2.DescribeVolumesOutput) []types.Volume { return page.Volumes })
	for _, v := range volumes {
		hold(v.VolumeId, func(ctx context.Context) error {
			return removed(d.ec2.DeleteVolume(ctx, &ec2.DeleteVolumeInput{VolumeId: v.VolumeId}))
		})
	}
	snapshots, snapshotErr := every(ctx, ec2.NewDescribeSnapshotsPaginator(d.ec2, &ec2.DescribeSnapshotsInput{OwnerIds: []string{"self"}, Filters: d.ours()}),
		func(page *ec2.DescribeSnapshotsOutput) []types.Snapshot { return page.Snapshots })
	for _, s := range snapshots {
		hold(s.SnapshotId, func(ctx context.Context) error {
			return removed(d.ec2.DeleteSnapshot(ctx, &ec2.DeleteSnapshotInput{SnapshotId: s.SnapshotId}))
		})
	}
	groups, groupErr := d.groups(ctx)
	for _, g := range groups {
		hold(g.GroupId, func(ctx context.Context) error {
			return removed(d.ec2.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: g.GroupId}))
		})
	}
	subnets, subnetErr := d.listSubnets(ctx)
	for _, s := range subnets {
		hold(s.SubnetId, func(ctx context.Context) error {
			return removed(d.ec2.DeleteSubnet(ctx, &ec2.DeleteSubnetInput{SubnetId: s.SubnetId}))
		})
	}
	gateways, gatewayErr := d.gateways(ctx)
	for _, g := range gateways {
		hold(g.InternetGatewayId, func(ctx context.Context) error {
			for _, attachment := range g.Attachments {
				if err := removed(d.ec2.DetachInternetGateway(ctx, &ec2.DetachInternetGatewayInput{InternetGatewayId: g.InternetGatewayId, VpcId: attachment.VpcId})); err != nil {
					return err
				}
			}
			return removed(d.ec2.DeleteInternetGateway(ctx, &ec2.DeleteInternetGatewayInput{InternetGatewayId: g.InternetGatewayId}))
		})
	}
	vpcs, vpcErr := d.vpcs(ctx)
	for _, v := range vpcs {
		hold(v.VpcId, func(ctx context.Context) error {
			return removed(d.ec2.DeleteVpc(ctx, &ec2.DeleteVpcInput{VpcId: v.VpcId}))
		})
	}
	keys, keyErr := d.keys(ctx)
	for _, k := range keys {
		hold(k.KeyName, func(ctx context.Context) error {
			return removed(d.ec2.DeleteKeyPair(ctx, &ec2.DeleteKeyPairInput{KeyName: k.KeyName}))
		})
	}
	return holdings, cmp.Or(volumeErr, snapshotErr, groupErr, subnetErr, gatewayErr, vpcErr, keyErr)
}
