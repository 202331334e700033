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
	held, err := system.Lock(ctx, "files")
	if err != nil {
		return err
	}
	defer held.Close()
	return prune(keep)
}

// drain stops an idle slot's processes once they have answered their last request.
func drain(ctx context.Context, idle slot) error {
	if !idle.running() {
		return nil
	}
	// The queue's hard-stop-after bounds this.
	err := wait.Until(ctx, 50*time.Millisecond, func() error {
		if old, _ := queue.OldWorkers(ctx); old > 0 {
			return errors.New("the old release is still answering requests")
		}
		return nil
	})
	if err != nil {
		return err
	}
	return errors.Join(dropPages(ctx), idle.stop(ctx)) // again, for pages that it was still rendering
}

// prune removes releases, whole or half made, unless a long job or a console is still working in one.
func prune(keep []string) error {
	entries, err := os.ReadDir(nodeapi.ReleasesDir)
	entries = slices.DeleteFunc(entries, func(entry os.DirEntry) bool { return slices.Contains(keep, entry.Name()) })
	if err != nil || len(entries) == 0 {
		return err
	}
	var inUse []string
	processes, _ := filepath.Glob("/proc/[0-9]*/cwd")
	for _, process := range processes {
		dir, _ := os.Readlink(process)
		inUse = append(inUse, dir)
	}
	const trash = nodeapi.AppDir + "/trash"
	err = os.MkdirAll(trash, 0o700)
	for _, entry := range entries {
		dir := releaseDir(entry.Name())
		if slices.ContainsFunc(inUse, func(cwd string) bool { return tree.Within(cwd, dir) }) {
			continue
		}
		err = errors.Join(err, os.RemoveAll(filepath.Join(manifestsDir, entry.Name())))
		if os.Rename(dir, filepath.Join(trash, rand.Text())) != nil { // the image's own release cannot be moved
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}
	// Nobody need wait for thousands of files to be deleted.
	sweeper := exec.Command("chrt", "--idle", "0", "find", trash, "-mindepth", "1", "-delete")
	sweeper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return errors.Join(err, sweeper.Start())
}
