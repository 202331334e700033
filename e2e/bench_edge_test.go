//go:build bench

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// The peer: HAProxy with no rules, in front of Varnish with its built-in VCL, on the same nodes.
const (
	stockBalancer = `global
    nbthread 1
defaults
    mode http
    timeout connect 2s
    timeout client 30s
    timeout server 30s
listen site
    bind :8080
    balance leastconn
    http-reuse always
    server one 10.77.16.1:8081
    server two 10.77.16.2:8081
    server three 10.77.16.3:8081
`
	stockVarnish = "systemd-run --quiet varnishd -F -n /tmp/stock -a :8081 -b /run/primetime-web.sock -t 3600 -s malloc,64m"
)

// wrk returns requests a second, from inside the fleet's network.
func (f *fleet) wrk(url string, headers ...string) float64 {
	args := words("wrk --threads 1 --connections 64 --duration 2s")
	for _, header := range append(headers, "Accept-Encoding: gzip") {
		args = append(args, "--header", header)
	}
	_, r := f.timed(f.peer(f.dir, append(args, url)...))
	if strings.Contains(r.stdout, "Non-2xx") || strings.Contains(r.stdout, "Socket errors") {
		f.t.Fatal(r.stdout)
	}
	return must(strconv.ParseFloat(find(f.t, `Requests/sec: +([\d.]+)`, r.stdout), 64))
}

func TestBenchEdge(t *testing.T) {
	f := newProject(t, "shop", "../examples/shop")
	f.write("primetime.yaml", string(must(os.ReadFile(f.path("primetime.yaml"))))+"waiting_room: {paths: [\"/checkout*\"], rate: 1/h}\n")
	f.up()
	f.run("exec", "web", "--", stockVarnish)
	f.run("exec", "balancer", "--", "sh", "-c", `printf %s "$1" >/tmp/stock.cfg && systemd-run --quiet --nice=-5 haproxy -f /tmp/stock.cfg`, "-", stockBalancer)
	eventually(t, 30*time.Second, "the stock Varnishes", func() bool { return f.try("exec", "web", "--", "curl -fs 127.0.0.1:8081").code == 0 })
	_, _ = f.stranger().try(http.MethodGet, "/checkout", "") // takes the hour's one slot

	var stock, cached, polls []float64
	for range 11 {
		waiter := f.visitor()
		equal(t, "the next poll", waiter.get("/checkout").header.Get("Retry-After"), "30")
		stock = append(stock, f.wrk("http://10.77.1.1:8080/"))
		cached = append(cached, f.wrk("http://10.77.1.1/"))
		polls = append(polls, f.wrk("http://10.77.1.1/checkout", "Cookie: "+waiter.cookie("primetime_ticket")))
	}
	median := func(rates []float64) float64 { return slices.Sorted(slices.Values(rates))[len(rates)/2] }
	report := func(what string, ours float64, peer string, theirs, target float64) {
		fmt.Printf("RESULT %-34s %7.0f/s | %-40s %7.0f/s | %5.2fx target %gx: %s\n", what, ours, peer, theirs, ours/theirs, target,
			map[bool]string{true: "met", false: "MISSED"}[ours/theirs >= target])
	}
	report("a cached page", median(cached), "HAProxy, then stock Varnish", median(stock), 2.5)
	report("polls in the waiting room", median(polls), "our cached page", median(cached), 0.7)
}
