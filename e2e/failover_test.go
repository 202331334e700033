package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// misdirect has a node send what is meant for an address to nobody. It returns the cure.
func (f *fleet) misdirect(node, address string) (heal func()) {
	f.t.Helper()
	processes := must(os.ReadFile(fmt.Sprintf("%s/%s/supervisor/cgroup.procs", cgroupsOf(f.rememberID())[0], node)))
	namespace := must(netns.GetFromPid(must(strconv.Atoi(strings.Fields(string(processes))[0]))))
	defer namespace.Close()
	inside := must(netlink.NewHandleAt(namespace, unix.NETLINK_ROUTE))
	nobody := &netlink.Neigh{
		LinkIndex: must(inside.LinkByName("eth0")).Attrs().Index, State: netlink.NUD_PERMANENT, IP: net.ParseIP(address), HardwareAddr: net.HardwareAddr{2, 0, 0, 0, 0, 0},
	}
	check(f.t, inside.NeighSet(nobody))
	return func() {
		defer inside.Close()
		check(f.t, inside.NeighDel(nobody))
	}
}

// cutOff silently drops, both ways, everything between a node and each node of a role. It returns the cure.
func (f *fleet) cutOff(nodes []nodeStatus, victim, role string) (heal func()) {
	self := nodes[slices.IndexFunc(nodes, func(n nodeStatus) bool { return n.Name == victim })]
	var cures []func()
	for _, other := range nodes {
		if other.Name != victim && (role == "all" || other.Role == role) {
			cures = append(cures, f.misdirect(victim, other.Address), f.misdirect(other.Name, self.Address))
		}
	}
	return func() {
		for _, cure := range cures {
			cure()
		}
	}
}

type sale struct {
	id           int64
	node, server string
	acknowledged time.Time
}

// till has clients write numbered rows and decrement one stock row, in one transaction each.
type till struct {
	mu      sync.Mutex
	sales   []sale
	refused int
	stop    func()
	stock   int
}

func (f *fleet) openTill(clients int) *till {
	f.sql("DELETE FROM sales")
	ctx, cancel := context.WithTimeout(context.Background(), loadDuration)
	var running sync.WaitGroup
	var numbers atomic.Int64
	tl := &till{stock: must(strconv.Atoi(f.sql("SELECT remaining FROM stock"))), stop: func() {
		cancel()
		running.Wait()
	}}
	f.t.Cleanup(tl.stop)
	for range clients {
		v := f.visitor()
		running.Go(func() {
			for id := numbers.Add(1); ctx.Err() == nil && id < 10*loadRequests; id = numbers.Add(1) {
				r, err := v.try(http.MethodPost, fmt.Sprint("/sell?id=", id), "")
				tl.mu.Lock()
				if answer := strings.Fields(r.body); err == nil && r.status == http.StatusOK {
					tl.sales = append(tl.sales, sale{id, answer[0], answer[2], time.Now()})
				} else {
					tl.refused++
				}
				tl.mu.Unlock()
				time.Sleep(250 * time.Millisecond)
			}
		})
	}
	return tl
}

// resumed returns when the last web node first had a write acknowledged by another server than old.
func (tl *till) resumed(since time.Time, old string, webNodes int) (at time.Time, ok bool) {
	tl.mu.Lock()
	defer tl.mu.Unlock()
	seen := map[string]bool{}
	for _, s := range tl.sales {
		if s.acknowledged.After(since) && s.server != old {
			if seen[s.node] = true; len(seen) == webNodes {
				return s.acknowledged, true
			}
		}
	}
	return at, false
}

// balance checks every node's copy against the till, and that the writers took turns the given number of times.
func (tl *till) balance(f *fleet, changes int) {
	f.t.Helper()
	tl.stop()
	for _, node := range f.status().role("db") {
		ask := func(query string) string {
			return f.run("exec", node, "--", "mariadb", "-N", f.name, "-e", "SET wsrep_sync_wait = 1; "+query)
		}
		stored := sortedLines(ask("SELECT id FROM sales"))
		for _, s := range tl.sales {
			if _, found := slices.BinarySearch(stored, fmt.Sprint(s.id)); !found {
				f.t.Fatalf("%s lacks sale %d, which %s acknowledged", node, s.id, s.server)
			}
		}
		equal(f.t, "stock on "+node, ask("SELECT remaining FROM stock"), fmt.Sprintln(tl.stock-len(stored)))
		equal(f.t, "changes of writer in "+node+"'s rows", len(slices.Compact(strings.Fields(ask("SELECT server FROM sales ORDER BY at"))))-1, changes)
	}
	f.t.Logf("%d sales acknowledged and present, %d refused, %d changes of writer", len(tl.sales), tl.refused, changes)
}

// failovers kills, freezes and cuts off the writer in turn, and returns the longest wait for writes to resume.
func failovers(f *fleet, clients, rounds int) (longest time.Duration) {
	web, tl := len(f.status().role("web")), f.openTill(clients)
	for round := range rounds {
		for _, fault := range []string{"killed", "frozen", "cut off"} {
			time.Sleep(time.Second)
			_, old := f.expectShape(1, web, 3)
			nodes := f.status().Nodes
			began, mend := time.Now(), func() { f.run("node", "start", old) }
			switch fault {
			case "killed":
				f.run("node", "kill", old)
			case "frozen":
				f.freeze(old, true)
				mend = func() { f.freeze(old, false) }
			default: // from the other members alone, so that the app still reaches it, and then from all
				mend = f.cutOff(nodes, old, []string{"db", "all"}[round%2])
			}
			var at time.Time
			explain := sync.OnceFunc(func() {
				f.t.Log(f.run("logs", "db", "--lines", "200"), f.run("logs", "web", "--service", "database-proxy", "--lines", "3"))
			})
			eventually(f.t, 30*time.Second, "writes to resume", func() (ok bool) {
				if at, ok = tl.resumed(began, old, web); ok && at.Sub(began) > 6*time.Second || time.Since(began) > 20*time.Second {
					explain()
				}
				return ok
			})
			f.t.Logf("%s %s: every web node writes again after %.1fs", old, fault, at.Sub(began).Seconds())
			longest = max(longest, at.Sub(began))
			mend()
			eventually(f.t, 2*time.Minute, old+" to rejoin", func() bool { return len(f.status().names(func(n nodeStatus) bool { return !n.Healthy })) == 0 })
			if _, writer := f.expectShape(1, web, 3); writer == old {
				f.t.Error("the old writer took the role back")
			}
			equal(f.t, "the old writer is read-only", f.sh(old, "mariadb -Ne 'SELECT @@read_only'"), "1")
		}
	}
	tl.balance(f, 3*rounds)
	return longest
}

// cronFailover breaks the leader, and returns how long it took for another to lead.
func cronFailover(f *fleet, fault func(leader string) (mend func())) time.Duration {
	old, began := strings.TrimSpace(f.run("leader")), time.Now()
	mend := fault(old)
	eventually(f.t, 90*time.Second, "another cron leader", func() bool { return strings.TrimSpace(f.run("leader")) != old })
	took := time.Since(began)
	mend()
	return took
}
