package fleet

import (
	"fmt"
	"testing"
	"time"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/stacks"
)

func TestCostFollowsTheSchedule(t *testing.T) {
	now := time.Date(2027, 3, 5, 12, 0, 0, 0, time.UTC)
	c := config.Config{Event: config.Event{Timezone: "America/Chicago", Schedule: []config.EventStep{
		{At: "2027-03-05 12:00", Down: true}, {At: "2027-03-04 12:00", Scale: 50}, {At: "2027-03-05 07:00", Scale: 10}, {At: "2027-03-05 09:00", Scale: 1},
	}}}
	var machines []stacks.Machine
	for _, node := range (topology.Counts{mainWeb: 2, mainCluster: 1}).Nodes("shop") {
		machines = append(machines, stacks.Machine{
			Node: node, Created: now.Add(-61 * time.Minute), Price: stacks.Price{Hourly: 1, Currency: "EUR", Unit: time.Hour},
		})
	}
	// It is 06:00 in Chicago. Ahead lie an hour of 3 machines, two of 11, and three of 2.
	cost := costOf(c.Steps(), machines, stacks.Amount{Value: 0.5}, now)
	if got := fmt.Sprint(cost.Hourly, cost.SoFar, cost.Ahead, cost.Teardown.Sub(now)); got != "3 6.5 31 6h0m0s" {
		t.Errorf("got %s", got)
	}
}
