// Package galera runs a database node: its place in the cluster, the choice of writer, and dumps.
package galera

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/wait"
)

const (
	server    = "/usr/sbin/mariadbd"
	dataDir   = "/var/lib/mysql"
	stateFile = dataDir + "/grastate.dat"
	viewFile  = dataDir + "/gvwstate.dat"
	// bootstrapFile makes the next start, and only that one, found a cluster.
	bootstrapFile = "/run/mysqld/bootstrap"
	noCluster     = "00000000-0000-0000-0000-000000000000"
)

var (
	savedPosition     = regexp.MustCompile(`uuid:\s+(\S+)\s+seqno:\s+(-?\d+)`)
	recoveredPosition = regexp.MustCompile(`Recovered position: ([0-9a-f-]+):(-?\d+)`)
)

func writeState(path, content string) error {
	if err := system.WriteFile(path, []byte(content), 0o660); err != nil {
		return err
	}
	return system.Stream(context.Background(), nil, nil, "chown", "mysql:mysql", path)
}

// Seed has a node that never ran claim the position that the image left its data folder at. A node that joins
// later does not, so it can never be mistaken for a copy of the data.
func Seed(context.Context, nodeapi.None) error {
	if system.Exists(stateFile) || system.IsEnabled(nodeapi.DatabaseUnit) {
		return nil
	}
	return claimSeed(dataDir)
}

func claimSeed(dir string) error {
	seed, err := os.ReadFile(dir + "/grastate.seed")
	if err != nil {
		return err
	}
	return writeState(filepath.Join(dir, filepath.Base(stateFile)), strings.Replace(string(seed), "safe_to_bootstrap: 1", "safe_to_bootstrap: 0", 1))
}

// Halt kills the server. One that is waiting for a majority ignores a polite stop, and InnoDB loses nothing.
// Not even a reboot starts it before Start does, for its data may be about to be replaced.
func Halt(ctx context.Context, _ nodeapi.None) error {
	if err := errors.Join(system.Disable(nodeapi.DatabaseUnit), system.Begin(ctx, system.StopJob, nodeapi.DatabaseUnit)); err != nil {
		return err
	}
	return wait.Until(ctx, 100*time.Millisecond, func() error {
		states, err := system.States(ctx, nodeapi.DatabaseUnit)
		if err != nil {
			return err
		} else if states[nodeapi.DatabaseUnit] == nodeapi.Stopped {
			// Or it would try to restore its old majority, or found another, when it should join the new one.
			return errors.Join(os.RemoveAll(viewFile), os.RemoveAll(bootstrapFile))
		}
		return errors.Join(errors.New("MariaDB has not stopped"), kill(ctx))
	})
}

func kill(ctx context.Context) error {
	return system.Stream(ctx, nil, nil, "systemctl", "kill", "--signal=KILL", nodeapi.DatabaseUnit)
}

func parsePosition(match []string) nodeapi.Position {
	sequence, _ := strconv.ParseInt(match[2], 10, 64)
	if match[1] == noCluster || sequence < 0 {
		return nodeapi.Position{}
	}
	return nodeapi.Position{Cluster: match[1], Sequence: sequence}
}

// Position returns how far a stopped node had got. After a crash only InnoDB knows.
func Position(ctx context.Context, _ nodeapi.None) (nodeapi.Position, error) {
	saved, _ := os.ReadFile(stateFile)
	match := savedPosition.FindStringSubmatch(string(saved))
	if match == nil || system.Exists(dataDir+"/sst_in_progress") {
		return nodeapi.Position{}, nil
	}
	if clean := parsePosition(match); clean.Cluster != "" {
		return clean, nil
	}
	log, err := exec.CommandContext(ctx, server, "--user=mysql", "--wsrep-recover", "--skip-ssl").CombinedOutput()
	if match = recoveredPosition.FindStringSubmatch(string(log)); err != nil || match == nil {
		return nodeapi.Position{}, fmt.Errorf("MariaDB could not recover its position:\n%s", log[max(0, len(log)-1500):])
	}
	return parsePosition(match), nil
}

// BecomeServer turns this process into MariaDB, at the position that it had reached.
func BecomeServer(ctx context.Context) error {
	args := []string{server}
	if os.Remove(bootstrapFile) == nil {
		args = append(args, "--wsrep-new-cluster")
	}
	position, err := Position(ctx, nodeapi.None{})
	if err != nil {
		return err
	}
	if position.Cluster != "" {
		args = append(args, fmt.Sprintf("--wsrep-start-position=%s:%d", position.Cluster, position.Sequence))
	}
	return syscall.Exec(server, args, os.Environ())
}

// Convene gives a halted node the memory of a majority that it was never part of. Galera restores such a majority as
// soon as all of its members meet, and those at one position then need no transfer of state.
func Convene(_ context.Context, founding nodeapi.Founding) error {
	view := fmt.Sprintf("my_uuid: %s\n#vwbeg\nview_id: 3 %s 1\nbootstrap: 0\n", founding.Members[founding.Self], founding.Members[0])
	for _, member := range founding.Members {
		view += "member: " + member + " 0\n"
	}
	return writeState(viewFile, view+"#vwend\n")
}

// Start starts the server and waits until it is synced.
func Start(ctx context.Context, bootstrap bool) error {
	if bootstrap {
		saved, err := os.ReadFile(stateFile)
		if err != nil {
			return err
		}
		err = errors.Join(writeState(stateFile, strings.Replace(string(saved), "safe_to_bootstrap: 0", "safe_to_bootstrap: 1", 1)),
			os.RemoveAll(viewFile), os.WriteFile(bootstrapFile, nil, 0o644))
		if err != nil {
			return err
		}
	}
	began := time.Now()
	if err := errors.Join(os.RemoveAll(resignedFile), system.Enable(nodeapi.DatabaseUnit), system.Begin(ctx, system.StartJob, nodeapi.DatabaseUnit)); err != nil {
		return err
	}
	db := Root("")
	defer db.Close()
	lastLook, allowedRestarts := time.Now(), system.Restarts(ctx, nodeapi.DatabaseUnit)+3
	err := wait.Until(ctx, 100*time.Millisecond, func() error {
		if state, err := readStatus(ctx, db); err == nil && state.primary && state.synced {
			return nil
		}
		if time.Since(lastLook) > time.Second {
			lastLook = time.Now()
			if states, _ := system.States(ctx, nodeapi.DatabaseUnit); states[nodeapi.DatabaseUnit] == nodeapi.Stopped || system.Restarts(ctx, nodeapi.DatabaseUnit) > allowedRestarts {
				return wait.GiveUp(errors.New("MariaDB keeps stopping"))
			}
		}
		return errors.New("MariaDB has not synced with the cluster")
	})
	if err != nil {
		return fmt.Errorf("%w\n%s", err, system.Journal(began, nodeapi.DatabaseUnit))
	}
	return nil
}

// Restart stops the server politely, so that the others carry on at once, and starts it again.
func Restart(ctx context.Context, _ nodeapi.None) error {
	db := Root("")
	defer db.Close()
	state, err := readStatus(ctx, db)
	if err := cmp.Or(err, Resign(ctx, true)); err != nil {
		return err
	}
	if err := system.Run(ctx, system.StopJob, nodeapi.DatabaseUnit); err != nil {
		return err
	}
	return Start(ctx, state.primary && len(state.members) == 1)
}
