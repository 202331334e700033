package system

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/wait"
)

const wantsDir = nodeapi.UnitDir + "/multi-user.target.wants"

// manager is systemd's own socket. Starting systemctl would cost ten times the call, several times a deploy.
var manager = sync.OnceValues(func() (*dbus.Conn, error) { return dbus.NewSystemdConnectionContext(context.Background()) })

// Job is something that systemd can do to a unit.
type Job func(conn *dbus.Conn, ctx context.Context, unit, mode string, result chan<- string) (int, error)

// The jobs. The last two leave a stopped unit alone.
var (
	StartJob      Job = (*dbus.Conn).StartUnitContext
	StopJob       Job = (*dbus.Conn).StopUnitContext
	RestartJob    Job = (*dbus.Conn).RestartUnitContext
	TryRestartJob Job = (*dbus.Conn).TryRestartUnitContext
	TryReloadJob  Job = (*dbus.Conn).ReloadOrTryRestartUnitContext
)

func submit(ctx context.Context, job Job, unit string, result chan<- string) error {
	conn, err := manager()
	if err == nil {
		_, err = job(conn, ctx, unit, "replace", result)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", unit, err)
	}
	return nil
}

// Begin starts a job on units, and does not wait for it.
func Begin(ctx context.Context, job Job, units ...string) error {
	return wait.Each(units, func(unit string) error { return submit(ctx, job, unit, nil) })
}

// Run waits for a job on units. A failure carries the end of the unit's log.
func Run(ctx context.Context, job Job, units ...string) error {
	began := time.Now()
	return wait.Each(units, func(unit string) error {
		result := make(chan string, 1)
		if err := submit(ctx, job, unit, result); err != nil {
			return err
		}
		outcome := "still busy"
		select {
		case outcome = <-result:
		case <-ctx.Done():
		}
		if outcome == "done" || outcome == "skipped" {
			return nil
		}
		return fmt.Errorf("%s: %s\n%s", unit, outcome, Journal(began, unit))
	})
}

// Start starts units, and waits until they are up.
func Start(ctx context.Context, units ...string) error { return Run(ctx, StartJob, units...) }

func readJournal(since time.Time, units ...string) string {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second) // the operation's own time may be up
	defer cancel()
	args := []string{"--output=cat", "--lines=300", "--quiet", fmt.Sprintf("--since=@%d.%06d", since.Unix(), since.Nanosecond()/1000)}
	for _, unit := range units {
		args = append(args, "--unit="+unit)
	}
	log, _ := Output(ctx, "journalctl", append(args, nodeapi.AllJournals)...)
	return log
}

// Crashes counts how often a unit has lately ended in failure.
func Crashes(since time.Time, unit string) int {
	return strings.Count(readJournal(since, unit), unit+": Failed with result")
}

// Journal returns the last lines that units have logged since a time.
func Journal(since time.Time, units ...string) string {
	var lines []string
	for line := range strings.Lines(readJournal(since, units...)) {
		if !slices.Contains(lines, line) && !chatter.MatchString(line) { // a crash repeats at each restart
			lines = append(lines, line)
		}
	}
	return strings.TrimSpace(strings.Join(lines[max(0, len(lines)-30):], ""))
}

var chatter = regexp.MustCompile(`^Start(ed|ing) \S+\.service|\.service: (Scheduled restart|Failed with result|Consumed|Deactivated)`)

// States returns the state of each loaded unit that a name or a pattern matches. Others are stopped.
func States(ctx context.Context, patterns ...string) (map[string]nodeapi.UnitState, error) {
	states := map[string]nodeapi.UnitState{}
	if len(patterns) == 0 {
		return states, nil
	}
	conn, err := manager()
	if err != nil {
		return nil, err
	}
	units, err := conn.ListUnitsByPatternsContext(ctx, nil, patterns)
	for _, unit := range units {
		states[unit.Name] = map[string]nodeapi.UnitState{
			"active": nodeapi.Running, "reloading": nodeapi.Running, "activating": nodeapi.Starting, "deactivating": nodeapi.Stopping,
		}[unit.ActiveState]
	}
	return states, err
}

// Restarts counts how often systemd has restarted a unit since it was started.
func Restarts(ctx context.Context, unit string) int {
	conn, err := manager()
	if err != nil {
		return 0
	}
	property, err := conn.GetServicePropertyContext(ctx, unit, "NRestarts")
	if err != nil {
		return 0
	}
	count, _ := property.Value.Value().(uint32)
	return int(count)
}

var instance = regexp.MustCompile(`@[^.]+`)

// Enable makes units start at boot. `systemctl enable` would also reload systemd, which is slow and not needed.
func Enable(units ...string) (err error) {
	for _, unit := range units {
		err = errors.Join(err, Link(filepath.Join(nodeapi.UnitDir, instance.ReplaceAllString(unit, "@")), filepath.Join(wantsDir, unit)))
	}
	return err
}

// Disable undoes Enable.
func Disable(units ...string) (err error) {
	for _, unit := range units {
		err = errors.Join(err, os.RemoveAll(filepath.Join(wantsDir, unit)))
	}
	return err
}

// Enabled lists the units that Enable has enabled.
func Enabled() (units []string) {
	links, _ := os.ReadDir(wantsDir)
	for _, link := range links {
		if target, _ := os.Readlink(filepath.Join(wantsDir, link.Name())); filepath.Dir(target) == nodeapi.UnitDir {
			units = append(units, link.Name())
		}
	}
	return units
}

// IsEnabled reports whether a unit starts at boot.
func IsEnabled(unit string) bool { return Exists(filepath.Join(wantsDir, unit)) }
