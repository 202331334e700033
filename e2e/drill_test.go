//go:build drills

package e2e

import (
	"os"
	"strconv"
	"testing"
	"time"
)

// TestDrillKills picks new points each time. SEED repeats a run's choice.
func TestDrillKills(t *testing.T) {
	seed, err := strconv.ParseUint(os.Getenv("SEED"), 10, 64)
	if err != nil {
		seed = uint64(time.Now().Unix())
	}
	runCrashes(t, seed, 20)
}

func TestDrillDeploysOnOneNode(t *testing.T)  { deployUnderLoad(t, 1, 10, "") }
func TestDrillDeploysOnSixNodes(t *testing.T) { deployUnderLoad(t, 6, 10, "") }
