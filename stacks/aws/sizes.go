package aws

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	pricingtypes "github.com/aws/aws-sdk-go-v2/service/pricing/types"
	"github.com/aws/aws-sdk-go-v2/service/servicequotas"

	"github.com/primetime-cli/primetime/stacks"
	"github.com/primetime-cli/primetime/stacks/cloud"
)

// Sizes offers no burstable family unless it is named: credits run out in the middle of a spike.
func (d *driver) Sizes(ctx context.Context, name string) (sizes []cloud.Size, err error) {
	names := []string{"c6i.*", "m6i.*", "r6i.*"}
	if name != "" {
		names = []string{name}
	}
	found, err := every(ctx, ec2.NewDescribeInstanceTypesPaginator(d.ec2, &ec2.DescribeInstanceTypesInput{Filters: []types.Filter{filter("instance-type", names...)}}),
		func(page *ec2.DescribeInstanceTypesOutput) []types.InstanceTypeInfo { return page.InstanceTypes })
	for _, kind := range found {
		if slices.Contains(kind.ProcessorInfo.SupportedArchitectures, types.ArchitectureTypeX8664) {
			sizes = append(sizes, cloud.Size{Name: string(kind.InstanceType), DiskGB: d.diskGB,
				CPUs: int(sdk.ToInt32(kind.VCpuInfo.DefaultVCpus)), MemoryMB: int(sdk.ToInt64(kind.MemoryInfo.SizeInMiB))})
		}
	}
	slices.SortFunc(sizes, func(a, b cloud.Size) int {
		return cmp.Or(a.CPUs-b.CPUs, a.MemoryMB-b.MemoryMB, cmp.Compare(a.Name, b.Name))
	})
	return sizes, err
}

// Price has one public address for any server, since an Elastic IP takes the place of the server's own.
func (d *driver) Price(ctx context.Context, size cloud.Size, _ bool) (stacks.Price, error) {
	const hoursInMonth = 730
	server, serverErr := d.rate(ctx, "AmazonEC2", "instanceType", size.Name, "operatingSystem", "Linux", "tenancy", "Shared",
		"preInstalledSw", "NA", "capacitystatus", "Used", "marketoption", "OnDemand")
	disk, diskErr := d.rate(ctx, "AmazonEC2", "productFamily", "Storage", "volumeApiName", "gp3")
	address, addressErr := d.rate(ctx, "AmazonVPC", "group", "VPCPublicIPv4Address")
	if err := cmp.Or(serverErr, diskErr, addressErr); err != nil {
		return stacks.Price{}, err
	}
	return stacks.Price{Hourly: server + disk*float64(d.diskGB)/hoursInMonth + address, Currency: "USD", Unit: time.Second}, nil
}

// rate returns the On-Demand price of the product that has some attributes, given as names and values.
func (d *driver) rate(ctx context.Context, service string, attributes ...string) (float64, error) {
	return d.rates.Get(ctx, fmt.Sprint(attributes), func() (float64, error) {
		input := &pricing.GetProductsInput{ServiceCode: &service}
		for pair := range slices.Chunk(append(attributes, "regionCode", d.region), 2) {
			input.Filters = append(input.Filters, pricingtypes.Filter{Type: pricingtypes.FilterTypeTermMatch, Field: &pair[0], Value: &pair[1]})
		}
		output, err := d.pricing.GetProducts(ctx, input)
		if err != nil {
			return 0, judge(err)
		}
		for _, text := range output.PriceList {
			var product struct {
				Terms struct {
					OnDemand map[string]struct {
						PriceDimensions map[string]struct{ PricePerUnit struct{ USD string } }
					}
				}
			}
			if err := json.Unmarshal([]byte(text), &product); err != nil {
				return 0, err
			}
			for _, term := range product.Terms.OnDemand {
				for _, dimension := range term.PriceDimensions {
					if price, _ := strconv.ParseFloat(dimension.PricePerUnit.USD, 64); price > 0 {
						return price, nil
					}
				}
			}
		}
		return 0, fmt.Errorf("AWS lists no price for %v", attributes)
	})
}

// standardFamily matches the types that count towards the Standard On-Demand quota.
var standardFamily = regexp.MustCompile(`^([acdhimrtz]|im|is)\d`)

func (d *driver) CheckQuota(ctx context.Context, demand cloud.Demand) error {
	wanted, used := 0, 0
	for _, size := range demand.Sizes {
		if standardFamily.MatchString(size.Name) {
			wanted += size.CPUs
		}
	}
	instances, err := d.instances(ctx, filter("instance-state-name", "pending", "running"))
	if err != nil {
		return err
	}
	for _, instance := range instances {
		if cpu := instance.CpuOptions; cpu != nil && instance.InstanceLifecycle == "" && standardFamily.MatchString(string(instance.InstanceType)) {
			used += int(sdk.ToInt32(cpu.CoreCount) * sdk.ToInt32(cpu.ThreadsPerCore))
		}
	}
	if err := d.within(ctx, "L-1216C47A", "standard On-Demand vCPUs", used, wanted); err != nil || demand.Addresses <= 0 {
		return err
	}
	addresses, err := d.ec2.DescribeAddresses(ctx, &ec2.DescribeAddressesInput{})
	if err != nil {
		return judge(err)
	}
	return d.within(ctx, "L-0263D0A3", "Elastic IPs", len(addresses.Addresses), demand.Addresses)
}

// within passes a quota that cannot be read, which EC2 itself still enforces.
func (d *driver) within(ctx context.Context, code, what string, used, wanted int) error {
	output, err := d.quotas.GetServiceQuota(ctx, &servicequotas.GetServiceQuotaInput{ServiceCode: new("ec2"), QuotaCode: &code})
	if err == nil && output.Quota != nil && output.Quota.Value != nil && wanted > 0 && float64(used+wanted) > *output.Quota.Value {
		return cloud.Refuse("the AWS account's quota in %s is %.0f %s; it uses %d, and this adds %d; ask for more of %s in Service Quotas", d.region, *output.Quota.Value, what, used, wanted, code)
	}
	return nil
}
