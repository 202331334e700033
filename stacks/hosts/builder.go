package hosts

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/shell"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/stacks"
	"github.com/primetime-cli/primetime/templates"
)

const buildDir = nodeapi.ClaimDir + "/build"

type images struct{ *provider }

func (p *provider) Images() stacks.Images { return images{p} }

func (images) Architecture() string                      { return "amd64" }
func (images) Method() stacks.Method                     { return stacks.InPlace }
func (images) Has(context.Context, string) (bool, error) { return false, nil }

func (images) List(context.Context, ...string) ([]stacks.Image, error) { return []stacks.Image{}, nil }

func (i images) Prune(ctx context.Context, _ ...string) ([]stacks.Image, error) { return i.List(ctx) }

// builder is a web host that has the packages, with empty folders mounted over the node's own.
type builder struct {
	*provider
	host config.Host
}

func (i images) StartBuilder(ctx context.Context, system string, identity stacks.Identity) (stacks.Builder, error) {
	script := fmt.Appendf(nil, "set -eu\ngrep -qx %s %s\nrm -rf %s\numask 022\nmkdir -p %[3]s/app %[3]s/state %[3]s/config %s\n%s", system, nodeapi.SystemFile, buildDir, nodeapi.StateDir,
		templates.Render(templates.Door{Door: buildDir + "/door", HostKey: shell.Join(string(identity.HostKey)), AuthorizedKey: shell.Join(string(identity.AuthorizedKey))}))
	failures := errors.New("no web host that answers has the packages to run app.build")
	for _, h := range i.find(ctx, func(h host) bool { return i.ours(h) && h.claim.Node.Role == topology.Web }) {
		_, err := i.run(ctx, h.Host, script)
		if err == nil {
			return builder{i.provider, h.Host}, nil
		}
		failures = errors.Join(failures, err)
	}
	return nil, failures
}

func (b builder) Dial(ctx context.Context) (net.Conn, error) {
	inside := fmt.Sprintf("mount --bind %s/app %s && mount --bind %[1]s/state %[3]s && mount --bind %[1]s/config %[4]s && %s",
		buildDir, nodeapi.AppDir, nodeapi.StateDir, nodeapi.ConfigDir, sshd(buildDir+"/door"))
	return b.dial(ctx, b.host, shell.Join("exec", "nice", "unshare", "--mount", "sh", "-c", inside))
}

func (builder) Snapshot(context.Context, string, string) error { return errors.ErrUnsupported }

func (b builder) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	_, err := b.run(ctx, b.host, []byte("rm -rf "+buildDir))
	return err
}
