package cloudtest

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
)

var (
	instanceTypes = []size{{"m6i.large", 2, 8, 0, 0.096}, {"c6i.large", 2, 4, 0, 0.085}, {"t3.small", 2, 2, 0, 0.0208}}
	zones         = []string{"us-east-1a", "us-east-1b", "us-east-1c", "us-east-1e", "us-east-1f"} // e offers no type, and f takes no subnet
	prefixes      = map[kind]string{
		server: "i", image: "ami", address: "eipalloc", network: "vpc", subnet: "subnet", gateway: "igw", firewall: "sg", key: "key", volume: "vol", snapshot: "snap",
	}
)

const stockAMI = "ami-00000000000000000"

func idOf(it *thing) string { return fmt.Sprintf("%s-%017d", prefixes[it.kind], it.id) }

func numberIn(id string) int { return number(id[strings.LastIndex(id, "-")+1:]) }

// row is a listed thing, and its value for each filter that its call has.
type row struct {
	shown  object
	facets map[string]string
}

func (a *aws) describe(what string, q query) (object, apiError) {
	var set string
	var rows []row
	switch what {
	case "AvailabilityZones":
		set = "availabilityZoneInfo"
		for _, zone := range zones {
			rows = append(rows, row{object{"zoneName": zone}, map[string]string{"state": "available", "zone-type": "availability-zone"}})
		}
	case "InstanceTypes":
		set = "instanceTypeSet"
		for _, s := range instanceTypes {
			rows = append(rows, row{object{
				"instanceType": s.name, "processorInfo": object{"supportedArchitectures": []string{"x86_64"}},
				"vCpuInfo": object{"defaultVCpus": s.cpus}, "memoryInfo": object{"sizeInMiB": s.gb << 10},
			}, map[string]string{"instance-type": s.name}})
		}
	case "InstanceTypeOfferings":
		set = "instanceTypeOfferingSet"
		for _, s := range instanceTypes {
			for _, zone := range zones[:3] {
				rows = append(rows, row{object{"instanceType": s.name, "location": zone}, map[string]string{"instance-type": s.name}})
			}
		}
	case "RouteTables":
		set = "routeTableSet"
		for _, vpc := range a.listed(network) {
			routes := []object{{"destinationCidrBlock": "10.77.0.0/16"}}
			if vpc.text != "" {
				routes = append(routes, object{"destinationCidrBlock": vpc.text})
			}
			rows = append(rows, row{object{"routeTableId": fmt.Sprint("rtb-", vpc.id), "routeSet": routes}, map[string]string{"vpc-id": idOf(vpc), "association.main": "true"}})
		}
	default:
		listing, known := map[string]struct {
			kind kind
			set  string
		}{
			"Instances": {server, "reservationSet"}, "Images": {image, "imagesSet"}, "Addresses": {address, "addressesSet"}, "Vpcs": {network, "vpcSet"},
			"Subnets": {subnet, "subnetSet"}, "InternetGateways": {gateway, "internetGatewaySet"}, "SecurityGroups": {firewall, "securityGroupInfo"},
			"KeyPairs": {key, "keySet"}, "Volumes": {volume, "volumeSet"}, "Snapshots": {snapshot, "snapshotSet"},
		}[what]
		if !known {
			return nil, "InvalidAction"
		}
		set = listing.set
		things := a.listed(listing.kind)
		if slices.Contains(q.texts("Owner"), "136693071363") {
			things = []*thing{{kind: image, name: "debian-13-amd64-20261201-2000", state: running, size: size{disk: 8}}}
		}
		for _, it := range things {
			if ids := q.texts("ImageId"); ids == nil || slices.Contains(ids, idOf(it)) {
				rows = append(rows, a.show(it))
			}
		}
	}
	shown := render(rows, func(r row) object {
		for _, filter := range q.each("Filter") {
			value, known := r.facets[filter.text("Name")]
			if !known && !strings.HasPrefix(filter.text("Name"), "tag:") {
				a.t.Errorf("Describe%s has no filter %s", what, filter.text("Name"))
			}
			if !slices.ContainsFunc(filter.texts("Value"), func(pattern string) bool {
				matches, _ := path.Match(pattern, value)
				return matches
			}) {
				return nil
			}
		}
		return r.shown
	})
	if what == "Addresses" || what == "KeyPairs" || what == "AvailabilityZones" { // which have no pages
		return object{set: shown}, ""
	}
	page := cmp.Or(number(q.text("NextToken")), 1)
	shown, more := a.cut(shown, page, cmp.Or(number(q.text("MaxResults")), 1000))
	if more {
		return object{set: shown, "nextToken": strconv.Itoa(page + 1)}, ""
	}
	return object{set: shown}, ""
}

func (a *aws) show(it *thing) row {
	facets, id := map[string]string{}, idOf(it)
	tags := render(slices.Sorted(maps.Keys(it.labels)), func(name string) object {
		facets["tag:"+name] = it.labels[name]
		return object{"key": name, "value": it.labels[name]}
	})
	var vpc string
	if len(it.uses) > 0 {
		vpc = idOf(&thing{kind: network, id: it.uses[0]})
	}
	switch it.kind {
	case server:
		state := []string{"pending", "running", "stopping", "stopped", "shutting-down"}[it.state]
		facets["instance-state-name"] = state
		instance := object{
			"instanceId": id, "instanceType": it.size.name, "instanceState": object{"name": state}, "amiLaunchIndex": it.launchIndex, "launchTime": stamp(it.created),
			"privateIpAddress": it.private, "cpuOptions": object{"coreCount": it.size.cpus / 2, "threadsPerCore": 2}, "tagSet": tags,
		}
		if it.state == running {
			instance["ipAddress"] = it.public
		}
		return row{object{"instancesSet": []object{instance}}, facets}
	case image:
		facets["name"], facets["state"] = it.name, []string{"pending", "available"}[it.state]
		return row{object{
			"imageId": id, "imageState": facets["state"], "description": it.text, "creationDate": stamp(it.created), "rootDeviceName": "/dev/xvda", "tagSet": tags,
			"blockDeviceMapping": []object{{"deviceName": "/dev/xvda", "ebs": object{"volumeSize": it.size.disk}}},
		}, facets}
	case address:
		shown := object{"allocationId": id, "publicIp": it.public}
		if s := a.byID(server, it.owner); s != nil {
			shown["instanceId"], shown["associationId"] = idOf(s), fmt.Sprint("eipassoc-", it.id)
		}
		return row{shown, facets}
	case subnet:
		facets["vpc-id"], facets["availability-zone"] = vpc, it.zone
		return row{object{"subnetId": id, "vpcId": vpc, "availabilityZone": it.zone}, facets}
	case gateway:
		return row{object{"internetGatewayId": id, "attachmentSet": render(it.uses, func(int) object { return object{"vpcId": vpc} })}, facets}
	case firewall:
		facets["vpc-id"], facets["group-name"] = vpc, it.name
		return row{object{"groupId": id, "ipPermissions": render(it.ports, func(port int) object { return object{"ipProtocol": "tcp", "fromPort": port} })}, facets}
	case key:
		facets["key-name"] = it.name
		return row{object{"keyName": it.name}, facets}
	default:
		return row{object{map[kind]string{network: "vpcId", volume: "volumeId", snapshot: "snapshotId"}[it.kind]: id}, facets}
	}
}
