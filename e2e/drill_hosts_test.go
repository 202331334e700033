//go:build drills

package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/primetime-cli/primetime/internal/credentials"
)

// estate is hosts as an administrator would hand them over: a user with sudo, a key in an agent, and known_hosts.
type estate struct {
	*machines
	seed    credentials.Seed
	sshDir  string
	entries []string
}

func newEstate(t *testing.T) *estate {
	e := &estate{machines: newLab(t).machines(), seed: credentials.NewSeed(), sshDir: t.TempDir()}
	keyring := agent.NewKeyring()
	key, err := ssh.ParseRawPrivateKey(e.seed.OperatorKey().Private())
	check(t, errors.Join(err, keyring.Add(agent.AddedKey{PrivateKey: key})))
	socket, err := net.Listen("unix", e.sshDir+"/agent")
	check(t, err)
	t.Cleanup(func() { socket.Close() })
	go func() {
		for conn, err := socket.Accept(); err == nil; conn, err = socket.Accept() {
			go func() { _ = errors.Join(agent.ServeAgent(keyring, conn), conn.Close()) }()
		}
	}()
	check(t, os.WriteFile(e.sshDir+"/config", fmt.Appendf(nil, "UserKnownHostsFile %s/known_hosts\nIdentityAgent %[1]s/agent\nIdentityFile none\n", e.sshDir), 0o600))
	return e
}

func hostAddresses(id int) (public, private string) {
	return fmt.Sprint("198.18.1.", id), fmt.Sprint("10.77.1.", id)
}

// enrol returns the next host's number and its user data.
func (e *estate) enrol(role string) (id int, userData string) {
	id = len(e.entries) + 1
	public, private := hostAddresses(id)
	key := e.seed.HostKey("host", id)
	e.entries = append(e.entries, fmt.Sprintf("{address: %s, private: %s, role: %s}", public, private, role))
	known, _ := os.ReadFile(e.sshDir + "/known_hosts")
	check(e.t, os.WriteFile(e.sshDir+"/known_hosts", fmt.Appendf(known, "%s %s", public, key.Public()), 0o600))
	return id, fmt.Sprintf("#cloud-config\nusers: [{name: admin, sudo: 'ALL=(ALL) NOPASSWD:ALL', shell: /bin/bash, ssh_authorized_keys: [%q]}]\nssh_keys: {ed25519_private: %q}\n",
		strings.TrimSpace(string(e.seed.OperatorKey().Public())), key.Private())
}

func (e *estate) add(roles ...string) {
	for _, role := range roles {
		id, userData := e.enrol(role)
		public, private := hostAddresses(id)
		check(e.t, errors.Join(e.Create(id, 0, public, private, userData, 0), e.Start(id)))
	}
}

func (e *estate) try(id int, line string) (string, error) {
	public, _ := hostAddresses(id)
	output, err := e.command(e.t.Context(), "ssh", "-F", e.sshDir+"/config", "-o", "BatchMode=yes", "-o", "ConnectTimeout=10", "admin@"+public, line).CombinedOutput()
	return string(output), err
}

// inventoryOf waits for a host, and lists what an administrator would notice changing.
func (e *estate) inventoryOf(id int) (found []string) {
	eventually(e.t, 8*time.Minute, "a host to answer", func() bool {
		output, err := e.try(id, `sudo cloud-init status --wait >/dev/null 2>&1; hostname; dpkg-query --show --showformat='${Package} ${db:Status-Status}\n' | grep -v not-installed
			cat /etc/hosts /etc/machine-id /etc/ssh/*.pub; getent passwd app
			sudo find /etc/ssh /etc/pam.d /etc/cloud /etc/systemd/system /root /home /srv /opt /usr/local/bin -maxdepth 2 2>/dev/null | grep -v '^sudo:'; sudo ls -d /var/lib/*primetime* /var/lib/mysql 2>/dev/null; true`)
		found = sortedLines(output)
		return err == nil
	})
	return found
}

func (e *estate) provider(more string) string {
	return fmt.Sprintf("{kind: hosts, user: admin, ssh_config: %q, %shosts: [%s]}", e.sshDir+"/config", more, strings.Join(e.entries, ", "))
}

// installDummy is a command that installs a package with one file of settings.
func installDummy(name string) string {
	return fmt.Sprintf(`cd $(mktemp -d) && mkdir -p p/DEBIAN p/etc && touch p/etc/%[1]s.own && echo /etc/%[1]s.own >p/DEBIAN/conffiles &&
		printf 'Package: %[1]s\nVersion: 0\nArchitecture: amd64\nMaintainer: -\nDescription: -\n' >p/DEBIAN/control &&
		dpkg-deb -b p p.deb && sudo flock /run/primetime-install.lock dpkg -i p.deb`, name)
}

func TestDrillProviderHosts(t *testing.T) {
	e := newEstate(t)
	e.add("balancer", "db", "web", "web", "gate")
	e.entries = e.entries[:4]
	e.inventoryOf(5)
	e.inventoryOf(1)
	_, err := e.try(1, installDummy("haproxy")+" && sudo dpkg --remove haproxy") // and not purged
	check(t, err)
	var before [][]string
	for id := 1; id <= 4; id++ {
		before = append(before, e.inventoryOf(id))
	}
	g := ground{provider: e.provider("jump: admin@198.18.1.5, "), widest: 2, standby: true}
	f := newSuiteFleet(t, g)
	f.lab = e.lab

	_, err = e.try(2, "sudo mkdir /var/lib/mysql")
	check(t, err)
	f.expect(1, words("up"), "it has its own /var/lib/mysql")
	_, err = e.try(2, "sudo rmdir /var/lib/mysql && sudo systemd-run --unit=second-door -p RuntimeDirectory=second-door /usr/sbin/sshd -D -p 22000 && sleep 1")
	check(t, err)
	f.expect(1, words("up"), "listens on port 22000")
	_, err = e.try(2, "sudo systemctl stop second-door")
	check(t, err)

	t.Log("the administrator installs a package between two attempts")
	f.write("primetime.yaml", strings.Replace(string(must(os.ReadFile(f.path("primetime.yaml")))), "  build:", "  setup: test -e /run/may-pass\n  build:", 1))
	f.expect(1, words("up"))
	for id := 1; id <= 4; id++ {
		_, err = e.try(id, installDummy("theirs")+" && sudo touch /run/may-pass")
		check(t, err)
	}

	conform(f, g)
	f.expectSealed()
	f.expect(3, words("scale 3"), "no host is free for suite-web-3")
	finishSuite(f)
	for i := range before {
		_, err = e.try(i+1, "dpkg --status theirs && sudo dpkg --purge theirs")
		check(t, err)
		same(t, fmt.Sprint("host ", i+1), e.inventoryOf(i+1), before[i])
	}
}

// TestDrillExportedDisk runs the sample shop's web node in QEMU, which is given nothing but the disk and a seed.
func TestDrillExportedDisk(t *testing.T) {
	e, scratch := newEstate(t), t.TempDir()
	f := newProject(t, "shop", "../examples/shop")
	disk := filepath.Join(scratch, "shop.qcow2")
	f.run("image", "export", "--format", "qcow2", "--output", disk)

	id, userData := e.enrol("web")
	public, private := hostAddresses(id)
	for name, text := range map[string]string{
		"user-data": userData, "meta-data": "instance-id: " + rand.Text() + "\nlocal-hostname: virtual\n",
		"network-config": fmt.Sprintf("version: 2\nethernets:\n  a: {match: {macaddress: '52:54:00:00:00:01'}, addresses: [%s/16]}\n"+
			"  b: {match: {macaddress: '52:54:00:00:00:02'}, addresses: [%s/16]}\n", public, private),
	} {
		check(t, errors.Join(os.MkdirAll(scratch+"/seed", 0o700), os.WriteFile(scratch+"/seed/"+name, []byte(text), 0o600)))
	}
	check(t, exec.Command("genisoimage", "-quiet", "-output", scratch+"/seed.iso", "-volid", "cidata", "-joliet", "-rock", scratch+"/seed").Run())
	check(t, e.ip("tuntap add vm0 mode tap\ntuntap add vm1 mode tap\nlink set vm0 up master public\nlink set vm1 up master private"))
	running, powerOff := context.WithCancel(context.Background())
	qemu := e.command(running, "qemu-system-x86_64", "-accel", "tcg", "-m", "1536", "-nodefaults", "-display", "none", "-serial", "file:"+scratch+"/console",
		"-drive", "if=virtio,cache=unsafe,format=qcow2,file="+disk, "-drive", "if=virtio,format=raw,file="+scratch+"/seed.iso", "-device", "virtio-rng-pci",
		"-nic", "tap,ifname=vm0,script=no,downscript=no,model=virtio-net-pci,mac=52:54:00:00:00:01",
		"-nic", "tap,ifname=vm1,script=no,downscript=no,model=virtio-net-pci,mac=52:54:00:00:00:02")
	qemu.Stderr = os.Stderr
	check(t, qemu.Start())
	t.Cleanup(func() {
		powerOff()
		if _ = qemu.Wait(); t.Failed() {
			console, _ := os.ReadFile(scratch + "/console")
			t.Logf("%s", console[max(0, len(console)-3000):])
		}
	})
	began := time.Now()
	e.add("balancer", "db")
	before := e.inventoryOf(id)
	t.Logf("the disk booted in %.0f s", time.Since(began).Seconds())
	e.inventoryOf(2)
	e.inventoryOf(3)

	settings, err := os.ReadFile(f.path("primetime.yaml"))
	check(t, err)
	f.write("primetime.yaml", string(settings)+smallest+"timeouts: {step: 5m}\nprovider: "+e.provider("")+"\n")
	f.lab = e.lab
	f.up()
	f.run("go-live", "--yes")
	equal(t, "what the web node runs on", f.sh("web-1", "systemd-detect-virt; grep -o BOOT_IMAGE /proc/cmdline"), "qemu\nBOOT_IMAGE")
	ada := f.visitor()
	contains(t, ada.get("/").body, "Unspillable Mug")
	ada.post("/login", url.Values{"email": {"ada@example.com"}})
	contains(t, ada.post("/checkout", url.Values{"product": {"3"}}).body, "Order #1 ")
	f.awaitMail(time.Minute, "Your order #1")
	finishSuite(f)
	same(t, "the virtual machine", e.inventoryOf(id), before)
}
