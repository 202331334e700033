//go:build linux

package local

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/google/renameio/v2"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/container"
	"github.com/primetime-cli/primetime/stacks"
)

const (
	machineFile = "machine.json"
	defaultType = "1cpu-1gb"
)

type machines struct{ *Provider }

// Machines returns the fleet's containers.
func (p *Provider) Machines() stacks.Resource[stacks.MachineSpec, stacks.Machine] { return machines{p} }

func (p *Provider) machineDir(name string) string { return filepath.Join(p.dir(), "machines", name) }

func (m machines) Inspect(_ context.Context, spec stacks.MachineSpec) (stacks.Condition, error) {
	return condition(exists(m.machineDir(spec.Name)), m.cgroup().Child(spec.Name).Populated()), nil
}

func (m machines) Ensure(ctx context.Context, spec stacks.MachineSpec) (stacks.Machine, error) {
	dir := m.machineDir(spec.Name)
	if !exists(dir) {
		if err := m.createDisk(spec, dir); err != nil {
			return stacks.Machine{}, err
		}
	}
	machine, err := readJSON[stacks.Machine](filepath.Join(dir, machineFile))
	if err != nil || !m.namespace().mounted() { // adopted after a host restart: `up` powers it on
		return machine, err
	}
	return machine, m.boot(ctx, machine)
}

// createDisk does for a clone what cloud-init does elsewhere.
func (m machines) createDisk(spec stacks.MachineSpec, dir string) (err error) {
	size, plain := config.PlainSize(cmp.Or(spec.Type, defaultType))
	if !plain {
		return fmt.Errorf("%q is not a local machine size", spec.Type)
	}
	identity, machineID := m.identify(spec), make([]byte, 16)
	rand.Read(machineID)
	host := hostNumber(spec.Node)
	if spec.Service != "" {
		if host, err = m.serviceHost(spec.Node); err != nil {
			return err
		}
	}

	draft := filepath.Join(filepath.Dir(dir), ".new-"+spec.Name)
	err = errors.Join(os.RemoveAll(draft), writeJSON(filepath.Join(draft, machineFile), stacks.Machine{
		MachineSpec: spec, Address: address(host).IP.String(), Size: size,
	}))
	upper := filepath.Join(draft, "upper")
	for _, folder := range []struct {
		path string
		mode os.FileMode
	}{{"", 0o755}, {"etc", 0o755}, {"etc/ssh", 0o755}, {"etc/systemd", 0o755}, {"etc/systemd/system", 0o755}, {"root", 0o700}, {"root/.ssh", 0o700}} {
		path := filepath.Join(upper, folder.path)
		err = errors.Join(err, os.Mkdir(path, folder.mode), os.Chmod(path, folder.mode))
	}
	// A container has no disks or devices to set up. These units, and systemd's generators, only slow its boot.
	for _, unit := range []string{"systemd-remount-fs", "systemd-tmpfiles-setup-dev", "systemd-tmpfiles-setup-dev-early"} {
		err = errors.Join(err, os.Symlink("/dev/null", filepath.Join(upper, "etc/systemd/system", unit+".service")))
	}
	write := func(path string, content []byte, mode os.FileMode) error {
		return renameio.WriteFile(filepath.Join(upper, path), content, mode, renameio.WithTempDir(draft), renameio.IgnoreUmask())
	}
	err = errors.Join(err,
		write("etc/hostname", []byte(spec.Name+"\n"), 0o644),
		write("etc/machine-id", fmt.Appendf(nil, "%x\n", machineID), 0o444),
		write("etc/ssh/ssh_host_ed25519_key", identity.HostKey, 0o600),
		write("root/.ssh/authorized_keys", identity.AuthorizedKey, 0o600))
	if err != nil {
		return err
	}
	return os.Rename(draft, dir)
}

func (m machines) Delete(ctx context.Context, spec stacks.MachineSpec) error {
	if err := m.cgroup().Child(spec.Name).Destroy(ctx); err != nil {
		return err
	}
	return discard(m.machineDir(spec.Name))
}

// Powered reports whether the machine has any process.
func (p *Provider) Powered(_ context.Context, machine stacks.Machine) (bool, error) {
	return p.cgroup().Child(machine.Name).Populated() && p.namespace().mounted(), nil
}

// PowerOn boots the machine from its disk.
func (p *Provider) PowerOn(ctx context.Context, machine stacks.Machine) (string, error) {
	return machine.Public, p.boot(ctx, machine)
}

func (p *Provider) boot(ctx context.Context, machine stacks.Machine) error {
	dir, group := p.machineDir(machine.Name), p.cgroup().Child(machine.Name)
	if group.Populated() {
		return nil
	}
	if !exists(dir) {
		return fmt.Errorf("its disk %s is gone; rebuild it with `primetime node replace %s --discard-data`", dir, machine.Name)
	}
	layers, err := layersOf(machine.Image)
	if err != nil {
		return err
	}
	ip := net.ParseIP(machine.Address).To4()
	return container.Container{
		Dir: dir, Name: machine.Name, Layers: layers, Cgroup: group,
		Connect: func() error { return p.namespace().connect(int(ip[2])<<8 | int(ip[3])) },
		Args: []string{
			"--boot", "--console=passive", "--network-namespace-path=/proc/self/ns/net", "--setenv=SYSTEMD_GENERATOR_PATH=/nonexistent",
			"--setenv=SYSTEMD_SECCOMP=0", // nspawn's filter covers the whole node, and the journal's own is slow to compile
		},
	}.Start(ctx)
}

// PowerOff kills every process of the machine at once.
func (p *Provider) PowerOff(ctx context.Context, machine stacks.Machine) error {
	return p.cgroup().Child(machine.Name).Destroy(ctx)
}

// Dial connects from inside the fleet's namespace, so a node's address is never dialled on the real network.
func (p *Provider) Dial(ctx context.Context, machine stacks.Machine) (net.Conn, error) {
	if on, _ := p.Powered(ctx, machine); !on {
		if words := container.LastWords(p.machineDir(machine.Name)); words != "" {
			return nil, fmt.Errorf("%w: %s", stacks.ErrPoweredOff, words)
		}
		return nil, stacks.ErrPoweredOff
	}
	return p.namespace().dial(ctx, net.JoinHostPort(machine.Address, "22"), 3*time.Second)
}

// Admit accepts any fleet that the config's own limits do.
func (*Provider) Admit(context.Context, []stacks.Machine, []stacks.MachineSpec) error { return nil }

// AtOnce keeps the processors busy, and no node waiting for one for long.
func (*Provider) AtOnce() int { return 12 * runtime.NumCPU() }

// Price is nothing.
func (*Provider) Price(context.Context, stacks.MachineSpec) (stacks.Price, error) {
	return stacks.Price{}, nil
}

// Namesakes finds none: any number of local fleets may share a name, and none of them bills.
func (*Provider) Namesakes(context.Context) ([]string, error) { return nil, nil }

// Discover reads the machines' disks.
func (p *Provider) Discover(context.Context) (specs []stacks.MachineSpec, err error) {
	files, _ := fs.Glob(os.DirFS(p.dir()), "machines/[^.]*/"+machineFile)
	for _, file := range files {
		machine, err := readJSON[stacks.Machine](filepath.Join(p.dir(), file))
		if err != nil {
			return nil, err
		}
		specs = append(specs, machine.MachineSpec)
	}
	return specs, nil
}
