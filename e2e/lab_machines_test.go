//go:build drills

package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/vishvananda/netns"

	"github.com/primetime-cli/primetime/internal/container"
	"github.com/primetime-cli/primetime/internal/wait"
)

// stockDebian is like a vendor's image: Debian 13 with cloud-init, and root's account locked.
const stockDebian = toolCache + "/stock-debian-13"

func (l *lab) makeStock() {
	const dir = stockDebian
	if _, err := os.Stat(dir); err == nil {
		return
	}
	check(l.t, errors.Join(os.RemoveAll(dir+".new"), os.MkdirAll(toolCache, 0o755)))
	output, err := exec.Command("unshare", "--mount", "mmdebstrap", "--quiet", "--variant=minbase", "--dpkgopt=force-unsafe-io",
		"--include=systemd,systemd-sysv,openssh-server,ca-certificates,cloud-init,sudo", `--customize-hook=cd "$1" &&
		rm -f etc/ssh/ssh_host_* etc/hostname etc/resolv.conf && touch etc/resolv.conf && : >etc/machine-id && chroot . usermod --password '!' root &&
		echo '127.0.0.1 localhost' >etc/hosts && echo 'Acquire::http::Proxy "http://`+aptProxy+`";' >etc/apt/apt.conf.d/proxy &&
		printf 'datasource_list: [NoCloud]\nnetwork: {config: disabled}\n' >etc/cloud/cloud.cfg.d/90-lab.cfg`,
		"trixie", dir+".new", "http://deb.debian.org/debian").CombinedOutput()
	if err != nil {
		l.t.Fatalf("%v\n%s", err, output)
	}
	check(l.t, os.Rename(dir+".new", dir))
}

// machines are containers in a lab that learn who they are from real cloud-init.
type machines struct {
	*lab
	dir    string
	cgroup container.Cgroup

	mu     sync.Mutex
	images map[int][]string
	all    map[int]*machine
}

type machine struct {
	container.Container
	network namespace
	public  string
}

func (l *lab) machines() *machines {
	l.makeStock()
	m := &machines{
		lab: l, dir: l.t.TempDir(), cgroup: container.TopCgroup("primetime-lab-" + rand.Text()),
		images: map[int][]string{0: {stockDebian}}, all: map[int]*machine{},
	}
	l.t.Cleanup(func() {
		check(l.t, m.cgroup.Destroy(context.Background()))
		for _, left := range m.all {
			left.network.Close()
		}
	})
	return m
}

func (m *machines) get(id int) *machine {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.all[id]
}

func (m *machines) Create(id, image int, public, private, userData string, launchIndex int) error {
	network, err := newNamespace()
	if err != nil {
		return err
	}
	name := strconv.Itoa(id)
	m.mu.Lock()
	m.all[id] = &machine{container.Container{
		Dir: filepath.Join(m.dir, name), Name: "unnamed", Layers: m.images[image], Cgroup: m.cgroup.Child(name), Volatile: true,
		Connect: func() error { return netns.Set(network.NsHandle) },
		Args:    []string{"--boot", "--console=passive", "--capability=CAP_NET_ADMIN", "--network-namespace-path=/proc/self/ns/net"},
	}, network, public}
	m.mu.Unlock()
	seed := filepath.Join(m.dir, name, "upper/var/lib/cloud/seed/nocloud")
	return errors.Join(os.MkdirAll(seed, 0o755),
		os.WriteFile(seed+"/user-data", []byte(userData), 0o600),
		os.WriteFile(seed+"/meta-data", fmt.Appendf(nil, "instance-id: i-%d\nlocal-hostname: vendors-name\nlaunch-index: %d\n", id, launchIndex), 0o600),
		m.ip("link add pub%d up master public type veth peer eth0 netns %s\nlink add priv%[1]d up master private type veth peer eth1 netns %[2]s", id, network.path()),
		network.command(context.Background(), "sh", "-c", "echo 1 >/proc/sys/net/ipv4/conf/eth0/promote_secondaries").Run(),
		network.ip("link set lo up\nlink set eth0 up\nlink set eth1 up\naddress add %s/16 dev eth0\naddress add %s/16 dev eth1", public, private))
}

func (m *machines) Start(id int) error {
	it := m.get(id)
	if it == nil { // deleted while it was being made
		return nil
	}
	return errors.Join(os.RemoveAll(it.Dir+"/work"), it.Start(context.Background()))
}

func (m *machines) Stop(id int, gently bool) error {
	it := m.get(id)
	if gently {
		pid, _ := os.ReadFile(string(it.Cgroup.Child("supervisor")) + "/cgroup.procs")
		nspawn, err := strconv.Atoi(strings.TrimSpace(string(pid)))
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		err = errors.Join(syscall.Kill(nspawn, syscall.SIGTERM), wait.Until(ctx, time.Second, func() error {
			if it.Cgroup.Populated() {
				return errors.New("it has not shut down")
			}
			return nil
		}))
		if err != nil {
			return err
		}
	}
	return it.Cgroup.Destroy(context.Background())
}

func (m *machines) Snapshot(id, image int) error {
	it, layer := m.get(id), filepath.Join(m.dir, fmt.Sprint("image-", image))
	m.mu.Lock()
	defer m.mu.Unlock()
	m.images[image] = append([]string{layer}, it.Layers...)
	return os.Rename(it.Dir+"/upper", layer)
}

func (m *machines) Delete(id int) error {
	it := m.get(id)
	m.mu.Lock()
	delete(m.all, id)
	m.mu.Unlock()
	return errors.Join(it.Cgroup.Destroy(context.Background()), m.ip("link delete pub%d\nlink delete priv%[1]d", id), it.network.Close(), os.RemoveAll(it.Dir))
}

func (m *machines) Float(id int, address string, routed bool) error {
	if routed {
		return m.ip("route replace %s/32 via %s", address, m.get(id).public)
	}
	return errors.Join(m.get(id).network.ip("address replace %s/16 dev eth0", address), m.ip("neighbour flush to %s", address))
}

func (m *machines) Withdraw(id int, address string) error {
	if it := m.get(id); it != nil {
		return errors.Join(it.network.ip("address flush dev eth0 to %s/32", address), m.ip("route flush exact %s/32", address))
	}
	return nil
}
