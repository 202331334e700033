package e2e

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

type roomStatus struct {
	State, Rate, Leader string
	Waiting             int
	LastMinute          int `json:"admitted_last_minute"`
}

func (f *fleet) room(args ...string) roomStatus {
	f.t.Helper()
	return decode[roomStatus](f.t, f.run(append([]string{"room", "--json"}, args...)...))
}

func waits(r reply) bool { return r.header.Get("Primetime-Room") != "" }

func (v *visitor) cookie(name string) string {
	site, _ := url.Parse(v.site)
	for _, cookie := range v.client.Jar.Cookies(site) {
		if cookie.Name == name {
			return name + "=" + cookie.Value
		}
	}
	return ""
}

func (v *visitor) enter(path string) {
	v.t.Helper()
	eventually(v.t, 20*time.Second, "a turn", func() bool { return !waits(v.get(path)) })
}

func roomDoor(f *fleet) {
	t, inside := f.t, f.visitor()
	contains(t, inside.expect(http.StatusOK, http.MethodPost, "/checkout", "card=1", "X-Forwarded-For", "6.6.6.6").body, "POST card=1 10.77.0.1 http")
	equal(t, "state", f.room("pause").State, "paused")
	contains(t, f.run("status"), "the waiting room is paused")
	contains(t, inside.get("/checkout/pay").body, "GET")

	v := f.visitor()
	first, early := v.get("/checkout"), v.get("/checkout")
	equal(t, "HAProxy's answer to an early poll", early.body+early.header.Get("Set-Cookie"), first.body)
	for _, r := range []reply{first, early, v.expect(http.StatusOK, http.MethodHead, "/checkout", "")} {
		equal(t, "headers", fmt.Sprint(r.header["Primetime-Room"], r.header["Cache-Control"], r.header["Refresh"], r.header["Retry-After"]), "[waiting] [no-store] [1] [1]")
	}
	contains(t, first.body, `<main class="paused">`)
	api := f.visitor()
	for range 2 {
		equal(t, "JSON", decode[struct{ State string }](t, api.get("/checkout", "Accept", "application/json").body).State, "paused")
	}
	form := v.expect(http.StatusServiceUnavailable, http.MethodPost, "/checkout", "card=2")
	contains(t, form.body, `<main class="unsent">`)
	equal(t, "a turned-away form's headers", fmt.Sprint(form.header["Retry-After"], form.header["Refresh"]), "[1] []")
	upload, err := net.Dial("tcp", strings.TrimPrefix(f.url, "http://")) // a sender that reads nothing until it has sent all
	check(t, err)
	defer upload.Close()
	check(t, upload.SetDeadline(time.Now().Add(20*time.Second)))
	_, err = fmt.Fprintf(upload, "POST /checkout HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s", 30<<20, strings.Repeat("x", 30<<20))
	check(t, err)
	answer, _ := bufio.NewReader(upload).ReadString('\n')
	contains(t, answer, "503")
	if seen := layer(v.get("/cached/a")); seen == "bypass" {
		t.Error("a ticket defeats the cache")
	}

	for path, guarded := range map[string]bool{
		"/CHECKOUT": true, "/%63heckout": true, "//checkout": true, "/./checkout": true, "/x/../checkout": true, "/x/%2e%2e/checkout": true, "/%2fcheckout": true,
		"/index.php/checkout": true, "/pay/": true, "/pay.json": true, "/pay;x=1": true, "/pay%20": true, "/pay?x=/": true, "/checkout/webhook/../now": true,
		"/checkout/webhook": false, "/payroll": false, "/help/checkout": false, "//": false,
	} {
		r, err := f.stranger().try(http.MethodGet, path, "", "Primetime-Admitted", "me")
		check(t, err)
		equal(t, path+" is guarded", waits(r), guarded)
	}
	operator := f.visitor()
	operator.get(strings.TrimPrefix(strings.TrimSpace(f.run("emergency", "bypass")), f.url))
	equal(t, "the operator waits", waits(operator.get("/checkout")), false)

	f.room("sold-out")
	for late, i := f.visitor(), 0; i < 2; i++ {
		equal(t, "sold out", late.get("/checkout").header.Get("Primetime-Room"), "sold-out")
	}
	contains(t, inside.get("/checkout").body, "GET")
	equal(t, "rate", f.room("rate", "1200/M").Rate, "1200/m")
	f.expect(2, words("room rate fast"), "write it like 600/m")
}

func ticketsAndPasses(f *fleet) {
	t, inside := f.t, f.visitor()
	f.run("exec", "balancer", "--", "systemctl stop primetime-room && rm -f /var/lib/primetime/room.json") // for an empty line
	f.run("exec", "balancer", "--", "systemctl start primetime-room")
	f.room("resume")
	inside.enter("/checkout")
	pass := inside.cookie("primetime_pass")
	leader := f.room("pause").Leader
	holder, later := f.visitor(), f.visitor()
	holder.get("/checkout")
	ahead := func(v *visitor) int {
		return decode[struct{ Ahead int }](t, v.get("/checkout", "Accept", "application/json").body).Ahead
	}
	equal(t, "ahead of the second", ahead(later), 1)

	fields := strings.FieldsFunc(pass, func(r rune) bool { return r == '.' || r == '~' })
	for _, forged := range []string{fields[0] + "." + fields[1] + "9~" + fields[2], fields[0] + "X." + fields[1] + "~" + fields[2], fields[0] + "." + fields[1] + "~", "primetime_pass=~"} {
		equal(t, forged+" waits", waits(f.stranger().get("/checkout", "Cookie", forged)), true)
	}
	time.Sleep(time.Second) // for the other balancer to hear of the line
	f.run("node", "kill", leader)
	holder.client.CloseIdleConnections()
	later.client.CloseIdleConnections()
	eventually(t, 15*time.Second, "both to hold their places under the other balancer", func() bool {
		time.Sleep(time.Second)
		now := f.room("status")
		return now.Leader != leader && now.State == "paused" && ahead(holder) == 0 && ahead(later) == 1 && now.Waiting == 2
	})
	renewed := f.stranger().get("/checkout", "Cookie", pass)
	if cookie := renewed.header.Get("Set-Cookie"); waits(renewed) || !strings.HasPrefix(cookie, fields[0]) || strings.HasPrefix(cookie, pass) {
		t.Errorf("the pass %s was answered with %q", pass, cookie)
	}

	// A crowd shows one ticket. Whoever it admits has it taken away; the rest count as newcomers.
	f.room("rate", "21/s")
	f.run("node", "start", leader)
	ticket := holder.cookie("primetime_ticket")
	f.room("resume")
	var admitted atomic.Int64
	var crowd sync.WaitGroup
	for range 30 {
		v := f.stranger()
		crowd.Go(func() {
			for range 8 {
				if r, err := v.try(http.MethodGet, "/checkout", "", "Cookie", ticket); err == nil && !waits(r) && strings.Contains(fmt.Sprint(r.header["Set-Cookie"]), "primetime_ticket=;") {
					admitted.Add(1)
				}
				time.Sleep(500 * time.Millisecond)
			}
		})
	}
	crowd.Wait()
	equal(t, "admitted on one ticket", admitted.Load(), 1)
	sharer, refused := f.stranger(), false
	for i := 0; i < 400 && !refused; i++ {
		r, _ := sharer.try(http.MethodGet, "/checkout", "", "Cookie", pass)
		refused = r.status == http.StatusTooManyRequests
	}
	equal(t, "a pass that is used 400 times is slowed", refused, true)
}

func preQueue(f *fleet) {
	f.write("wait.html", "<p>100% {{state}}, {{minutes}} min, $x %[src] \\n 'é'</p>\n")
	f.write(".primetimeignore", "wait.html\n.primetimeignore\n")
	opens := time.Now().UTC().Add(30 * time.Second)
	f.configure(fmt.Sprintf(edgeConfig, "1h", `, page: wait.html, opens: "`+opens.Format(time.DateTime)+`"`) + "event: {timezone: UTC}\n")
	f.up()
	eventually(f.t, 5*time.Second, "the room to hear of it", func() bool { return f.room("status").State == "early" })
	v := f.visitor()
	for range 2 {
		equal(f.t, "the owner's page", v.get("/checkout").body, "<p>100% early, 1 min, $x %[src] \\n 'é'</p>\n")
	}
	equal(f.t, "state", f.room("resume", "--now").State, "waiting")
}
