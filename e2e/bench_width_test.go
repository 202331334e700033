//go:build bench

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

// TestBenchWidth times the commands on fleets of several sizes, each made from nothing. Ten nodes are the
// yardstick, and so quick that one run is mostly luck, so theirs is the median of three.
func TestBenchWidth(t *testing.T) {
	commands := []string{
		"up", "up", "plan", "status", "exec all -- true", "logs --lines 10", "cache purge", "cache warm", "emergency on", "emergency off",
		"node drain web-2", "node undrain web-2", "mail test", "check", "runbook suggest", "db export", "report", "inventory", "deploy", "rollback",
		"deploy --all-at-once", "down --yes",
	}
	type trial struct{ width, command int }
	timings := map[trial][]timing{}
	for _, width := range []int{3, 10, 10, 20, 100, 10} {
		if !t.Run(fmt.Sprint(width), func(t *testing.T) {
			f := newProject(t, "shop", "../examples/shop")
			f.write("primetime.yaml", fmt.Sprintf("%sweb: {nodes: %d}\ndatabase: {size: 1cpu-2gb}\n", must(os.ReadFile(f.path("primetime.yaml"))), width))
			f.run("image", "build")
			for i, line := range commands {
				if strings.HasPrefix(line, "deploy") {
					f.write("public/new.css", line)
				}
				began, cmd := time.Now(), f.command(words(line)...)
				r := f.finish(cmd)
				timings[trial{width, i}] = append(timings[trial{width, i}], timingOf(cmd, began))
				if f.rememberID(); r.code != 0 {
					t.Fatalf("%s failed:\n%s%s", line, r.stdout, r.stderr)
				}
				if line == "up" || line == "rollback" || strings.HasPrefix(line, "deploy") {
					f.expectShape(1, width, 3)
				}
			}
		}) {
			return
		}
	}
	fmt.Printf("RESULT %-22s %14d %14d %14d %14d web nodes | per node, 100 against 10\n", "", 3, 10, 20, 100)
	for i, line := range commands {
		at := func(width int) timing { return middle(timings[trial{width, i}]) }
		few, many := at(10), at(100)
		fmt.Printf("RESULT %-22s %14s %14s %14s %14s           | time %.2fx, memory %.2fx\n", line, at(3), few, at(20), many,
			many.took.Seconds()/few.took.Seconds()/10, float64(many.memoryMB)/float64(few.memoryMB)/10)
	}
}
