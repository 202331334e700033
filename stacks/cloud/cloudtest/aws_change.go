package cloudtest

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
)

func tagsFor(q query, resourceType string) map[string]string {
	tags := map[string]string{}
	for _, specification := range q.each("TagSpecification") {
		for _, tag := range specification.each("Tag") {
			if specification.text("ResourceType") == resourceType {
				tags[tag.text("Key")] = tag.text("Value")
			}
		}
	}
	return tags
}

// ec2 answers most changes with an empty body, since what they did is learnt by listing.
func (a *aws) ec2(operation string, q query) (object, apiError) {
	if what, found := strings.CutPrefix(operation, "Describe"); found {
		return a.describe(what, q)
	}
	if operation == "RunInstances" {
		return a.run(q)
	}
	if strings.HasSuffix(operation, "Instances") {
		return object{}, a.act(operation, a.byID(server, numberIn(q.texts("InstanceId")[0])), q)
	}
	return object{}, a.change(operation, q)
}

func (a *aws) change(operation string, q query) apiError {
	get := func(k kind, parameter string) *thing { return a.byID(k, numberIn(q.text(parameter))) }
	create := func(resourceType string, it thing) apiError {
		if it.name != "" && a.byName(it.kind, it.name) != nil {
			return "Invalid.Duplicate"
		}
		it.labels = tagsFor(q, resourceType)
		a.add(it)
		return ""
	}
	remove := func(it *thing) apiError {
		if it == nil {
			return "Invalid.NotFound"
		} else if a.inUse(it) || it.kind == gateway && it.uses != nil || it.kind == address && it.owner != 0 {
			return "DependencyViolation"
		}
		a.drop(it)
		return ""
	}
	vpc := []int{numberIn(q.text("VpcId"))}
	switch operation {
	case "ImportKeyPair":
		return create("key-pair", thing{kind: key, name: q.text("KeyName")})
	case "CreateVpc":
		return create("vpc", thing{kind: network})
	case "CreateSubnet":
		if q.text("AvailabilityZone") == zones[4] {
			return "InvalidParameterValue"
		}
		return create("subnet", thing{kind: subnet, name: fmt.Sprint(vpc, q.text("CidrBlock")), zone: q.text("AvailabilityZone"), uses: vpc})
	case "CreateInternetGateway":
		return create("internet-gateway", thing{kind: gateway})
	case "CreateSecurityGroup":
		return create("security-group", thing{kind: firewall, name: q.text("GroupName"), uses: vpc})
	case "AllocateAddress":
		return create("elastic-ip", thing{kind: address, public: a.newAddress()})
	case "AttachInternetGateway":
		get(gateway, "InternetGatewayId").uses = vpc
	case "DetachInternetGateway":
		g := get(gateway, "InternetGatewayId")
		if g.uses == nil {
			return "Gateway.NotAttached"
		}
		g.uses = nil
	case "CreateRoute":
		get(network, "RouteTableId").text = q.text("DestinationCidrBlock")
	case "AuthorizeSecurityGroupIngress":
		g := get(firewall, "GroupId")
		for _, rule := range q.each("IpPermissions") {
			if rule.each("IpRanges")[0].text("CidrIp") == "0.0.0.0/0" {
				g.ports = append(g.ports, number(rule.text("FromPort")))
			}
		}
	case "AssociateAddress":
		eip, s := get(address, "AllocationId"), get(server, "InstanceId")
		if s.state != running && s.state != stopped {
			return "IncorrectInstanceState"
		} else if eip.owner != s.id {
			eip.owner = s.id
			a.renumber(s, eip.public)
		}
	case "DisassociateAddress":
		eip := get(address, "AssociationId")
		if s := a.byID(server, eip.owner); s != nil {
			a.renumber(s, a.newAddress())
		}
		eip.owner = 0
	case "CreateImage":
		if a.byName(image, q.text("Name")) != nil {
			return "InvalidAMIName.Duplicate"
		}
		made := a.capture(get(server, "InstanceId"), thing{name: q.text("Name"), text: q.text("Description"), labels: tagsFor(q, "image")})
		a.add(thing{kind: snapshot, owner: made.id, labels: tagsFor(q, "snapshot")})
	case "DeregisterImage":
		it := get(image, "ImageId")
		if it != nil && q.text("DeleteAssociatedSnapshots") == "true" {
			a.dropOwned(snapshot, it)
		}
		return remove(it)
	case "DeleteKeyPair":
		return remove(a.byName(key, q.text("KeyName")))
	default:
		for parameter, k := range map[string]kind{
			"VpcId": network, "SubnetId": subnet, "InternetGatewayId": gateway, "GroupId": firewall, "AllocationId": address, "VolumeId": volume, "SnapshotId": snapshot,
		} {
			if q.text(parameter) != "" && (strings.HasPrefix(operation, "Delete") || operation == "ReleaseAddress") {
				return remove(get(k, parameter))
			}
		}
		return "InvalidAction"
	}
	return ""
}

func (a *aws) run(q query) (object, apiError) {
	if earlier := a.tokens[q.text("ClientToken")]; earlier != nil {
		return earlier, ""
	}
	card, tags, count := q.each("NetworkInterface")[0], tagsFor(q, "instance"), number(q.text("MaxCount"))
	place, from := a.byID(subnet, numberIn(card.text("SubnetId"))), a.byID(image, numberIn(q.text("ImageId")))
	at := slices.IndexFunc(instanceTypes, func(s size) bool { return s.name == q.text("InstanceType") })
	disk := query(q.each("BlockDeviceMapping")[0]["Ebs"].(object))
	userData, err := base64.StdEncoding.DecodeString(q.text("UserData"))
	switch {
	case err != nil || len(userData) > 16<<10 || len(tags) > 50 || place == nil || at < 0 || from == nil && q.text("ImageId") != stockAMI,
		from != nil && (from.state != running || from.size.disk > number(disk.text("VolumeSize"))),
		a.byName(key, q.text("KeyName")) == nil, a.byID(network, place.uses[0]).text == "": // nothing could reach it
		return nil, "InvalidParameterValue"
	case a.overQuota(count):
		return nil, "VcpuLimitExceeded"
	case place.zone == zones[3]:
		return nil, "Unsupported"
	case a.SoldOut:
		return nil, "InsufficientInstanceCapacity"
	}
	it := thing{labels: tags, size: instanceTypes[at], zone: place.zone, uses: []int{place.uses[0], place.id}}
	it.size.disk = number(disk.text("VolumeSize"))
	for _, id := range card.texts("SecurityGroupId") {
		it.uses = append(it.uses, numberIn(id))
	}
	var instances []object
	for it.launchIndex = range count {
		it.name = tags[fmt.Sprint("primetime-", it.launchIndex)]
		s := a.launch(it, numberIn(q.text("ImageId")), string(userData))
		if root := a.add(thing{kind: volume, labels: tagsFor(q, "volume")}); disk.text("DeleteOnTermination") == "true" {
			root.owner = s.id
		}
		instances = append(instances, object{"instanceId": idOf(s)})
	}
	a.tokens[q.text("ClientToken")] = object{"instancesSet": instances}
	return a.tokens[q.text("ClientToken")], ""
}

func (a *aws) act(operation string, s *thing, q query) apiError {
	switch {
	case s == nil:
		return "InvalidInstanceID.NotFound"
	case operation == "TerminateInstances" && s.state != deleting:
		a.destroy(s)
	case operation == "StopInstances" && s.state == running:
		a.stop(s, q.text("SkipOsShutdown") != "true")
	case operation == "StartInstances" && s.state == stopped:
		if a.find(address, func(eip *thing) bool { return eip.owner == s.id }) == nil {
			a.renumber(s, a.newAddress())
		}
		a.start(s)
	}
	return ""
}
