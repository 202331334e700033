package cloud_test

import (
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/credentials"
	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/internal/wait"
	"github.com/primetime-cli/primetime/stacks"
	"github.com/primetime-cli/primetime/stacks/aws"
	"github.com/primetime-cli/primetime/stacks/cloud"
	"github.com/primetime-cli/primetime/stacks/cloud/cloudtest"
	"github.com/primetime-cli/primetime/stacks/digitalocean"
	"github.com/primetime-cli/primetime/stacks/hetzner"
)

type vendor struct {
	config.Provider
	open func(config.Provider, stacks.Owner) cloud.Driver
	// hourly is what the stand-in's price list makes of a default balancer.
	hourly float64
}

var vendors = []vendor{
	{config.Provider{Kind: config.Hetzner, Region: "fsn1"}, hetzner.Open, 0.0096 + 0.0008 + 3.65/730},
	{config.Provider{Kind: config.DigitalOcean, Region: "nyc3"}, digitalocean.Open, 0.03571},
	{config.Provider{Kind: config.AWS, Region: "us-east-1"}, aws.Open, 0.085 + 0.005 + 40*0.08/730},
}

// onEach runs the clouds side by side, since they spend their time waiting.
func onEach(t *testing.T, test func(*testing.T, vendor)) {
	if testing.Short() {
		t.Skip("-short leaves out the stand-in clouds, which keep real time")
	}
	t.Parallel()
	_ = wait.Each(vendors, func(v vendor) error {
		t.Run(string(v.Kind), func(t *testing.T) { test(t, v) })
		return nil
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (v vendor) start(t *testing.T, conditions cloudtest.Conditions) *cloudtest.World {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return cloudtest.Start(t, v.Kind, listener, nil, conditions)
}

// fleet is a provider and a stack, as one command would have them.
type fleet struct {
	t *testing.T
	stacks.Provider
	*stacks.Stack
	reopen func(keepState bool) *fleet
}

var environment sync.Mutex

func (v vendor) fleet(t *testing.T, env []string, id string) *fleet {
	seed := credentials.NewSeed()
	var state *store.Store
	var open func(bool) *fleet
	open = func(keepState bool) *fleet {
		if !keepState {
			location := store.Location{Config: filepath.Join(t.TempDir(), "primetime.yaml"), Name: "shop", Environment: "test", Home: t.TempDir()}
			release, err := store.Lock(location, store.NewHolder("test"))
			must(t, err)
			t.Cleanup(release)
			state, err = store.Create(location, "test", stacks.Init)
			must(t, err)
		}
		environment.Lock() // a driver reads it once, when it is opened
		defer environment.Unlock()
		for _, setting := range env {
			name, value, _ := strings.Cut(setting, "=")
			must(t, os.Setenv(name, value))
		}
		provider := cloud.Platform(v.Provider, v.open)(stacks.Owner{ID: id, Name: "shop", Environment: "test"}, func(spec stacks.MachineSpec) stacks.Identity {
			return stacks.Identity{HostKey: seed.HostKey(spec.Name, spec.Incarnation).Private(), AuthorizedKey: seed.OperatorKey().Public()}
		})
		return &fleet{t, provider, stacks.New(state, provider, nil), open}
	}
	return open(false)
}

func layout(image string, balancers, web int) stacks.Layout {
	l := stacks.Layout{Entry: stacks.EntrySpec{Addresses: 1}}
	for _, node := range (topology.Counts{{Role: topology.Balancer}: balancers, {Role: topology.Web}: web}).Nodes("shop") {
		if l.Machines = append(l.Machines, stacks.MachineSpec{Node: node, Image: image}); node.Role == topology.Balancer {
			l.Entry.Balancers = append(l.Entry.Balancers, node)
		}
	}
	return l
}

func (f *fleet) apply(l stacks.Layout) stacks.Inventory {
	f.t.Helper()
	must(f.t, f.Apply(f.t.Context(), l))
	inventory, err := f.Inventory()
	must(f.t, err)
	return inventory
}

func (f *fleet) bake(id string) {
	seed := credentials.NewSeed()
	builder, err := f.Images().StartBuilder(f.t.Context(), "", stacks.Identity{HostKey: seed.HostKey("builder", 0).Private(), AuthorizedKey: seed.OperatorKey().Public()})
	must(f.t, err)
	must(f.t, errors.Join(builder.Snapshot(f.t.Context(), id, "packages:"+strings.Repeat(" libfoo", 60)), builder.Close()))
}

func (f *fleet) down() {
	f.t.Helper()
	must(f.t, errors.Join(f.Destroy(f.t.Context()), f.Sweep(f.t.Context())))
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func says(t *testing.T, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Fatalf("want an error about %q, got %v", phrase, err)
	}
}

const ours, theirs = "aaaaaaaaaaaa", "bbbbbbbbbbbb"

func serversOf(world *cloudtest.World) []cloudtest.Server {
	return slices.DeleteFunc(world.Servers(), func(s cloudtest.Server) bool { return !strings.HasSuffix(s.Name, ours) })
}

func TestAnUnreliableCloudGetsExactlyWhatWasAskedFor(t *testing.T) {
	onEach(t, func(t *testing.T, v vendor) {
		ctx, world := t.Context(), v.start(t, cloudtest.Conditions{Quota: 10})
		v.fleet(t, world.Env, theirs).apply(layout("", 1, 0))
		bystanders := world.Things()
		world.Set(func(c *cloudtest.Conditions) { c.Faults, c.Boot, c.Action = true, 2*time.Second, time.Second })
		f := v.fleet(t, world.Env, ours)
		first := f.apply(layout("", 1, 6))
		expect(t, "servers", len(serversOf(world)), 7)

		f = f.reopen(false)
		found, err := f.Discover(ctx)
		must(t, err)
		rebuilt := layout("", 1, 0)
		rebuilt.Machines = found
		second := f.apply(rebuilt)
		first.Machines[0].Public = second.Machines[0].Public // which an Elastic IP has since replaced
		expect(t, "the rebuilt state", second, first)

		says(t, f.Apply(ctx, layout("", 1, 24)), "quota")
		f = f.reopen(true)
		f.down()
		expect(t, "what is left", world.Things(), bystanders)
		stats := world.Stats()
		if t.Logf("%+v", stats); stats.Lost == 0 || stats.TurnedAway == 0 {
			t.Error("no fault was injected")
		}
	})
}

func TestImagesAddressesAndRefusals(t *testing.T) {
	onEach(t, func(t *testing.T, v vendor) {
		ctx, world := t.Context(), v.start(t, cloudtest.Conditions{Quota: 10})
		empty := world.Things()
		f := v.fleet(t, world.Env, ours)
		f.bake("golden")
		first := f.apply(layout("golden", 1, 3))
		if price := first.Machines[0].Price; math.Abs(price.Hourly-v.hourly) > 1e-9 || price.Currency == "" {
			t.Errorf("the balancer's price is %v, want %v", price, v.hourly)
		}
		domains := map[string]bool{}
		for _, server := range serversOf(world) {
			if strings.Contains(server.Name, "balancer") {
				expect(t, "a balancer", fmt.Sprint(server.Open, "http://"+server.Floating), fmt.Sprint([]int{22, 80, 443}, first.Entry.URL))
			} else {
				expect(t, "a web node's open ports", server.Open, []int{22})
				domains[server.Domain] = true
			}
		}
		if delete(domains, ""); v.Kind != config.DigitalOcean { // three zones, or one group that spreads its members
			expect(t, "failure domains", len(domains), map[config.ProviderKind]int{config.AWS: 3, config.Hetzner: 1}[v.Kind])
		}
		f.apply(layout("golden", 0, 3))
		expect(t, "the address after a replacement", f.apply(layout("golden", 1, 3)).Entry.URL, first.Entry.URL)

		namesakes, err := v.fleet(t, world.Env, theirs).Namesakes(ctx)
		must(t, err)
		expect(t, "namesakes", namesakes, []string{ours})
		says(t, f.Admit(ctx, nil, layout("golden", 0, 101).Machines), map[bool]string{true: "network takes 100", false: "quota"}[v.Kind == config.Hetzner])
		says(t, f.Admit(ctx, nil, []stacks.MachineSpec{{Type: "huge"}}), "no x86 size named huge")
		world.Set(func(c *cloudtest.Conditions) { c.SoldOut = true })
		says(t, f.Apply(ctx, layout("golden", 1, 4)), "sold out")
		f.down()
		expect(t, "what is left", world.Things(), empty)
		expect(t, "calls over a limit", world.Stats().Exceeded, 0)
	})
}

func TestCredentialsComeFromTheVendorsFiles(t *testing.T) {
	onEach(t, func(t *testing.T, v vendor) {
		world, file := v.start(t, cloudtest.Conditions{}), filepath.Join(t.TempDir(), "credentials")
		env := append(world.Env, "HCLOUD_TOKEN=", "HCLOUD_CONTEXT=", "HCLOUD_CONFIG="+file, "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=", "AWS_SHARED_CREDENTIALS_FILE="+file,
			"DIGITALOCEAN_TOKEN=", "DIGITALOCEAN_ACCESS_TOKEN=", "DIGITALOCEAN_CONTEXT=", "DIGITALOCEAN_CONFIG="+file)
		try := func(token string) error {
			if token != "" {
				must(t, os.WriteFile(file, fmt.Appendf(nil, map[config.ProviderKind]string{
					config.Hetzner:      "active_context = 'b'\n[[contexts]]\nname = 'a'\ntoken = 'x'\n[[contexts]]\nname = 'b'\ntoken = '%s'\n",
					config.DigitalOcean: "access-token: x\ncontext: team\nauth-contexts:\n  team: %s\n",
					config.AWS:          "[default]\naws_access_key_id = %s\naws_secret_access_key = x\n",
				}[v.Kind], token), 0o600))
			}
			_, err := v.fleet(t, env, ours).Discover(t.Context())
			return err
		}
		says(t, try(""), "; set ")
		says(t, try("wrong"), "refused")
		must(t, try(cloudtest.Token))
	})
}
