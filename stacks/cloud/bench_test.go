//go:build bench

package cloud_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/primetime-cli/primetime/stacks/cloud/cloudtest"
)

// TestBenchState times the stack and its state on the AWS stand-in, where servers boot at once.
func TestBenchState(t *testing.T) {
	aws := vendors[2]
	for _, servers := range []int{50, 500} {
		world := aws.start(t, cloudtest.Conditions{Quota: 4 * servers})
		f, wanted, last := aws.fleet(t, world.Env, ours), layout("", 1, servers-1), time.Now()
		lap := func(what string) {
			fmt.Printf("RESULT %3d servers: %-28s %6.2fs, %5.1f ms each\n", servers, what, time.Since(last).Seconds(), 1000*time.Since(last).Seconds()/float64(servers))
			last = time.Now()
		}
		f.apply(wanted)
		lap("create")
		f = f.reopen(true)
		inventory, err := f.Inventory()
		must(t, err)
		expect(t, "servers", len(inventory.Machines), servers)
		lap("read the state")
		f.apply(wanted)
		lap("plan, with nothing to do")
		f.apply(layout("", 1, servers-2))
		lap("remove one")
		f.down()
		lap("destroy")
	}
}
