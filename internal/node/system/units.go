package system

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/nodeapi"
)

// UnitDir holds the units that Primetime writes.
const UnitDir = "/etc/systemd/system"

const wantsDir = UnitDir + "/multi-user.target.wants"

// Systemctl runs a verb on units. A failure carries the end of their log.
func Systemctl(ctx context.Context, verb string, units ...string) error {
	if len(units) == 0 {
		return nil
	}
	began := time.Now()
	if _, err := Output(ctx, "systemctl", append(strings.Fields(verb), units...)...); err != nil {
		states, _ := Show(ctx, units...)
		var failed []string
		for _, unit := range states {
			if unit.State != nodeapi.Running {
				failed = append(failed, unit.Name)
			}
		}
		if len(failed) == 0 {
			return fmt.Errorf("%w\n%s", err, Journal(began, units...))
		}
		return fmt.Errorf("cannot %s %s\n%s", verb, strings.Join(failed, ", "), Journal(began, failed...))
	}
	return nil
}

// Journal returns the last lines that units have logged since a time.
func Journal(since time.Time, units ...string) string {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second) // the operation's own time may be up
	defer cancel()
	args := []string{"--output=cat", "--lines=60", "--quiet", fmt.Sprintf("--since=@%d.%06d", since.Unix(), since.Nanosecond()/1000)}
	for _, unit := range units {
		args = append(args, "--unit="+unit)
	}
	log, _ := Output(ctx, "journalctl", args...)
	var lines []string
	for line := range strings.Lines(log) {
		if !slices.Contains(lines, line) && !chatter.MatchString(line) { // a crash repeats at each restart
			lines = append(lines, line)
		}
	}
	return strings.TrimSpace(strings.Join(lines[max(0, len(lines)-30):], ""))
}

var chatter = regexp.MustCompile(`^Start(ed|ing) \S+\.service|\.service: (Scheduled restart|Failed with result|Consumed|Deactivated)`)

// Unit is a unit's state.
type Unit struct {
	Name     string
	State    nodeapi.UnitState
	Restarts int
}

// Show returns the state of units. A pattern matches the loaded ones.
func Show(ctx context.Context, names ...string) (units []Unit, err error) {
	if len(names) == 0 {
		return nil, nil
	}
	output, err := Output(ctx, "systemctl", append([]string{"show", "--property=Id,ActiveState,NRestarts"}, names...)...)
	for block := range strings.SplitSeq(strings.TrimSpace(output), "\n\n") {
		var unit Unit
		for line := range strings.SplitSeq(block, "\n") {
			switch key, value, _ := strings.Cut(line, "="); key {
			case "Id":
				unit.Name = value
			case "ActiveState":
				unit.State = map[string]nodeapi.UnitState{
					"active": nodeapi.Running, "reloading": nodeapi.Running, "activating": nodeapi.Starting, "deactivating": nodeapi.Stopping,
				}[value]
			case "NRestarts":
				unit.Restarts, _ = strconv.Atoi(value)
			}
		}
		if unit.Name != "" {
			units = append(units, unit)
		}
	}
	return units, err
}

var instance = regexp.MustCompile(`@[^.]+`)

// Enable makes units start at boot. `systemctl enable` would also reload systemd, which is slow and not needed.
func Enable(units ...string) (err error) {
	for _, unit := range units {
		err = errors.Join(err, Link(filepath.Join(UnitDir, instance.ReplaceAllString(unit, "@")), filepath.Join(wantsDir, unit)))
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
		if target, _ := os.Readlink(filepath.Join(wantsDir, link.Name())); filepath.Dir(target) == UnitDir {
			units = append(units, link.Name())
		}
	}
	return units
}

// IsEnabled reports whether a unit starts at boot.
func IsEnabled(unit string) bool { return Exists(filepath.Join(wantsDir, unit)) }
