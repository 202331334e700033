package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

type reply struct {
	status int
	header http.Header
	body   string
	url    string // after redirects
}

// visitor is a browser: it keeps cookies and connections.
type visitor struct {
	t      *testing.T
	site   string
	client *http.Client
}

func (f *fleet) visitor() *visitor {
	jar, _ := cookiejar.New(nil)
	transport := &http.Transport{IdleConnTimeout: 5 * time.Second}
	f.t.Cleanup(transport.CloseIdleConnections)
	return &visitor{f.t, f.url, &http.Client{Jar: jar, Transport: transport, Timeout: 90 * time.Second}}
}

// try sends a request. Headers come as name, value pairs.
func (v *visitor) try(method, path, body string, headers ...string) (reply, error) {
	request, err := http.NewRequestWithContext(context.Background(), method, v.site+path, strings.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := v.client.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(text), response.Request.URL.Path}, err
}

func (v *visitor) expect(status int, method, path, body string, headers ...string) reply {
	v.t.Helper()
	r, err := v.try(method, path, body, headers...)
	if err != nil || r.status != status {
		v.t.Fatalf("%s %s: got %d (%v), want %d\n%.2000s", method, path, r.status, err, status, r.body)
	}
	return r
}

func (v *visitor) get(path string, headers ...string) reply {
	v.t.Helper()
	return v.expect(http.StatusOK, http.MethodGet, path, "", headers...)
}

func (v *visitor) post(path string, form url.Values) reply {
	v.t.Helper()
	return v.expect(http.StatusOK, http.MethodPost, path, form.Encode(), "Content-Type", "application/x-www-form-urlencoded")
}

func (v *visitor) answers(status int) func() bool {
	return func() bool {
		r, _ := v.try(http.MethodGet, "/", "")
		return r.status == status
	}
}

// postTo repeats a POST until the named node has taken it.
func (v *visitor) postTo(node, path, body string) {
	v.t.Helper()
	for range 200 {
		if strings.HasPrefix(v.expect(http.StatusOK, http.MethodPost, path+"&only="+node, body).body, node+" ") {
			return
		}
	}
	v.t.Fatalf("%s gets no requests", node)
}

// ledger is what the probe app has acknowledged.
type ledger struct {
	mu              sync.Mutex
	requests        int
	failures        []string
	orders, uploads []string
	servedBy        map[string]bool
}

// load is a bounded stream of mixed requests: pages with their assets, slow requests, orders and uploads.
type load struct {
	ledger
	running context.Context
	stop    context.CancelFunc
	clients sync.WaitGroup
}

const (
	loadRequests = 100_000
	loadDuration = 15 * time.Minute
)

// startLoad runs until end. slow is how long its slow requests take, in seconds.
func (f *fleet) startLoad(slow float64) *load {
	ctx, stop := context.WithTimeout(context.Background(), loadDuration)
	l := &load{servedBy: map[string]bool{}, running: ctx, stop: stop}
	f.t.Cleanup(func() {
		stop()
		l.clients.Wait()
	})
	for range 2 {
		l.client(f, 20*time.Millisecond, func(v *visitor, _ string) {
			if page, ok := l.request(v, http.MethodGet, "/page", ""); ok {
				l.request(v, http.MethodGet, page[strings.LastIndexByte(page, ' ')+1:], "")
			}
		})
		l.client(f, 30*time.Millisecond, func(v *visitor, _ string) { l.request(v, http.MethodPost, "/", "x") })
		l.client(f, 0, func(v *visitor, _ string) { l.request(v, http.MethodPost, fmt.Sprint("/slow?seconds=", slow), "x") })
	}
	l.client(f, 200*time.Millisecond, func(v *visitor, id string) {
		if _, ok := l.request(v, http.MethodPost, "/order?id="+id, ""); ok {
			l.orders = append(l.orders, id)
		}
	})
	l.client(f, 200*time.Millisecond, func(v *visitor, id string) {
		if _, ok := l.request(v, http.MethodPost, "/upload?id="+id, id); ok {
			l.uploads = append(l.uploads, id)
		}
	})
	return l
}

func (l *load) client(f *fleet, pause time.Duration, visit func(v *visitor, id string)) {
	v, run := f.visitor(), time.Now().UnixNano()
	l.clients.Go(func() {
		for i := 0; i < loadRequests && l.running.Err() == nil; i++ {
			visit(v, fmt.Sprintf("%x-%d", run, i))
			time.Sleep(pause)
		}
	})
}

func (l *ledger) request(v *visitor, method, path, body string) (string, bool) {
	r, err := v.try(method, path, body)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.requests++; err != nil || r.status != http.StatusOK {
		l.failures = append(l.failures, fmt.Sprintf("%s %s %s: %d %v %.60q", time.Now().Format("15:04:05.000"), method, path, r.status, err, r.body))
		return "", false
	}
	if method == http.MethodPost {
		l.servedBy[strings.Fields(r.body)[0]] = true
	}
	return r.body, true
}

func (l *load) end() {
	l.stop()
	l.clients.Wait()
}

func (l *load) endWithoutFailure(t *testing.T) {
	t.Helper()
	l.end()
	t.Logf("%d requests, %d failed; %d orders, %d uploads", l.requests, len(l.failures), len(l.orders), len(l.uploads))
	if len(l.failures) > 0 || l.requests < 20 {
		t.Errorf("%d of %d requests failed:\n%s", len(l.failures), l.requests, strings.Join(l.failures[:min(len(l.failures), 15)], "\n"))
	}
}

func (f *fleet) awaitJobs() {
	f.t.Helper()
	eventually(f.t, time.Minute, "the due jobs", func() bool { return f.sql("SELECT COUNT(*) FROM jobs WHERE due <= NOW()") == "0" })
}

// uploaded lists the uploads that some web node holds intact. Each one's content is its own name.
func (f *fleet) uploaded() []string {
	f.t.Helper()
	var names []string
	for _, node := range f.status().role("web") {
		for _, line := range sortedLines(f.sh(node, "cd /srv/app/current/uploads && grep -r '' . || true")) {
			if name, content, _ := strings.Cut(strings.TrimPrefix(line, "./"), ":"); name == content {
				names = append(names, name)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// expectNothingLost checks the fleet against the ledger: every order's row, job and mail, and every upload's job and file.
func (f *fleet) expectNothingLost(l *ledger) {
	f.t.Helper()
	f.awaitJobs()
	same(f.t, "orders", f.events("order"), l.orders)
	same(f.t, "mail jobs", f.events("did-mail"), l.orders)
	same(f.t, "upload jobs", f.events("did-upload"), l.uploads)
	same(f.t, "uploaded files", f.uploaded(), l.uploads)
	var mailed []string
	for deadline := time.Now().Add(20 * time.Second); len(mailed) < len(l.orders) && time.Now().Before(deadline); {
		mailed = nil
		for _, m := range f.inbox() {
			if id, isOrder := strings.CutPrefix(m.Subject, "order "); isOrder {
				mailed = append(mailed, id)
			}
		}
	}
	same(f.t, "mails", mailed, l.orders)
}
