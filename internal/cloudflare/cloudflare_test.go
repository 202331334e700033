package cloudflare

import (
	"fmt"
	"strings"
	"testing"

	"github.com/primetime-cli/primetime/internal/cloudflare/cloudflaretest"
)

const apex, www = cloudflaretest.Domain, "www." + cloudflaretest.Domain

func open(t *testing.T, plan string) (*Client, *cloudflaretest.Zone) {
	zone := cloudflaretest.New(t, plan)
	client := Site{API: "http://" + zone.Address + "/client/v4", Token: cloudflaretest.Token, Label: "primetime_0a1b", Names: []string{www, apex}}.Open(nil)
	var err error
	client.Zone, err = client.FindZone(t.Context())
	must(t, err)
	return client, zone
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, what string, got any, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("%s: got %v, want %s", what, got, want)
	}
}

// TestAnEventLeavesTheZoneAsItWas does everything twice, and loses a reply to each kind of create.
func TestAnEventLeavesTheZoneAsItWas(t *testing.T) {
	for mechanism, plan := range map[Mechanism]string{Snippet: "pro", Worker: "free", Assets: "free"} {
		t.Run(string(mechanism), func(t *testing.T) {
			ctx := t.Context()
			client, zone := open(t, plan)
			client.WorkersPaid = mechanism == Worker
			expect(t, "mechanism", client.Mechanism(), string(mechanism))
			before, shown := zone.Snapshot(), map[bool]string{true: "the page", false: "the script"}[mechanism == Assets]
			_, replaced, err := client.Pointers(ctx)
			must(t, err)
			mode, err := client.SSLMode(ctx)
			must(t, err)
			expect(t, "SSL mode", mode, "strict")
			for _, zone.Lose = range []string{"POST ZONE/dns_records", ""} {
				staged, err := client.Staged(ctx)
				must(t, err)
				expect(t, "staged", fmt.Sprint(staged), fmt.Sprint(zone.Snapshot() != before))
				must(t, client.Stage(ctx, []byte("the page"), []byte("the script")))
				must(t, client.Point(ctx, []string{"198.51.100.1", "198.51.100.2"}, replaced))
				must(t, client.CacheAssets(ctx, []string{"css", "js"}))
				must(t, client.Purge(ctx))
				must(t, client.SetText(ctx, ChallengeName(apex), "proof"))
			}
			live := zone.Snapshot()
			for _, name := range client.Names {
				expect(t, name, zone.Lookup(name, "A", "AAAA", "CNAME"), "[198.51.100.1 198.51.100.2]")
				expect(t, "a staged page", zone.Showing(name), "")
			}
			expect(t, "calls to switch", len(zone.CallsDuring(func() { must(t, client.Show(ctx, true)) })), "2")
			must(t, client.Show(ctx, false))
			expect(t, "the zone after off", zone.Snapshot(), live)
			for _, zone.Lose = range []string{"POST ZONE/workers/routes", ""} {
				must(t, client.Show(ctx, true))
				must(t, client.Stage(ctx, []byte("the page"), []byte("the script")))
				expect(t, "what shows", zone.Showing(www)+", "+zone.Showing(apex), shown+", "+shown)
			}
			for range 2 {
				must(t, client.SetText(ctx, ChallengeName(apex), ""))
				must(t, client.PointBack(ctx, replaced))
				must(t, client.UncacheAssets(ctx))
				must(t, client.Unstage(ctx))
			}
			expect(t, "the zone at the end", zone.Snapshot(), before)
		})
	}
}

func TestTendingActsOnlyWhileTheNamesLeadToTheFleet(t *testing.T) {
	ctx, one, two := t.Context(), []string{"198.51.100.1"}, []string{"198.51.100.2"}
	client, zone := open(t, "free")
	tend := func(add, remove []string, want string) {
		t.Helper()
		must(t, client.Tend(ctx, add, remove))
		expect(t, "addresses", zone.Lookup(apex, "A"), want)
	}
	tend(one, two, "[203.0.113.7]")
	_, replaced, _ := client.Pointers(ctx)
	must(t, client.Point(ctx, two, replaced))
	tend(nil, two, "[198.51.100.2]")
	tend(one, two, "[198.51.100.1]")
	must(t, client.Point(ctx, []string{Nowhere}, nil))
	tend(one, nil, "[192.0.2.1]")

	zone.Records = append(zone.Records, cloudflaretest.Object{"id": "1", "type": "A", "name": apex, "content": "203.0.113.99"})
	must(t, client.PointBack(ctx, replaced))
	expect(t, "a name that its owner has pointed elsewhere", zone.Lookup(apex, "A", "AAAA"), "[203.0.113.99]")
	expect(t, "the other name", zone.Lookup(www, "A", "CNAME"), "["+apex+"]")
}

func TestStraysAreFoundOnEveryPage(t *testing.T) {
	client, zone := open(t, "free")
	for i := range 200 {
		zone.Records = append(zone.Records, cloudflaretest.Object{"type": "A", "name": fmt.Sprint(i, ".", apex), "content": "198.51.100.1"})
	}
	strays, err := client.Strays(t.Context(), []string{"198.51.100.1"})
	must(t, err)
	expect(t, "strays", len(strays), "200")
}

func TestRefusalsNameTheRemedy(t *testing.T) {
	ctx := t.Context()
	says := func(err error, phrase string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want %q", err, phrase)
		}
	}
	client, zone := open(t, "free")
	zone.Routes[0]["pattern"] = apex + "/*"
	says(client.Stage(ctx, []byte("page"), nil), "narrow or remove that route")
	for phrase, names := range map[string][]string{"take it out of aliases": {apex, "notshop.example"}, "give the token Zone Read": {"other.example"}} {
		client.Names = names
		_, err := client.FindZone(ctx)
		says(err, phrase)
	}
	client.Token = "wrong"
	says(client.Purge(ctx), "check the token")
}
