//go:build bench

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

// TestBenchWidth times the commands on fleets of several sizes, each made from nothing.
func TestBenchWidth(t *testing.T) {
	commands := []string{
		"up", "up", "plan", "status", "exec all -- true", "logs --lines 10", "cache purge", "cache warm", "emergency on", "emergency off",
		"node drain web-2", "node undrain web-2", "mail test", "check", "runbook suggest", "db export", "report", "inventory", "deploy", "rollback",
		"deploy --all-at-once", "down --yes",
	}
	widths, timings := []int{3, 10, 20, 100}, map[int][]timing{}
	for _, width := range widths {
		t.Run(fmt.Sprint(width), func(t *testing.T) {
			f := newProject(t, "shop", "../examples/shop")
			f.write("primetime.yaml", fmt.Sprintf("%sweb: {nodes: %d}\ndatabase: {size: 1cpu-2gb}\n", must(os.ReadFile(f.path("primetime.yaml"))), width))
			f.run("image", "build")
			for _, line := range commands {
				if strings.HasPrefix(line, "deploy") {
					f.write("public/new.css", line)
				}
				began, cmd := time.Now(), f.command(words(line)...)
				r := f.finish(cmd)
				timings[width] = append(timings[width], timingOf(cmd, began))
				if f.rememberID(); r.code != 0 {
					t.Fatalf("%s failed:\n%s%s", line, r.stdout, r.stderr)
				}
				if line == "up" || line == "rollback" || strings.HasPrefix(line, "deploy") {
					f.expectShape(1, width, 3)
				}
			}
		})
	}
	fmt.Printf("RESULT %-22s %14d %14d %14d %14d web nodes | per node, 100 against 10\n", "", widths[0], widths[1], widths[2], widths[3])
	for i, line := range commands {
		fmt.Printf("RESULT %-22s", line)
		for _, width := range widths {
			if i >= len(timings[width]) {
				t.Fatalf("%s did not run on %d nodes", line, width)
			}
			fmt.Printf(" %14s", timings[width][i])
		}
		few, many := timings[10][i], timings[100][i]
		fmt.Printf("           | time %.2fx, memory %.2fx\n", many.took.Seconds()/few.took.Seconds()/10, float64(many.memoryMB)/float64(few.memoryMB)/10)
	}
}
