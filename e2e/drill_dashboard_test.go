//go:build drills

package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
)

// browser is a headless Chromium that accepts every question. $SHOTS names a folder for its pictures.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	options := []chromedp.ExecAllocatorOption{chromedp.ExecPath("chromium")}
	for _, flag := range chromiumFlags(t) {
		if name, value, valued := strings.Cut(strings.TrimPrefix(flag, "--"), "="); valued {
			options = append(options, chromedp.Flag(name, value))
		} else {
			options = append(options, chromedp.Flag(name, true))
		}
	}
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, _ := chromedp.NewContext(allocator)
	t.Cleanup(func() {
		_ = chromedp.Cancel(ctx)
		release()
	})
	check(t, chromedp.Do(ctx))
	questions := chromedp.Events(ctx, page.JavascriptDialogOpening)
	go func() {
		for _, err := range questions {
			if err != nil {
				return
			}
			_, _ = chromedp.Call(ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: true}) // or the click times out
		}
	}()
	return browser{t, ctx}
}

func drive[T any](b browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	check(b.t, err)
	return result
}

func (b browser) open(url string, width, height int64) {
	drive(b, chromedp.EmulateViewport(width, height))
	drive(b, chromedp.Navigate(url))
}

func (b browser) value(script string) string {
	b.t.Helper()
	return drive(b, chromedp.Evaluate[string]("String("+script+")"))
}

func (b browser) text(selector string) string {
	b.t.Helper()
	return b.value(fmt.Sprintf("document.querySelector(%q)?.innerText", selector))
}

func (b browser) count(selector string) int {
	return must(strconv.Atoi(b.value(fmt.Sprintf("document.querySelectorAll(%q).length", selector))))
}

func (b browser) await(selector, phrase string) time.Duration {
	b.t.Helper()
	began := time.Now()
	eventually(b.t, 40*time.Second, phrase+" in "+selector, func() bool { return strings.Contains(b.text(selector), phrase) })
	return time.Since(began)
}

// expectDrawn also fails for a page that is wider than its window, or that fetches anything from elsewhere.
func (b browser) expectDrawn(name string) {
	b.t.Helper()
	equal(b.t, name+": charts with a line", b.value("[...document.querySelectorAll('svg')].filter(svg => svg.querySelector('.stroke').getTotalLength() > 20).length"), "4")
	equal(b.t, name+": too wide", b.value("document.documentElement.scrollWidth > innerWidth"), "false")
	equal(b.t, name+": fetched from elsewhere", b.value("performance.getEntriesByType('resource').filter(r => !r.name.startsWith('http://127.0.0.1:')).length"), "0")
	picture := drive(b, chromedp.FullScreenshot(100))
	check(b.t, os.WriteFile(filepath.Join(cmp.Or(os.Getenv("SHOTS"), b.t.TempDir()), name+".png"), picture, 0o644))
}

func (f *fleet) serveDashboard() (address, metrics string) {
	cmd := f.command("dashboard", "--json")
	output := must(cmd.StdoutPipe())
	check(f.t, cmd.Start())
	f.t.Cleanup(func() {
		_ = cmd.Process.Signal(os.Interrupt)
		check(f.t, cmd.Wait())
	})
	var said struct{ URL, Metrics string }
	check(f.t, json.NewDecoder(output).Decode(&said))
	return said.URL, said.Metrics
}

func TestDrillDashboard(t *testing.T) {
	f := newProject(t, "shop", "../examples/shop")
	f.write("primetime.yaml", string(must(os.ReadFile(f.path("primetime.yaml"))))+"web: {nodes: 6}\nwaiting_room: {paths: [/checkout], rate: 4/s}\n")
	f.up()
	address, metrics := f.serveDashboard()
	b := newBrowser(t)
	b.open(address, 1500, 950)
	b.await("#state", "All well")

	var v verdict
	var crowd sync.WaitGroup
	crowd.Go(func() { v = f.rehearse("--ramp 10s --hold 20s") })
	eventually(t, 2*time.Minute, "a line in the waiting room", func() bool {
		waiting, _ := strconv.Atoi(b.text("#waiting"))
		return waiting > 30
	})
	equal(t, "front pages on the wall", b.count("#wall iframe"), 6)
	contains(t, b.text("#figures"), "Errors\n0/s") // though the room is answering forms with 503
	b.expectDrawn("dashboard")
	crowd.Wait()

	t.Log("the controls")
	click := func(order string) { drive(b, chromedp.Click(chromedp.CSS(`button[data-order="`+order+`"]`))) }
	click("emergency on")
	b.await("#figures", "The emergency page is on")
	f.visitor().expect(http.StatusServiceUnavailable, http.MethodGet, "/", "")
	click("emergency off")
	eventually(t, 10*time.Second, "the site", f.visitor().answers(http.StatusOK))
	drive(b, chromedp.SendKeys(chromedp.CSS("input[name=rate]"), "lots\n"))
	b.await("#notice", "is not a rate")
	b.value("document.querySelector('input').value = ''")
	drive(b, chromedp.SendKeys(chromedp.CSS("input[name=rate]"), "900/m\n"))
	b.await("#figures", "900/m")
	click("room pause")
	b.await("#figures", "paused")
	click("room resume")
	contains(t, f.run("audit"), "emergency on, from the dashboard", "room rate 900/m")

	t.Log("another site, in the same browser, that has even learnt the address")
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<iframe src=%q></iframe><p id=out></p><script>Promise.allSettled([fetch(%[1]q + "do/emergency on", {method: "POST", mode: "no-cors"}), fetch(%[1]q + "view").then(r => r.text()), fetch(%q).then(r => r.text())])
			.then(all => out.innerText = all.map(one => one.status).join())</script>`, address, metrics)
	}))
	defer other.Close()
	b.open(other.URL, 800, 600)
	b.await("#out", "fulfilled,rejected,rejected")
	equal(t, "it closed the site", f.status().Emergency, false)
	outsider := &visitor{t, strings.TrimSuffix(metrics, "/metrics"), http.DefaultClient}
	outsider.expect(http.StatusNotFound, http.MethodGet, "/", "")
	outsider.expect(http.StatusForbidden, http.MethodGet, "/metrics", "", "Host", "rebound.example")
	contains(t, outsider.get("/metrics").body, `primetime_room_waiting{fleet="shop"}`, `primetime_database_writer{fleet="shop",node="shop-db-1",role="db"} 1`)

	b.open("file://"+v.Report, 1200, 900)
	contains(t, b.text(".lead"), "6 web nodes hold")
	b.expectDrawn("rehearsal")

	t.Log("fifty web nodes, of which some are dead, hung or odd")
	b.open(address, 1500, 1600) // so that every page of the wall is drawn
	f.run("scale", "50")
	eventually(t, 2*time.Minute, "fifty pages", func() bool { return b.count("#wall iframe") == 50 })
	f.sh("web-9", "cd /srv/app/current && echo 'Oops $main' | cut -c1-4 >page.html && systemctl restart 'primetime-app@*'")
	f.run("node", "kill", "web-7")
	f.run("node", "kill", "db-3")
	dead := b.await("#shop-web-7", "powered off")
	for _, node := range words("web-11 web-12 web-13") {
		f.freeze(f.node(node), true)
	}
	hung := b.await("#shop-web-13", "no answer")
	b.await("#shop-web-9", "unlike the others")
	b.await("#troubles", "runbook run database-node-lost NODE=shop-db-3")
	equal(t, "faults on the wall", b.count("#wall .fault"), 5)
	b.value(`(window.worst = {stall: 0, age: 0}, (function look(last, seen, changed) {
		const now = performance.now(), text = byId("state").innerText;
		worst.stall = Math.max(worst.stall, now - last - 50), worst.age = Math.max(worst.age, now - changed);
		setTimeout(look, 50, now, text, text === seen ? changed : now);
	})(performance.now(), "", performance.now()))`)
	time.Sleep(20 * time.Second)
	worst := decode[struct{ Stall, Age float64 }](t, b.value("JSON.stringify(worst)"))
	b.expectDrawn("dashboard-50")
	began := time.Now()
	click("emergency on")
	eventually(t, 10*time.Second, "the emergency page", f.visitor().answers(http.StatusServiceUnavailable))
	t.Logf("RESULT a dead node showed after %.1f s and a hung one after %.1f s; the figures stood still for %.0f ms at most, and the page for %.0f ms; the switch took %.2f s",
		dead.Seconds(), hung.Seconds(), worst.Age, worst.Stall, time.Since(began).Seconds())
	if worst.Age > 5000 || worst.Stall > 1000 {
		t.Error("the dashboard is not responsive")
	}
	drive(b, chromedp.EmulateViewport(390, 844))
	b.expectDrawn("dashboard-phone")

	watch := f.command("status", "--watch", "--json")
	lines := json.NewDecoder(must(watch.StdoutPipe()))
	check(t, watch.Start())
	for range 2 {
		var seen status
		check(t, lines.Decode(&seen))
		equal(t, "nodes that status --watch shows", len(seen.Nodes), 54)
	}
	check(t, errors.Join(watch.Process.Signal(os.Interrupt), watch.Wait()))
}
