// Package e2e drives the compiled CLI against real local fleets: real daemons, over real SSH.
// All traffic goes to loopback, or stays inside a fleet's own network namespace.
package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// binary is the CLI under test.
var binary string

func TestMain(m *testing.M) {
	if flag.Parse(); testing.Short() {
		fmt.Println("e2e: -short leaves out every fleet test; `make test` runs them")
		return
	}
	if err := prepare(); err != nil {
		fmt.Println("e2e:", err)
		os.Exit(1)
	}
	m.Run()
}

// prepare does what `make test` has already done, for a bare `go test`.
func prepare() (err error) {
	if os.Geteuid() != 0 && os.Getenv("PROVIDER") == "" { // a cloud needs none
		return fmt.Errorf("fleet tests need root; run `make test`, which uses sudo")
	}
	if binary = os.Getenv("PRIMETIME_BINARY"); binary != "" {
		return nil
	}
	if output, err := exec.Command("sh", "-c", "./install-tools.sh host test && make -C .. build").CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	binary, err = filepath.Abs("../bin/primetime")
	return err
}
