//go:build drills

package e2e

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks/cloud/cloudtest"
)

func TestDrillProviderLocal(t *testing.T) {
	g := ground{provider: "{kind: local}", widest: 3, power: true}
	f := newSuiteFleet(t, g)
	conform(f, g)
	finishSuite(f)
}

func TestDrillProviderHetzner(t *testing.T)      { onCloud(t, config.Hetzner, 3) }
func TestDrillProviderDigitalOcean(t *testing.T) { onCloud(t, config.DigitalOcean, 3) }

// The second and the fifth web node share a zone, and so one launch.
func TestDrillProviderAWS(t *testing.T) { onCloud(t, config.AWS, 5) }

// expectSealed dials, from outside, every port that anything on a node listens on.
func (f *fleet) expectSealed() {
	for _, node := range f.status().Nodes {
		address, open := find(f.t, `(198\.18\.[\d.]+)/16`, f.sh(node.Name, "ip -o address")), sync.Map{}
		_ = wait.Each(sortedLines(f.sh(node.Name, "ss -Hltn")), func(listener string) error {
			port := words(listener)[3][strings.LastIndexByte(words(listener)[3], ':'):]
			if conn, err := f.lab.dial(address + port); err == nil {
				open.Store(port, conn.Close())
			}
			return nil
		})
		var ports []string
		for port := range open.Range {
			ports = append(ports, fmt.Sprint(port))
		}
		same(f.t, "what answers outside "+node.Name, ports, words(":22"+map[string]string{"balancer": " :80"}[node.Role]))
	}
}

func onCloud(t *testing.T, kind config.ProviderKind, widest int) {
	l := newLab(t)
	world := cloudtest.Start(t, kind, l.listen("127.0.0.1:0"), l.machines(), cloudtest.Conditions{Quota: 10, Latency: 20 * time.Millisecond, Action: 300 * time.Millisecond})
	empty := world.Things()
	g := ground{provider: fmt.Sprintf("{kind: %s}", kind), widest: widest, standby: true, billed: true, power: true}
	f := newSuiteFleet(t, g)
	f.lab, f.env = l, world.Env
	servers := func(count int) func() bool { return func() bool { return len(world.Servers()) == count } }

	f.killWhen("a builder", servers(1), "up")
	conform(f, g)
	equal(t, "servers", len(world.Servers()), 3)
	// The stand-in does not filter, so this is the nodes' own firewall.
	f.expectSealed()

	t.Log("the night needs no cloud API")
	f.env = append(slices.Clone(world.Env), "HCLOUD_TOKEN=revoked", "DIGITALOCEAN_TOKEN=revoked", "AWS_ACCESS_KEY_ID=revoked")
	f.run("emergency", "on")
	f.run("emergency", "off")
	f.expectShape(1, 1, 1)
	f.env = world.Env

	t.Log("another laptop starts no twin")
	stranger := *f
	stranger.dir, stranger.home = t.TempDir(), t.TempDir()
	check(t, errors.Join(os.CopyFS(stranger.dir, os.DirFS(f.dir)), os.RemoveAll(stranger.path(".primetime"))))
	stranger.expect(3, words("up"), "is running there", "--fleet-id "+f.rememberID())

	t.Log("a slow clone, and a kill, on a cloud that fails")
	world.Set(func(c *cloudtest.Conditions) { c.Faults, c.Slow = true, "-web-4." })
	f.killWhen("the others to serve", func() bool {
		return strings.Count(f.try("exec", "balancer-1", "--", "cat /var/lib/primetime/servers.cfg").stdout, "suite-web-3") > 0
	}, "scale", "4")
	world.Set(func(c *cloudtest.Conditions) { c.Slow = "" })
	f.run("scale", "4")
	f.expectShape(1, 4, 1)
	equal(t, "servers", len(world.Servers()), 6)

	t.Log("a kill, and then the loss of the state")
	f.killWhen("the new server", servers(7), "scale", "5")
	check(t, os.RemoveAll(f.path(".primetime")))
	f.expect(0, words("scale 5"), "rebuild it from the provider")
	f.expectShape(1, 5, 1)
	equal(t, "servers", len(world.Servers()), 7)
	if kind != config.Hetzner { // whose quota shows only once it is met
		f.expect(3, words("scale 25"), "quota", "Nothing was made")
	}

	f.killWhen("a server to go", func() bool { return len(world.Servers()) < 7 }, "down", "--yes")
	finishSuite(f)
	same(t, "what the account has", world.Things(), empty)
	t.Logf("%+v", world.Stats())
}

// TestDrillServersThatNobodyRecorded is about servers that could bill unseen.
func TestDrillServersThatNobodyRecorded(t *testing.T) {
	l := newLab(t)
	world := cloudtest.Start(t, config.Hetzner, l.listen("127.0.0.1:0"), l.machines(), cloudtest.Conditions{Quota: 10})
	other := cloudtest.Start(t, config.Hetzner, l.listen("127.0.0.1:0"), l.machines(), cloudtest.Conditions{})
	empty := world.Things()
	f := newProbe(t, "bill", smallest+"provider: {kind: hetzner}\n")
	f.lab, f.env = l, world.Env
	f.up()

	world.Set(func(c *cloudtest.Conditions) { c.Slow = "web" })
	scale := f.command("scale", "3")
	check(t, scale.Start())
	eventually(t, time.Minute, "the orders", func() bool { return len(world.Servers()) == 5 })
	check(t, scale.Process.Signal(os.Interrupt))
	_ = scale.Wait()
	world.Set(func(c *cloudtest.Conditions) { c.Slow = "" })
	f.run("scale", "1")
	equal(t, "servers after an interrupted scale-out is taken back", len(world.Servers()), 3)

	f.env = other.Env
	f.expect(3, words("down --yes --discard-data"), "another account")
	f.env = world.Env
	f.run("down", "--yes")
	same(t, "what the account has", world.Things(), empty)
}
