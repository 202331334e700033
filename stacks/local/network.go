//go:build linux

package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/primetime-cli/primetime/internal/container"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/stacks"
)

// Every fleet uses 10.77.0.0/16, each in a namespace of its own with no route out.
const (
	bridgeName  = "fleet"
	bridgeHost  = 1
	networkFile = "network.json"
)

func address(host int) *net.IPNet {
	return &net.IPNet{IP: net.IPv4(10, 77, byte(host>>8), byte(host)).To4(), Mask: net.CIDRMask(16, 32)}
}

// hostNumber gives each role a block of addresses. A named group's nodes use serviceHost.
func hostNumber(node topology.Node) int {
	return map[topology.Role]int{topology.Balancer: 1, topology.DB: 2, topology.Redis: 3, topology.Memcached: 4, topology.Web: 16}[node.Role]<<8 + node.Index
}

// serviceHost gives each named group the next free block, for good.
func (p *Provider) serviceHost(node topology.Node) (int, error) {
	const firstBlock, blockSize = 32 << 8, 512
	p.blocks.Lock()
	defer p.blocks.Unlock()
	file := filepath.Join(p.dir(), "services.json")
	services, _ := readJSON[[]string](file) // there is none at first
	if !slices.Contains(services, node.Service) {
		services = append(services, node.Service)
	}
	host := firstBlock + blockSize*slices.Index(services, node.Service) + node.Index
	if host >= 1<<16-1 {
		return 0, errors.New("the fleet's network has no addresses left for another named group of nodes")
	}
	return host, writeJSON(file, services)
}

// hardwareAddress follows the IP address, so that neighbours' caches stay right when a machine restarts.
func hardwareAddress(host int) net.HardwareAddr { return append([]byte{2, 0}, address(host).IP...) }

// namespace is the path that keeps a fleet's network namespace alive.
type namespace string

func (p *Provider) namespace() namespace { return namespace("/run/primetime/" + p.id + ".net") }

func (n namespace) mounted() bool {
	var stat unix.Statfs_t
	return unix.Statfs(string(n), &stat) == nil && stat.Type == unix.NSFS_MAGIC
}

// do runs work inside the namespace. Sockets that it opens stay there.
func (n namespace) do(work func() error) error {
	inside, err := netns.GetFromPath(string(n))
	if err != nil {
		return fmt.Errorf("the fleet's network is down; run `primetime up`: %w", err)
	}
	defer inside.Close()
	runtime.LockOSThread()
	outside, err := netns.Get()
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer outside.Close()
	if err = netns.Set(inside); err == nil {
		err = work()
	}
	if netns.Set(outside) == nil { // otherwise the thread must die with its goroutine
		runtime.UnlockOSThread()
	}
	return err
}

func (n namespace) dial(ctx context.Context, target string, timeout time.Duration) (conn net.Conn, err error) {
	err = n.do(func() error {
		conn, err = (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp4", target)
		return err
	})
	return conn, err
}

type network struct{ *Provider }

// Network returns the fleet's bridge, in its sealed namespace.
func (p *Provider) Network() stacks.Resource[stacks.NetworkSpec, stacks.Network] { return network{p} }

func (n network) Inspect(context.Context, stacks.NetworkSpec) (stacks.Condition, error) {
	return condition(exists(filepath.Join(n.dir(), networkFile)), n.namespace().mounted()), nil
}

func condition(recorded, running bool) stacks.Condition {
	switch {
	case !recorded:
		return stacks.Absent
	case !running:
		return stacks.Partial
	}
	return stacks.Intact
}

func (n network) Ensure(ctx context.Context, spec stacks.NetworkSpec) (stacks.Network, error) {
	made := stacks.Network{}
	if err := writeJSON(filepath.Join(n.dir(), networkFile), spec); err != nil || n.namespace().mounted() {
		return made, err
	}
	// Whatever still runs was attached to the namespace that is gone.
	if err := n.cgroup().Destroy(ctx); err != nil {
		return made, err
	}
	path := string(n.namespace())
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)); err != nil {
		return made, err
	}
	return made, container.OnOwnThread(func() error {
		bridge := &netlink.Bridge{Name: bridgeName, HardwareAddr: hardwareAddress(bridgeHost), TxQLen: -1}
		if err := enterNewNetwork(); err != nil {
			return err
		}
		if err := addLink(bridge, bridgeHost); err != nil {
			return err
		}
		return unix.Mount("/proc/thread-self/ns/net", path, "", unix.MS_BIND, "") // last, so that a mounted one is whole
	})
}

func (n network) Delete(context.Context, stacks.NetworkSpec) error {
	return errors.Join(n.removeNamespace(), os.RemoveAll(filepath.Join(n.dir(), networkFile)))
}

func (p *Provider) removeNamespace() error {
	path := string(p.namespace())
	if p.namespace().mounted() {
		if err := unix.Unmount(path, unix.MNT_DETACH); err != nil {
			return err
		}
	}
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func enterNewNetwork() error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("create a network namespace: %w", err)
	}
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	return netlink.LinkSetUp(loopback)
}

func addLink(link netlink.Link, host int) error {
	if err := netlink.LinkAdd(link); err != nil {
		return fmt.Errorf("add %s: %w", link.Attrs().Name, err)
	}
	return errors.Join(netlink.AddrAdd(link, &netlink.Addr{IPNet: address(host)}), netlink.LinkSetUp(link))
}

// connect moves the calling thread to a new namespace that is plugged in to the fleet's bridge.
func (n namespace) connect(host int) error {
	fleet, err := netns.GetFromPath(string(n))
	if err != nil {
		return err
	}
	defer fleet.Close()
	inFleet, err := netlink.NewHandleAt(fleet, unix.NETLINK_ROUTE)
	if err != nil {
		return fmt.Errorf("the fleet's network is down; run `primetime up`: %w", err)
	}
	defer inFleet.Close()
	portName := fmt.Sprintf("port%d", host)
	if stale, err := inFleet.LinkByName(portName); err == nil {
		_ = inFleet.LinkDel(stale) // the kernel frees a killed machine's link in its own time, perhaps just now
	}
	if err := enterNewNetwork(); err != nil {
		return err
	}
	cable := netlink.NewVeth(netlink.LinkAttrs{Name: "eth0", HardwareAddr: hardwareAddress(host), TxQLen: -1})
	cable.PeerName, cable.PeerNamespace = portName, netlink.NsFd(fleet)
	if err := addLink(cable, host); err != nil {
		return err
	}
	port, portErr := inFleet.LinkByName(portName)
	bridge, bridgeErr := inFleet.LinkByName(bridgeName)
	if err := errors.Join(portErr, bridgeErr); err != nil {
		return err
	}
	return errors.Join(inFleet.LinkSetMaster(port, bridge), inFleet.LinkSetUp(port))
}
