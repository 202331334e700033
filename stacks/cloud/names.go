package cloud

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/stacks"
)

// BuilderRole is the role of a server that an image is made on.
const BuilderRole topology.Role = "builder"

// Prefix starts the name of everything but servers.
func Prefix(owner stacks.Owner) string { return "primetime-" + owner.ID }

// NameValue is the value of NameLabel. A name and an environment together could be too long for a label.
func NameValue(owner stacks.Owner) string {
	return shortName(owner) + "-" + nodeapi.Fingerprint(owner.Name, owner.Environment)
}

// Labels marks a resource as the fleet's.
func Labels(owner stacks.Owner) map[string]string {
	return map[string]string{FleetLabel: owner.ID, NameLabel: NameValue(owner)}
}

func shortName(owner stacks.Owner) string {
	return strings.TrimRight(owner.Name[:min(len(owner.Name), 12)], "-")
}

// serverName says all that is needed to adopt a server, as in shop-web-3.web-0.f1e2e3d4c5b6a. The f keeps
// the last label from being all digits.
func serverName(owner stacks.Owner, spec stacks.MachineSpec) string {
	return fmt.Sprintf("%s-%s-%d.%s-%d.f%s", shortName(owner), spec.Label(), spec.Index, spec.Role, spec.Incarnation, owner.ID)
}

var serverNames = regexp.MustCompile(`-([a-z0-9]+)-(\d+)\.([a-z]+)-(\d+)\.[0-9a-f]+$`)

func parseServerName(owner stacks.Owner, name string) (spec stacks.MachineSpec, ok bool) {
	parts := serverNames.FindStringSubmatch(name)
	if parts == nil {
		return spec, false
	}
	group := topology.Group{Role: topology.Role(parts[3])}
	if parts[1] != parts[3] {
		group.Service = parts[1]
	}
	index, _ := strconv.Atoi(parts[2])
	spec.Node = group.Node(owner.Name, index)
	spec.Incarnation, _ = strconv.Atoi(parts[4])
	return spec, true
}
