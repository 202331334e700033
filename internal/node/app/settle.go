package app

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/primetime-cli/primetime/internal/node/cache"
	"github.com/primetime-cli/primetime/internal/node/haproxy"
	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/tree"
	"github.com/primetime-cli/primetime/internal/wait"
)

// Settle ends a rollout on this node.
func Settle(ctx context.Context, keep []string) error {
	live, err := liveSlot()
	if err != nil {
		return err
	}
	if err := drain(ctx, live.other()); err != nil {
		return err
	}
	for _, s := range slots() {
		if err := os.RemoveAll(filepath.Join(s.dir(), tasksFolder)); err != nil { // the next rollout runs them again
			return err
		}
		keep = append(keep, s.app.Release)
	}
	held, err := system.Lock(ctx, nodeapi.FilesLock)
	if err != nil {
		return err
	}
	defer held.Close()
	if err := prune(keep); err != nil {
		return err
	}
	self, err := os.Executable()
	return errors.Join(err, whenIdle(self, "spares", live.app.Release))
}

// drain stops an idle slot's processes once they have answered their last request.
func drain(ctx context.Context, idle slot) error {
	if !idle.running() {
		return nil
	}
	patience := time.Now().Add(idle.app.LongestRequest) // what outlasts it is a WebSocket or a stream
	err := wait.Until(ctx, 50*time.Millisecond, func() error {
		old, _ := queue.OldWorkers(ctx) // a queue that is not running has no requests
		busy := slices.ContainsFunc(idle.servers(ctx), func(server haproxy.Stat) bool { return server.Requests > 0 })
		if (old > 0 || busy) && time.Now().Before(patience) {
			return errors.New("the old release is still answering requests")
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := queue.SetStates(ctx, idle.servers(ctx), "maint"); err != nil {
		return err
	}
	return errors.Join(cache.Purge(ctx, nodeapi.EveryURL), idle.stop(ctx)) // again, for pages that it was still rendering
}

// prune removes releases, whole or half made, unless a long job or a console is still working in one.
func prune(keep []string) error {
	entries, err := os.ReadDir(nodeapi.ReleasesDir)
	entries = slices.DeleteFunc(entries, func(entry os.DirEntry) bool { return slices.Contains(keep, entry.Name()) })
	var inUse []string
	processes, _ := filepath.Glob("/proc/[0-9]*/cwd")
	for _, process := range processes {
		dir, _ := os.Readlink(process)
		inUse = append(inUse, dir)
	}
	for _, entry := range entries {
		dir := releaseDir(entry.Name())
		if !slices.ContainsFunc(inUse, func(cwd string) bool { return tree.Within(cwd, dir) }) && !keepAsSpare(entry.Name()) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(manifestsDir, entry.Name())), discard(dir))
		}
	}
	if litter, _ := os.ReadDir(trashDir); len(litter) == 0 {
		return err
	}
	return errors.Join(err, whenIdle("find", trashDir, "-mindepth", "1", "-delete"))
}

// whenIdle starts housework that takes only the processor time that nothing else wants.
func whenIdle(args ...string) error {
	cmd := exec.Command("chrt", append([]string{"--idle", "0"}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd.Start()
}

const trashDir = nodeapi.AppDir + "/trash"

// discard leaves a folder for prune's sweeper: nobody need wait for thousands of files to be deleted.
func discard(dir string) error {
	if os.MkdirAll(trashDir, 0o700) == nil && os.Rename(dir, filepath.Join(trashDir, rand.Text())) == nil {
		return nil
	}
	return os.RemoveAll(dir)
}
