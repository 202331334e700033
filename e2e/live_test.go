//go:build live

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"testing"
)

// TestLive spends real money, in the account that the vendor's usual credentials open.
func TestLive(t *testing.T) {
	g := ground{
		provider: fmt.Sprintf("{kind: %q, region: %q}", cmp.Or(os.Getenv("PROVIDER"), "unset"), os.Getenv("REGION")),
		widest:   2, standby: true, billed: true, power: true,
	}
	f := newSuiteFleet(t, g)
	conform(f, g)
	finishSuite(f)
}
