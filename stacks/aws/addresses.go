package aws

import (
	"context"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/primetime-cli/primetime/stacks/cloud"
)

func (d *driver) Addresses(ctx context.Context) (addresses []cloud.Address, err error) {
	output, err := d.ec2.DescribeAddresses(ctx, &ec2.DescribeAddressesInput{Filters: d.ours()})
	if err != nil {
		return nil, judge(err)
	}
	for _, a := range output.Addresses {
		addresses = append(addresses, cloud.Address{
			ID: sdk.ToString(a.AllocationId), IP: sdk.ToString(a.PublicIp), Server: sdk.ToString(a.InstanceId),
			What: "Elastic IP " + sdk.ToString(a.PublicIp), Remove: func(ctx context.Context) error {
				if sdk.ToString(a.AssociationId) != "" {
					if err := removed(d.ec2.DisassociateAddress(ctx, &ec2.DisassociateAddressInput{AssociationId: a.AssociationId})); err != nil {
						return err
					}
				}
				return removed(d.ec2.ReleaseAddress(ctx, &ec2.ReleaseAddressInput{AllocationId: a.AllocationId}))
			},
		})
	}
	return addresses, nil
}

func (d *driver) Allocate(ctx context.Context) error {
	return done(d.ec2.AllocateAddress(ctx, &ec2.AllocateAddressInput{Domain: types.DomainTypeVpc, TagSpecifications: d.tags(nil, types.ResourceTypeElasticIp)}, once))
}

func (d *driver) Assign(ctx context.Context, address cloud.Address, server cloud.Server) error {
	return done(d.ec2.AssociateAddress(ctx, &ec2.AssociateAddressInput{AllocationId: &address.ID, InstanceId: &server.ID, AllowReassociation: new(true)}))
}
