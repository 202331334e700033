package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// crashes kills commands at random points, and then runs them again.
type crashes struct {
	*fleet
	random *rand.Rand
	took   map[string]time.Duration // how long each command last ran undisturbed
	ledger ledger
	killed int
}

// survive runs a command to its end the first time, to learn how long it takes. Later it first kills it with
// SIGKILL somewhere in that span.
func (c *crashes) survive(label string, args ...string) {
	c.t.Helper()
	span, known := c.took[label]
	if known {
		cmd, delay := c.command(args...), time.Duration(c.random.Float64()*float64(span))
		var progress strings.Builder
		cmd.Stderr = &progress
		check(c.t, cmd.Start())
		killer := time.AfterFunc(delay, func() { _ = cmd.Process.Kill() })
		err := cmd.Wait()
		if killer.Stop(); cmd.ProcessState.Exited() && err != nil {
			c.t.Fatalf("%s failed by itself:\n%s", label, &progress)
		} else if err != nil {
			c.killed++
			lines := strings.Split("\n"+progress.String(), "\n")
			c.t.Logf("killed %s at %.2fs of %.1fs, after: %.90s", label, delay.Seconds(), span.Seconds(), lines[max(0, len(lines)-2)])
		}
		c.rememberID()
	}
	began := time.Now()
	c.run(args...)
	if !known {
		c.took[label] = time.Since(began)
	}
}

// trade gives every web node some orders and uploads.
func (c *crashes) trade(round string) {
	c.url = c.status().URL
	v := c.visitor()
	for i := range 12 {
		id := fmt.Sprintf("%s-%d", round, i)
		v.post("/order?id="+id, nil)
		c.ledger.orders = append(c.ledger.orders, id)
	}
	for i := range 12 {
		id := fmt.Sprintf("%s-%d", round, i)
		v.expect(http.StatusOK, http.MethodPost, "/upload?id="+id, id)
		c.ledger.uploads = append(c.ledger.uploads, id)
	}
}

func (c *crashes) audit() {
	c.t.Helper()
	c.awaitJobs()
	same(c.t, "orders", c.events("order"), c.ledger.orders)
	same(c.t, "mail jobs", c.events("did-mail"), c.ledger.orders)
	same(c.t, "uploads", c.uploaded(), c.ledger.uploads)
}

// round takes a fleet through its whole life, starting from the last round's backup.
func (c *crashes) round(name string) {
	up := []string{"up"}
	if backups, _ := filepath.Glob(c.path("backups/*.zip")); len(backups) > 0 {
		up = append(up, "--restore", slices.Max(backups))
	}
	c.survive("up", up...)
	c.rememberID()
	c.expectShape(1, 2, 3)
	c.audit()
	c.survive("scale 5", "scale", "5")
	c.expectShape(1, 5, 3)
	c.run("leader", "web-5")
	c.trade(name + "a")
	c.survive("scale 1", "scale", "1")
	c.expectShape(1, 1, 3)
	equal(c.t, "machines on disk", len(must(filepath.Glob(filepath.Join(localRoot(), "fleets", c.rememberID(), "machines/[^.]*")))), 5)
	c.audit()
	c.trade(name + "b")
	c.survive("down", "down", "--yes")
	c.expectNothingLeft()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// runCrashes goes on until enough commands have been killed part-way.
func runCrashes(t *testing.T, seed uint64, kills int) {
	t.Logf("seed %d", seed)
	c := &crashes{fleet: newProbe(t, "crash", "web: {nodes: 2}\n"), random: rand.New(rand.NewPCG(seed, 0)), took: map[string]time.Duration{}}
	c.run("image", "build")
	for round := 0; c.killed < kills && !t.Failed(); round++ {
		c.round(fmt.Sprint(round))
	}
	c.up("--restore", slices.Max(must(filepath.Glob(c.path("backups/*.zip")))))
	c.audit()
	t.Logf("%d commands killed; %d orders and %d uploads accounted for", c.killed, len(c.ledger.orders), len(c.ledger.uploads))
}

func TestKilledCommandsCanBeRunAgain(t *testing.T) { runCrashes(t, 1, 2) }
