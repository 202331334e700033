package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"
)

const edgeConfig = `web: {nodes: 2}
balancer: {nodes: 2}
database: {nodes: 1}
cache: {pages: ["/cached/*"], drop_cookies: [/cached/landing], warm: [/cached/warm], ignore_cookies: [seen_*], ttl: %s}
waiting_room: {paths: ["/checkout*", /pay], bypass: [/checkout/webhook], rate: 2/s%s}
`

// TestEdge puts one fleet's caches and waiting room through their cases.
func TestEdge(t *testing.T) {
	f := newProbe(t, "edge", fmt.Sprintf(edgeConfig, "1h", ""))
	f.up()
	f.play(func(*fleet) {},
		scene{"what is cached", whatIsCached},
		scene{"no leaks", noLeaks},
		scene{"purging and warming", purgingAndWarming},
		scene{"the room's door", roomDoor},
		scene{"tickets and passes", ticketsAndPasses},
		scene{"a pre-queue", preQueue},
		scene{"a stampede", stampede},
		scene{"a failing app", failingApp})
}

// stranger keeps no cookies.
func (f *fleet) stranger() *visitor {
	v := f.visitor()
	v.client.Jar = nil
	return v
}

func layer(r reply) string { return r.header.Get("Primetime-Cache") }

// rendered counts, by web node, the app's requests for URLs that hold a text.
func (f *fleet) rendered(text string) (counts []int) {
	for _, node := range f.status().role("web") {
		counts = append(counts, strings.Count(f.sh(node, "cat /tmp/rendered || true"), text))
	}
	return counts
}

func whatIsCached(f *fleet) {
	t, v := f.t, f.stranger()
	// Each of two nodes misses at most once, and the balancer keeps what it is given for five seconds.
	layers := func(path string, headers ...string) (seen string) {
		for range 5 {
			seen += layer(v.get(path, headers...)) + " "
		}
		return seen
	}
	for _, path := range []string{"/cached/a", "/style-first.css", "/drawn.png?control=public,max-age=9", "/cached/landing?token=1", "/cached/a?control=private&vary=Cookie"} {
		if seen := layers(path); !strings.HasPrefix(seen, "miss") || !strings.Contains(seen, "balancer") {
			t.Errorf("%s was answered by: %s", path, seen)
		}
	}
	private := v.get("/cached/a?control=private&vary=Cookie").header
	equal(t, "the app's own headers", private.Get("Cache-Control")+" "+private.Get("Vary")+private.Get("Primetime-Own-Vary"), "private Cookie")
	equal(t, "a dropped cookie", v.get("/cached/landing?token=1").header.Get("Set-Cookie"), "")
	for _, request := range [][]string{
		{"/"}, {"/drawn.png"}, {"/cached/a?token=1"}, {"/cached/a?control=no-store"}, {"/cached/a?vary=*&pad=999"}, {"/", "Primetime-Cacheable", "page"},
		{"/cached/a", "Authorization", "Basic eA=="}, {"/cached/a", "Cookie", "_ga=1; session=2"}, {"/cached/a", "Cookie", "x_ga=1"}, {"/style-first.css", "Cookie", "nameless"},
	} {
		equal(t, fmt.Sprint(request), layers(request[0], request[1:]...), strings.Repeat("bypass ", 5))
	}
	for range 4 {
		for _, language := range []string{"fr", "de"} {
			contains(t, v.get("/cached/a?vary=Accept-Language", "Accept-Language", language).body, " "+language+" ")
		}
		equal(t, "encoding", v.get("/cached/z?pad=999", "Accept-Encoding", "identity").header.Get("Content-Encoding"), "")
		contains(t, v.get("/cached/a", "Host", "other.example").body, "/cached/a")
	}
	for i := range 1000 {
		page := fmt.Sprint("page=", i%2)
		r := v.get(fmt.Sprintf("/cached/ad?utm_source=%d&%s&fbclid=%[1]d", i, page), "Cookie", fmt.Sprintf("_ga=%d; _ga_X1=y; seen_ad=1", i))
		contains(t, r.body, "/cached/ad?"+page+" None")
	}
	for _, count := range f.rendered("/cached/ad") {
		if count > 2 {
			t.Errorf("a node rendered two pages %d times", count)
		}
	}
}

// noLeaks has two users and a guest interleave on pages that are cached, set tokens, or only look like files.
func noLeaks(f *fleet) {
	paths := []string{"/cached/home", "/cached/home?utm_source=tv", "/cached/form?token=1", "/drawn.png", "/cached/home?control=public,max-age=600"}
	people := map[string][]string{"ada": {"Cookie", "_ga=1; session=ada"}, "bob": {"Authorization", "Bearer bob"}, "guest": {"Cookie", "_ga=guest"}}
	var all sync.WaitGroup
	for name, credential := range people {
		for range 2 {
			v := f.stranger()
			all.Go(func() {
				for i := range 1670 {
					path := paths[i%len(paths)]
					r, err := v.try(http.MethodGet, path, "", append(credential, "X-Visitor", name)...)
					seen := r.body + fmt.Sprint(r.header["Set-Cookie"])
					for other := range people {
						// A guest's own cookie never reaches a cacheable page.
						if want := other == name && (name != "guest" || strings.Contains(path, "token")); err != nil || r.status != http.StatusOK || strings.Contains(seen, other) != want {
							f.t.Errorf("%s asked for %s, and got %d %q (%v)", name, path, r.status, seen, err)
							return
						}
					}
				}
			})
		}
	}
	all.Wait()
}

func purgingAndWarming(f *fleet) {
	t := f.t
	versions := func(path string) map[string]bool {
		bodies := map[string]bool{}
		for range 8 { // each on a connection of its own, to meet both balancers
			bodies[f.stranger().get(path).body] = true
		}
		return bodies
	}
	before := versions("/cached/offer")
	versions("/cached/kept")
	kept := fmt.Sprint(f.rendered("/cached/kept"))
	f.expect(0, words("cache purge /cached/of*"), "2 web nodes and 2 balancers")
	for body := range versions("/cached/offer") {
		equal(t, "a purged page came back", before[body], false)
	}
	f.expect(0, words("cache warm /cached/kept"), "Stored 1 URL")
	equal(t, "renderings of a page outside the purge, once on each node", fmt.Sprint(f.rendered("/cached/kept")), strings.ReplaceAll(kept, "0", "1"))

	f.run("cache", "purge")
	f.expect(0, words("cache warm"), "Stored 2 URLs on 2 web nodes and 2 balancers")
	equal(t, "a warmed page", layer(f.stranger().get("/cached/warm")), "balancer")
	f.expect(1, words("cache warm /cached/a?token=1"), "it sets a cookie")
	f.expect(2, words("cache warm /account"), "add it to cache.pages")
	f.run("scale", "3")
	equal(t, "a new node's first requests", fmt.Sprint(sortedLines(f.sh("web-3", "cat /tmp/rendered"))), "[/cached/landing /cached/warm]")
	f.run("scale", "2")
}

func stampede(f *fleet) {
	f.configure(fmt.Sprintf(edgeConfig, "6s", ""))
	f.up()
	const visitors = 2000
	wave := func() (slowest time.Duration) {
		var all sync.WaitGroup
		var mu sync.Mutex
		for i := range visitors {
			v := f.stranger()
			all.Go(func() {
				defer v.client.CloseIdleConnections()
				began := time.Now()
				r, err := v.try(http.MethodGet, fmt.Sprint("/cached/slow?seconds=2&utm_campaign=", i), "", "Cookie", fmt.Sprint("_ga=", i))
				mu.Lock()
				defer mu.Unlock()
				if slowest = max(slowest, time.Since(began)); (err != nil || r.status != http.StatusOK) && !f.t.Failed() {
					f.t.Errorf("a visitor got %d (%v)", r.status, err)
				}
			})
		}
		all.Wait()
		return slowest
	}
	cold := wave()
	equal(f.t, "app requests on each node, cold", fmt.Sprint(f.rendered("/cached/slow")), "[1 1]")
	time.Sleep(7 * time.Second)
	expired := wave()
	for _, count := range f.rendered("/cached/slow") {
		if count > 2 {
			f.t.Errorf("a node rendered it %d times, cold and at expiry", count)
		}
	}
	f.t.Logf("%d visitors: the slowest took %.1fs cold and %.1fs at expiry; app requests by node: %v", visitors, cold.Seconds(), expired.Seconds(), f.rendered("/cached/slow"))
}

func failingApp(f *fleet) {
	v := f.stranger()
	f.run("cache", "warm")
	f.run("exec", "web", "--", "touch /tmp/failing /tmp/sick")
	for end := time.Now().Add(7 * time.Second); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		v.get("/cached/warm")
	}
	eventually(f.t, 20*time.Second, "the app to be given up", v.answers(http.StatusServiceUnavailable))
	time.Sleep(2 * time.Second) // for the balancer's own copy to lapse
	f.expect(1, words("cache warm"), "it answers 503")
	contains(f.t, f.stranger().get("/cached/warm").body, "/cached/warm")
	contains(f.t, v.expect(http.StatusServiceUnavailable, http.MethodGet, "/cached/never-seen", "").body, "back in a moment")
	f.run("emergency", "on")
	v.expect(http.StatusServiceUnavailable, http.MethodGet, "/cached/warm", "")
}
