package fleet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/shell"
	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/userfs"
)

// DatabaseShell returns the node and the line that open the app's database, as the app's user.
func (f *Fleet) DatabaseShell(ctx context.Context, shard string, args []string) (node, line string, err error) {
	cluster, err := f.cluster(shard)
	if err != nil {
		return "", "", err
	}
	node, facts, err := f.writer(ctx, cluster)
	if facts.AppLocked {
		return "", "", fault.Refused("the app's user is shut out while the site is closed; look at the data as root, with `primetime ssh %s` and then `mariadb`", node)
	}
	return node, shell.Join(append([]string{"mariadb", "--defaults-extra-file=" + nodeapi.AppLoginFile, "--max-allowed-packet=1G"}, args...)...), err
}

// Task returns the node and the line that run a command in the live release, as the app.
func (f *Fleet) Task(ctx context.Context, node, command string) (name, line string, err error) {
	if f.state().Exported {
		f.warn("`db export --final` has closed the site, so the app's user is shut out of the database")
	}
	name, err = f.liveNode(ctx, node)
	return name, "exec " + shell.Join(f.program.Path(), "task", command), err
}

// DialSSH opens a raw connection to a node's SSH port.
func (f *Fleet) DialSSH(ctx context.Context, name string) (net.Conn, error) {
	machine, err := f.Node(name)
	if err != nil {
		return nil, err
	}
	conn, err := f.dial(ctx, machine)
	return conn, about(machine.Name, err)
}

// SSHConfig writes the fleet's login key and host keys outside the project, and returns an OpenSSH config that
// uses them. proxy is a command that, given a node's name, connects its standard streams to that node.
func (f *Fleet) SSHConfig(proxy []string) (string, error) {
	seed := f.state().Seed
	key, knownHosts := filepath.Join(f.store.PrivateDir(), "id_ed25519"), filepath.Join(f.store.PrivateDir(), "known_hosts")
	literal := strings.NewReplacer("%", "%%").Replace
	var known []byte
	var text strings.Builder
	for _, machine := range f.Inventory().Machines {
		known = fmt.Appendf(known, "%s %s", machine.Name, seed.HostKey(machine.Name, machine.Incarnation).Public())
		fmt.Fprintf(&text, "Host %s\n  User root\n  IdentityFile %q\n  IdentitiesOnly yes\n  UserKnownHostsFile %q\n  StrictHostKeyChecking yes\n  ProxyCommand %s %[1]s\n\n",
			machine.Name, literal(key), literal(knownHosts), literal(shell.Join(proxy...)))
	}
	return text.String(), errors.Join(userfs.MkdirAll(f.store.PrivateDir(), 0o700), userfs.WriteFile(key, seed.OperatorKey().Private()), userfs.WriteFile(knownHosts, known))
}

// KeepSSHConfig puts it beside the keys that it names.
func (f *Fleet) KeepSSHConfig(text string) (path string, err error) {
	path = filepath.Join(f.store.PrivateDir(), "ssh_config")
	return path, userfs.WriteFile(path, []byte(text))
}

// Roster lists the nodes that a fleet is meant to have. It asks no provider, and so needs no root.
func Roster(location store.Location) ([]topology.Node, error) {
	var r record
	s, err := store.Open(location)
	if err == nil {
		err = s.Require(recordFile, &r)
	}
	if err != nil {
		return nil, err
	}
	return goal{settings: r.Settings, web: r.Web}.counts().Nodes(r.Settings.Config.Name), nil
}
