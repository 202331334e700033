//go:build drills

package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/primetime-cli/primetime/internal/room/roomtest"
)

// poller asks once for a visitor, and says when it got in, or else how long to wait.
type poller func() (admitted time.Time, told time.Duration)

// rush plays a crowd in real time.
func rush(visits []roomtest.Visit, arrive func() poller) {
	var all sync.WaitGroup
	began := time.Now()
	for i := range visits {
		visit, ask, random := &visits[i], arrive(), rand.New(rand.NewPCG(uint64(i), 0))
		all.Go(func() {
			time.Sleep(visit.Arrived - time.Since(began))
			for time.Since(began) < 3*time.Minute && !visit.Gone(time.Since(began)) {
				admitted, told := ask()
				if !admitted.IsZero() {
					visit.Admitted = admitted.Sub(began)
					return
				}
				time.Sleep(visit.Pause(told, random))
			}
		})
	}
	all.Wait()
}

// lottery is the plain throttle: whoever asks when there is a token gets it, and the rest retry in five seconds.
func lottery(perSecond float64) func() poller {
	var mu sync.Mutex
	tokens, last := 0.0, time.Now()
	return func() poller {
		return func() (time.Time, time.Duration) {
			mu.Lock()
			defer mu.Unlock()
			if tokens, last = min(tokens+time.Since(last).Seconds()*perSecond, perSecond/4), time.Now(); tokens < 1 {
				return time.Time{}, 5 * time.Second
			}
			tokens--
			return last, 0
		}
	}
}

// TestDrillRoom sends a crowd at four times the rate through two balancers, and kills the leading one midway.
func TestDrillRoom(t *testing.T) {
	const visitors, perSecond = 2400, 30
	f := newProbe(t, "rush", fmt.Sprintf("web: {nodes: 2}\nbalancer: {nodes: 2}\ndatabase: {nodes: 1}\nwaiting_room: {paths: [/checkout], rate: %d/s}\n", perSecond))
	f.up()
	leader := f.room("status").Leader
	ours, plain := roomtest.Crowd(visitors, 4*perSecond, 1), roomtest.Crowd(visitors, 4*perSecond, 1)
	var beside sync.WaitGroup
	beside.Go(func() { rush(plain, lottery(perSecond)) })
	beside.Go(func() {
		time.Sleep(35 * time.Second)
		equal(t, "the kill's exit code", f.try("node", "kill", leader).code, 0)
	})
	var mu sync.Mutex
	var polls, broken, newTickets int
	var answered []roomtest.Visit
	began := time.Now()
	rush(ours, func() poller {
		v, identity := f.visitor(), ""
		v.client.Timeout, v.client.Transport = 4*time.Second, &http.Transport{DisableKeepAlives: true}
		return func() (time.Time, time.Duration) {
			r, err := v.try(http.MethodGet, "/checkout", "")
			mu.Lock()
			defer mu.Unlock()
			if polls++; err != nil { // it was on its way through the balancer that died
				broken++
				return time.Time{}, time.Second
			}
			if ticket := v.cookie("primetime_ticket"); ticket != "" {
				now := ticket[strings.LastIndexByte(ticket, '.'):][:23] // its id and number
				if identity != "" && identity != now {
					newTickets++
				}
				identity = now
			}
			if equal(t, "status", r.status, http.StatusOK); waits(r) {
				return time.Time{}, time.Duration(must(strconv.Atoi(r.header.Get("Retry-After")))) * time.Second
			}
			// The cap is on what reaches the app. Answers bunch on their way back, as the crowd fills the processor.
			answered = append(answered, roomtest.Visit{Admitted: time.Since(began)})
			return time.Unix(0, must(strconv.ParseInt(r.header.Get("X-Reached"), 10, 64))), 0
		}
	})
	beside.Wait()
	score := roomtest.Judge(ours, perSecond)
	t.Logf("RESULT waiting room: %s; %d polls, %d cut by the kill, %d places lost", score, polls, broken, newTickets)
	t.Logf("RESULT as the answers came back: fullest 5 s %.1f%% of the cap", 100*roomtest.Judge(answered, perSecond).Peak)
	t.Logf("RESULT plain lottery: %s", roomtest.Judge(plain, perSecond))
	check(t, score.Check())
	equal(t, "places lost", newTickets, 0)
	equal(t, "someone who stayed was not let in", slices.ContainsFunc(ours, func(v roomtest.Visit) bool { return v.Admitted == 0 && v.Habit != roomtest.Leaver }), false)
	eventually(t, 10*time.Second, "the line to be empty", func() bool { return f.room("status").Waiting == 0 })
}

// TestDrillRenewal has the authority issue certificates that last 30 seconds, while a strict visitor keeps coming.
func TestDrillRenewal(t *testing.T) {
	f := newProbe(t, "renew", "")
	o := f.surround(30 * time.Second)
	f.configure(o.config + acmeConfig + "balancer: {nodes: 2}\n")
	f.up()
	serials, requests := map[string]bool{}, 0
	for end := time.Now().Add(55 * time.Second); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		v := f.secure(o.roots)
		response, err := v.client.Get(v.site + "/")
		check(t, err)
		response.Body.Close()
		v.client.CloseIdleConnections()
		equal(t, "status", response.StatusCode, http.StatusOK)
		serials[response.TLS.PeerCertificates[0].SerialNumber.String()], requests = true, requests+1
	}
	if t.Logf("RESULT %d requests met %d certificates, none expired", requests, len(serials)); len(serials) < 3 || len(serials) > 4 {
		t.Errorf("want one order every 20 seconds, for both balancers together")
	}
}

// TestDrillPages has Chromium wait its turn with scripts off, and draw each page. $SHOTS names a folder for the pictures.
func TestDrillPages(t *testing.T) {
	f := newProbe(t, "pages", "domain: shop.example\nweb: {nodes: 1}\ndatabase: {nodes: 1}\nwaiting_room: {paths: [/checkout], rate: 20/m}\n")
	f.up()
	shots := cmp.Or(os.Getenv("SHOTS"), t.TempDir())
	browse := func(args ...string) string {
		output, err := exec.Command("chromium", slices.Concat(chromiumFlags(t), args, []string{f.url + "/checkout"})...).Output()
		check(t, err)
		return string(output)
	}
	draw := func(name, phrase string) {
		for device, size := range map[string]string{"phone": "390,844", "desktop": "1440,900"} {
			picture := filepath.Join(shots, name+"-"+device+".png")
			contains(t, browse("--window-size="+size, "--screenshot="+picture, "--dump-dom"), phrase)
			if info, err := os.Stat(picture); err != nil || info.Size() < 8000 {
				t.Errorf("%s is missing or blank", picture)
			}
		}
	}
	f.stranger().get("/checkout")
	f.stranger().get("/checkout")
	f.room("rate", "1/m")
	draw("waiting", `<main class="waiting">`)
	f.room("sold-out")
	draw("sold-out", `<main class="sold-out">`)
	f.run("emergency", "on")
	draw("emergency", "back in a moment")
	f.run("emergency", "off")

	f.room("pause")
	eventually(t, time.Minute, "the line to be empty", func() bool { return f.room("status").Waiting == 0 })
	browser := exec.CommandContext(t.Context(), "chromium", slices.Concat(chromiumFlags(t), []string{"--blink-settings=scriptEnabled=false", "--remote-debugging-port=0", f.url + "/checkout"})...)
	browser.Cancel = func() error { return browser.Process.Signal(os.Interrupt) }
	check(t, browser.Start())
	t.Cleanup(func() { _ = browser.Wait() })
	eventually(t, time.Minute, "the browser to join the line", func() bool { return f.room("status").Waiting == 1 })
	f.room("rate", "10/s")
	before := f.room("status").LastMinute
	f.room("resume")
	eventually(t, 20*time.Second, "the browser to go in by itself", func() bool { return f.room("status").LastMinute > before })
}

// chromiumFlags keep it off the network. The tests run as root, for whom it has no sandbox.
func chromiumFlags(t *testing.T) []string {
	return append(words("--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --no-proxy-server "+
		"--disable-background-networking --disable-component-update --disable-sync --hide-scrollbars"),
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir="+t.TempDir())
}
