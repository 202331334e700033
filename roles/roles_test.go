package roles

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/credentials"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/room"
	"github.com/primetime-cli/primetime/internal/topology"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// TestGoldenFiles shows in a diff what a change does to running fleets. The daemons judge the same files in e2e.
func TestGoldenFiles(t *testing.T) {
	settings := config.Defaults()
	settings.Name, settings.Domain, settings.App.Web, settings.App.Health = "shop", "shop.example", "serve", "/up"
	settings.Cache.Pages = []string{"/", "/events/*"}
	settings.WaitingRoom, settings.TLS.ACME = &config.WaitingRoom{Paths: []string{"/checkout*"}, Rate: "600/m"}, &config.ACME{}
	settings.App.Shared, settings.Redis.Nodes, settings.Memcached.Nodes = []string{"uploads"}, 1, 1
	settings.Database.Replicas = []config.ReplicaPool{{Name: "search", Nodes: 1}}
	fleet := Fleet{Config: settings, Seed: credentials.Seed("golden"), Counts: topology.Counts{}}
	for group := range settings.Pools() {
		fleet.Counts[group] = 1
	}
	for i, node := range fleet.Counts.Nodes("shop") {
		fleet.Machines = append(fleet.Machines, Machine{node, fmt.Sprintf("10.0.%d.1", i+1), 8192})
	}
	for _, machine := range fleet.Machines {
		role, node := machine.Role, Node{fleet, machine.Node, nodeapi.Resources{CPUs: 4, MemoryMB: 8192, OpenFiles: 20000}, machine.Address}
		var got []byte
		for _, service := range node.Services() {
			for _, file := range service.Files {
				if got = fmt.Appendf(got, "==== %s %s\n", file.Path, file.Mode); (file.Mode == publicMode || strings.HasSuffix(file.Path, ".cfg")) && !bytes.Contains(file.Content, []byte("<html")) && !bytes.Contains(file.Content, []byte("BEGIN CERT")) {
					got = append(got, file.Content...)
				}
				if file.Mode == publicMode && bytes.Contains(file.Content, []byte(fleet.Accounts().AppPassword)) {
					t.Errorf("anyone can read a password in %s", file.Path)
				}
			}
		}
		if role == topology.Web {
			got = append(got, "==== queue\n"+node.App("abc", "1.0").QueueConfig[1]...)
		}
		path := "testdata/" + string(role) + ".golden"
		if *update {
			if err := os.WriteFile(path, got, 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if want, _ := os.ReadFile(path); !bytes.Equal(got, want) {
			t.Errorf("%s differs; run `go test ./roles -update` and read the diff", path)
		}
	}
}

func TestPathsPattern(t *testing.T) {
	pattern := regexp.MustCompile(PathsPattern([]string{"/", "/events/*", "/a.b"}))
	for url, want := range map[string]bool{
		"/": true, "/?page=2": true, "/events/1/photos": true, "/a.b": true, "/axb": false, "/account": false, "/account?next=/": false, "/x/events/1": false,
	} {
		if pattern.MatchString(url) != want {
			t.Errorf("%s: want %v", url, want)
		}
	}
}

func TestPoolsShrinkToFitTheDatabase(t *testing.T) {
	settings := config.Defaults()
	settings.App.Concurrency = 8
	for web, want := range map[int]string{3: "8 ", 40: "2 DB_POOL=2, not the 8", 200: "1 not even one"} {
		node := Node{
			Config: settings, Counts: topology.Counts{mainWeb: web}, Machines: []Machine{{Node: mainCluster.Node("shop", 1), MemoryMB: 1024}},
			CPUs: 4,
		}
		pool, warning, _ := strings.Cut(want, " ")
		if got, said := node.environment()["DB_POOL"], node.Budget().Shortfall(); got != pool || !strings.Contains(said, warning) || (said == "") != (warning == "") {
			t.Errorf("%d nodes get a pool of %s, and the warning %q", web, got, said)
		}
	}
}

// TestNoSpellingEscapesTheGuard respells guarded paths at random, in the ways that frameworks undo.
func TestNoSpellingEscapesTheGuard(t *testing.T) {
	patterns := []string{"/checkout*", "/cart/pay", "/orders/*", "/shop/*/buy", "/order.php", "/it%27s"}
	listed, odd, suspect := regexp.MustCompile("(?is)"+guardedPattern(patterns)), regexp.MustCompile(oddPath), regexp.MustCompile("(?i)"+guardedWords(patterns))
	guarded := func(path string) bool {
		return listed.MatchString(path) || odd.MatchString(path) && suspect.MatchString(path)
	}
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range 20_000 {
		path := pick("", "", "/index.php", "//host")
		for segment := range strings.SplitSeq(pick("checkout", "checkout/2", "cart/pay", "orders", "orders/7", "shop/mug/buy", "order.php/x", "it's"), "/") {
			path += pick("/", "/", "/", "//", `\`, "/./", "/x/../", ";a=b/") + pick(segment, strings.ToUpper(segment))
		}
		if path += pick("", "/", ".json", ".", " ", "\x00", ";x", "/index.php"); !guarded(path) {
			t.Fatalf("%q is not guarded", path)
		}
	}
	for _, path := range []string{"/", "/cart", "/cart/payroll", "/ordersheet", "/help/checkout", "//assets/a.css"} {
		if guarded(path) {
			t.Errorf("%q is guarded", path)
		}
	}
	if pattern := guardedPattern(patterns) + guardedWords(patterns); strings.ContainsAny(pattern, "' \n") {
		t.Errorf("%s would end its quotes in HAProxy's config", pattern)
	}
}

func TestTheWaitingPageFitsOnePacket(t *testing.T) {
	const packet, headers = 1400, 170
	node := Node{Config: config.Config{Domain: "www.a-long-name-for-a-shop.example.com"}}
	for _, state := range room.States() {
		if size := len(node.waitingPage(state)); size > packet-headers {
			t.Errorf("the %s page has %d bytes", state, size)
		}
	}
}

func TestStandbyActsOnNothing(t *testing.T) {
	settings := config.Defaults()
	settings.Provider.Kind, settings.Mail.Provider, settings.App.Worker = config.Hetzner, config.SendGrid, "work"
	settings.Cron = []config.CronJob{{Name: "charge", Schedule: "* * * * *", Run: "charge"}}
	for _, standby := range []bool{true, false} {
		node := Node{Config: settings, Seed: credentials.Seed("seed"), Standby: standby}
		relays := bytes.Contains(node.postfix().Files[0].Content, []byte("sendgrid"))
		ticks := bytes.Contains(node.Cron().Files[0].Content, []byte("charge"))
		if works := node.App("a", "1").Worker != ""; relays == standby || ticks == standby || works == standby {
			t.Errorf("with standby %t: mail %t, cron %t, worker %t", standby, relays, ticks, works)
		}
	}
}
