//go:build linux

package container

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const cgroupMount = "/sys/fs/cgroup"

// cgroupRoot is the version 2 hierarchy, which a hybrid host mounts one level down.
func cgroupRoot() string {
	if exists(cgroupMount + "/cgroup.procs") {
		return cgroupMount
	}
	return cgroupMount + "/unified"
}

// Cgroup is a folder in the version 2 hierarchy.
type Cgroup string

// TopCgroup is directly below the root.
func TopCgroup(name string) Cgroup { return Cgroup(filepath.Join(cgroupRoot(), name)) }

// Child is directly below c.
func (c Cgroup) Child(name string) Cgroup { return Cgroup(filepath.Join(string(c), name)) }

// Populated reports whether it has any process.
func (c Cgroup) Populated() bool {
	events, _ := os.ReadFile(filepath.Join(string(c), "cgroup.events"))
	return strings.Contains(string(events), "populated 1")
}

// Open creates the cgroup afresh, for Start.
func (c Cgroup) Open(ctx context.Context) (*os.File, error) {
	if !exists(cgroupRoot() + "/cgroup.procs") {
		return nil, errors.New("the local provider needs cgroup v2 at /sys/fs/cgroup or /sys/fs/cgroup/unified")
	}
	if err := errors.Join(c.Destroy(ctx), os.MkdirAll(string(c), 0o755)); err != nil {
		return nil, err
	}
	return os.Open(string(c))
}

// Start runs a daemon that outlives the CLI. It is born inside the cgroup, so no crash can leave it untracked.
func Start(cmd *exec.Cmd, group *os.File) error {
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, UseCgroupFD: true, CgroupFD: int(group.Fd())}
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }() // reaps it if it ends before the CLI does
	return nil
}

// Destroy kills everything in the cgroup and removes it.
func (c Cgroup) Destroy(ctx context.Context) error {
	if !exists(string(c)) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for {
		if err := os.WriteFile(filepath.Join(string(c), "cgroup.kill"), []byte("1"), 0); err != nil {
			return fmt.Errorf("stop %s (this needs Linux 5.14 or later): %w", c, err)
		}
		err := errors.New("processes are still running")
		if !c.Populated() {
			if err = c.removeTree(); err == nil {
				return nil
			}
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("remove %s: %w", c, err)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (c Cgroup) removeTree() error {
	var dirs []string
	err := filepath.WalkDir(string(c), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return err
	})
	for _, dir := range slices.Backward(dirs) {
		err = errors.Join(err, syscall.Rmdir(dir))
	}
	return err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
