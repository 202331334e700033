package roles

import (
	"crypto/sha256"
	"encoding/base32"
	"encoding/pem"
	"fmt"
	"path"
	"slices"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/templates"
)

const (
	// hubs is how many web nodes every other one exchanges files with. A full mesh would grow with the square.
	hubs = 3
	// deviceBatch is how many nodes a hub is told of at a time, so that few scales restart it.
	deviceBatch = 32
)

var mainWeb = topology.Group{Role: topology.Web}

// IsHub reports whether the other web nodes get their shared files from this one.
func (f Fleet) IsHub(node topology.Node) bool {
	return len(f.Config.App.Shared) > 0 && node.Group == mainWeb && node.Index <= hubs
}

// sharedFiles has Syncthing keep app.shared the same on every web node.
func (n Node) sharedFiles() []nodeapi.Service {
	if len(n.Config.App.Shared) == 0 {
		return nil
	}
	known := topology.Counts{mainWeb: hubs}
	for group, count := range n.Counts {
		if n.IsHub(n.Node) && group.Role == topology.Web {
			known[group] = (count/deviceBatch + 1) * deviceBatch
		}
	}
	nodes := known.Nodes(n.Config.Name)
	if !slices.Contains(nodes, n.Node) {
		nodes = append(nodes, n.Node)
	}
	settings := templates.Syncthing{
		Folder: path.Join(nodeapi.KeptDir, nodeapi.SharedFolder), Listen: fmt.Sprintf("%s:%d", n.Address, nodeapi.SyncthingPort),
		Socket: nodeapi.SyncthingSocket, Key: nodeapi.SyncthingKey,
	}
	for _, node := range nodes {
		certificate, _ := n.Seed.Certificate(node.Name)
		block, _ := pem.Decode(certificate)
		digest := sha256.Sum256(block.Bytes)
		device := templates.Device{ID: base32.StdEncoding.WithPadding(base32.NoPadding).EncodeToString(digest[:]), Name: node.Name}
		if n.IsHub(node) && node != n.Node {
			device.Address = fmt.Sprintf("tcp4://%s:%d", node.Name, nodeapi.SyncthingPort)
		}
		settings.Devices = append(settings.Devices, device)
	}
	certificate, key := n.Seed.Certificate(n.Name)
	return []nodeapi.Service{daemon(nodeapi.SharedUnit, templates.Unit{Description: "Syncthing, for app.shared", Settings: []string{
		"ExecStart=" + nodeapi.Program + " shared", "SyslogIdentifier=syncthing",
	}}, nodeapi.Restart,
		public(nodeapi.SyncthingDir+"/config.xml", settings),
		nodeapi.File{Path: nodeapi.SyncthingDir + "/cert.pem", Mode: publicMode, Content: certificate},
		nodeapi.File{Path: nodeapi.SyncthingDir + "/key.pem", Mode: privateMode, Content: key})}
}
