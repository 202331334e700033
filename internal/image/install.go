package image

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/plan"
	"github.com/primetime-cli/primetime/internal/remote"
	"github.com/primetime-cli/primetime/internal/tree"
	"github.com/primetime-cli/primetime/stacks"
	"github.com/primetime-cli/primetime/templates"
)

const maxSetupBytes = 16 << 20

// Installation stands in for an image where machines cannot be cloned. The fleet keeps it, so that a node added
// later gets what the others got.
type Installation struct {
	System  string   `json:"system"`
	Scripts []string `json:"scripts"`
	Setup   []byte   `json:"setup"` // app.setup's files, as a tar
}

// Installation returns nil if the provider has images.
func (r *Recipe) Installation() (*Installation, error) {
	if r.images.Method() != stacks.InPlace {
		return nil, nil
	}
	installation := &Installation{System: r.System}
	for _, l := range r.layers[:len(r.layers)-1] {
		if installation.Scripts = append(installation.Scripts, l.inPlace); l.label != setupLabel {
			continue
		}
		var archive bytes.Buffer
		if err := tree.Pack(&archive, r.source.Dir, l.files); err != nil {
			return nil, err
		}
		if installation.Setup = archive.Bytes(); archive.Len() > maxSetupBytes {
			return nil, fault.Usage("the files of app.setup are over the limit of %d MiB for this provider; have it download the large ones", maxSetupBytes>>20)
		}
	}
	return installation, nil
}

// Run can be repeated. It installs nothing on a machine that was cloned from an export of the same system.
func (i *Installation) Run(ctx context.Context, host *remote.Host, say plan.Say) error {
	note := templates.Note{Dir: nodeapi.ClaimDir, System: i.System}
	var baked strings.Builder
	if err := host.Run(ctx, remote.Command{Line: string(templates.Render(note)), Stdout: &baked}); err != nil {
		return fmt.Errorf("list its packages: %w", err)
	}
	var err error
	if strings.TrimSpace(baked.String()) != i.System {
		err = i.install(ctx, host, say)
	}
	note.After, note.Failed = true, err != nil
	return cmp.Or(err, host.Script(ctx, string(templates.Render(note)), nil))
}

func (i *Installation) install(ctx context.Context, host *remote.Host, say plan.Say) error {
	if i.Setup != nil {
		if err := unpackSetup(ctx, host, bytes.NewReader(i.Setup)); err != nil {
			return err
		}
	}
	for _, script := range i.Scripts {
		if err := runNarrated(ctx, host, script, say); err != nil {
			return err
		}
	}
	return nil
}
