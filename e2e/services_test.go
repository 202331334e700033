package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// latencies has three visitors ask for a 50 ms page for a while, and returns how long each request took, sorted.
func (f *fleet) latencies(span time.Duration) (all []time.Duration) {
	var visitors sync.WaitGroup
	var mu sync.Mutex
	for range 3 {
		v := f.visitor()
		visitors.Go(func() {
			for i, end := 0, time.Now().Add(span); i < loadRequests && time.Now().Before(end); i++ {
				began := time.Now()
				if r, err := v.try(http.MethodGet, "/slow?seconds=0.05", ""); r.status != http.StatusOK {
					f.t.Errorf("got %d, %v", r.status, err)
					return
				}
				mu.Lock()
				all = append(all, time.Since(began))
				mu.Unlock()
			}
		})
	}
	visitors.Wait()
	slices.Sort(all)
	return all
}

// blockedProcess runs four single-threaded processes, and leaves the fleet to find out that they are.
func blockedProcess(t *testing.T, seconds int) (f *fleet, normal, blocked []time.Duration) {
	f = newProject(t, "block", "testdata/probe")
	f.write("primetime.yaml", "name: block\n"+strings.Replace(probeApp, "probe.py serve", "probe.py serve one", 1)+"  processes: 4\n"+smallest)
	f.up()
	span := time.Duration(seconds) * time.Second
	normal = f.latencies(span / 3)
	var blocker sync.WaitGroup
	v := f.visitor()
	blocker.Go(func() {
		if r, err := v.try(http.MethodGet, fmt.Sprint("/slow?seconds=", seconds), ""); r.status != http.StatusOK {
			t.Errorf("the blocking request got %d, %v", r.status, err)
		}
	})
	time.Sleep(200 * time.Millisecond)
	blocked = f.latencies(span - time.Second)
	blocker.Wait()
	return f, normal, blocked
}

// TestNoRequestQueuesBehindABlockedProcess needs no fine timing: one that did would wait for seconds.
func TestNoRequestQueuesBehindABlockedProcess(t *testing.T) {
	f, _, blocked := blockedProcess(t, 6)
	if slices.Max(blocked) > 3*time.Second {
		t.Errorf("a request waited %s", slices.Max(blocked))
	}

	// With its only process blocked, the request behind runs out of queue time, and the blocker out of its own.
	f.configure("  concurrency: 1\ntimeouts: {queue: 500ms, request: 4s}\n" + smallest)
	f.run("deploy", "--all-at-once")
	blocker, v := make(chan reply), f.visitor()
	go func() {
		r, _ := v.try(http.MethodPost, "/slow?seconds=30", "")
		blocker <- r
	}()
	eventually(t, 3*time.Second, "the blocker", func() bool { return f.status().Nodes[1].Requests == 1 })
	contains(t, f.visitor().expect(http.StatusServiceUnavailable, http.MethodGet, "/", "").body, "back in a moment")
	equal(t, "the blocker's status", (<-blocker).status, http.StatusGatewayTimeout)
}
