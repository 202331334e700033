package node

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
)

const receiptsDir = nodeapi.StateDir + "/services"

// receipt is written once a service runs on its files. Files written without one, as after a power cut, are
// therefore still seen as a change.
type receipt struct {
	Stamp string   `json:"stamp"`
	Paths []string `json:"paths"`
}

func readFile(path string) nodeapi.File {
	file := nodeapi.File{Path: path}
	if info, err := os.Stat(path); err == nil {
		file.Mode = info.Mode()
		file.Content, _ = os.ReadFile(path)
	}
	return file
}

// stamps returns the stamp of each service whose files are still as they were configured.
func stamps() map[string]string {
	valid := map[string]string{}
	entries, _ := os.ReadDir(receiptsDir)
	for _, entry := range entries {
		saved, _ := system.ReadJSON[receipt](filepath.Join(receiptsDir, entry.Name()))
		var present nodeapi.Service
		for _, path := range saved.Paths {
			present.Files = append(present.Files, readFile(path))
		}
		if present.Stamp() == saved.Stamp {
			valid[entry.Name()] = saved.Stamp
		}
	}
	return valid
}

func configure(ctx context.Context, services []nodeapi.Service) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := system.Link(self, nodeapi.Program); err != nil {
		return err
	}
	current := stamps()
	changed := slices.DeleteFunc(slices.Clone(services), func(s nodeapi.Service) bool { return current[s.Name] == s.Stamp() })
	if err := writeFiles(ctx, changed); err != nil {
		return err
	}
	if err := react(ctx, changed); err != nil {
		return err
	}
	units := unitsOf(services)
	start := system.Run
	if slices.Contains(units, nodeapi.CronUnit) {
		start = system.Begin // it may still be stopping, which takes as long as its jobs do
	}
	if err := errors.Join(system.Enable(units...), start(ctx, system.StartJob, units...)); err != nil {
		return err
	}
	for _, service := range changed {
		done := receipt{Stamp: service.Stamp()}
		for _, file := range service.Files {
			done.Paths = append(done.Paths, file.Path)
		}
		err = errors.Join(err, system.WriteJSON(filepath.Join(receiptsDir, service.Name), done))
	}
	return err
}

func unitsOf(services []nodeapi.Service) (units []string) {
	for _, service := range services {
		if service.Unit != "" {
			units = append(units, service.Unit)
		}
	}
	return units
}

func writeFiles(ctx context.Context, services []nodeapi.Service) error {
	var units []string
	for _, service := range services {
		for _, file := range service.Files {
			present := readFile(file.Path)
			if present.Mode == file.Mode && bytes.Equal(present.Content, file.Content) {
				continue
			}
			if err := system.WriteFile(file.Path, file.Content, file.Mode); err != nil {
				return err
			}
			if name, isUnit := strings.CutPrefix(file.Path, nodeapi.UnitDir+"/"); isUnit {
				units = append(units, strings.Replace(name, "@", "@*", 1))
			}
		}
	}
	// systemd finds a new unit by itself, but keeps one that it has loaded, which may be Debian's of the same name.
	if loaded, err := system.States(ctx, units...); err != nil || len(loaded) == 0 {
		return err
	}
	_, err := system.Output(ctx, "systemctl", "daemon-reload")
	return err
}

// react tells the services that were already running about their new files.
func react(ctx context.Context, changed []nodeapi.Service) error {
	enabled, affected := system.Enabled(), map[nodeapi.Reaction][]string{}
	for _, service := range changed {
		if slices.Contains(enabled, service.Unit) {
			affected[service.OnChange] = append(affected[service.OnChange], service.Unit)
		}
	}
	return errors.Join(
		system.Run(ctx, system.TryReloadJob, affected[nodeapi.Reload]...),
		system.Run(ctx, system.TryRestartJob, affected[nodeapi.Restart]...))
}

func startUnits(ctx context.Context, units []string) error {
	return system.Begin(ctx, system.StartJob, units...)
}

func disableUnits(_ context.Context, patterns []string) error {
	return system.Disable(slices.DeleteFunc(system.Enabled(), func(unit string) bool {
		return !slices.ContainsFunc(patterns, func(pattern string) bool {
			matches, _ := filepath.Match(pattern, unit)
			return matches
		})
	})...)
}

func stopUnits(ctx context.Context, patterns []string) (finishing []string, err error) {
	busy := func() (names []string, err error) {
		states, err := system.States(ctx, patterns...)
		return slices.DeleteFunc(slices.Sorted(maps.Keys(states)), func(unit string) bool { return states[unit] == nodeapi.Stopped }), err
	}
	if finishing, err = busy(); err != nil || len(finishing) == 0 {
		return nil, err
	}
	if err := system.Begin(ctx, system.StopJob, finishing...); err != nil {
		return nil, err
	}
	return busy()
}
