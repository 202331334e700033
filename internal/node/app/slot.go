package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
)

// slot is a folder with one generation: its settings, its queue config, and links to its release and public
// files. One link, LiveSlot, says which slot serves, so a power cut finds either generation whole.
type slot struct {
	number int
	app    nodeapi.App // empty if the slot is unused
}

func (s slot) dir() string { return filepath.Join(nodeapi.SlotsDir, strconv.Itoa(s.number)) }

func (s slot) live() bool {
	target, _ := os.Readlink(nodeapi.LiveSlot)
	return target == s.dir()
}

// running reports whether the slot's processes have been started. Each is enabled first, and disabled last.
func (s slot) running() bool { return slices.ContainsFunc(s.units(), system.IsEnabled) }

func (s slot) other() slot { return slots()[1-s.number] }

func (s slot) units() (units []string) {
	for i := range s.app.Processes {
		units = append(units, strings.Replace(nodeapi.AppUnits, "*", strconv.Itoa(nodeapi.Port(s.number, i)), 1))
	}
	return units
}

func slots() (all [nodeapi.Slots]slot) {
	for i := range all {
		all[i].number = i
		all[i].app, _ = system.ReadJSON[nodeapi.App](filepath.Join(all[i].dir(), "app.json"))
	}
	return all
}

func liveSlot() (slot, error) {
	for _, s := range slots() {
		if s.live() {
			return s, nil
		}
	}
	return slot{}, errors.New("no release is live on this node; run `primetime up`")
}

func slotOf(generation string) (slot, error) {
	for _, s := range slots() {
		if s.app.Generation() == generation {
			return s, nil
		}
	}
	return slot{}, fmt.Errorf("generation %s is not staged on this node", generation)
}

// Stage puts a generation in the idle slot. From then on its assets are served beside the live ones.
func Stage(ctx context.Context, app nodeapi.App) error {
	if _, err := slotOf(app.Generation()); err == nil {
		return nil
	}
	idle := slots()[0]
	if idle.live() {
		idle = slots()[1]
	}
	if err := drain(ctx, idle); err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(idle.dir()), createKept(app.Kept)); err != nil {
		return err
	}
	err := errors.Join(
		os.MkdirAll(idle.dir(), 0o755),
		os.Symlink(releaseDir(app.Release), filepath.Join(idle.dir(), "release")))
	if app.Public != "" {
		err = errors.Join(err, os.Symlink(filepath.Join("release", app.Public), filepath.Join(idle.dir(), "public")))
	}
	if err != nil {
		return err
	}
	return system.WriteJSON(filepath.Join(idle.dir(), "app.json"), app)
}

func (s slot) stop(ctx context.Context) error {
	if err := system.Run(ctx, system.StopJob, s.units()...); err != nil {
		return err
	}
	return system.Disable(s.units()...)
}
