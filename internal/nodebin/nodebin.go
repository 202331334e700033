// Package nodebin carries primetime-node inside the CLI, so that any host can put it on a Linux node.
package nodebin

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"fmt"

	"github.com/primetime-cli/primetime/internal/nodeapi"
)

//go:embed dist
var dist embed.FS

// Program is primetime-node for one architecture.
type Program struct {
	Version string
	Gzipped []byte
}

// For returns the program for an architecture, as Go names it.
func For(architecture string) (Program, error) {
	gzipped, err := dist.ReadFile("dist/" + architecture + ".gz")
	if err != nil {
		return Program{}, fmt.Errorf("this CLI was built without primetime-node for %s; build it with `make build`", architecture)
	}
	digest := sha256.Sum256(gzipped)
	return Program{hex.EncodeToString(digest[:8]), gzipped}, nil
}

// Path is where the program goes on a node. Each version has its own, so a CLI never calls another's.
func (p Program) Path() string { return nodeapi.ProgramsDir + "/" + p.Version }
