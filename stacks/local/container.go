//go:build linux

package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// The main thread's namespaces are what /proc/self shows, so no goroutine may move that thread into others.
func init() { runtime.LockOSThread() }

// onOwnThread runs work on a thread that ends with it, and so is free to change its namespaces.
func onOwnThread(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		done <- work()
	}()
	return <-done
}

// container is a systemd-nspawn process on a copy-on-write clone of an image.
type container struct {
	dir      string // holds upper, the changes to the image
	name     string
	image    string
	cgroup   cgroup
	volatile bool         // skip every fsync; for disks that a crash makes worthless anyway
	connect  func() error // gives it a network of its own; nil shares the host's
	socket   *os.File     // its standard input and output, if any
	args     []string
}

const consoleLog = "console.log"

func (c container) start(ctx context.Context) error {
	nspawn, err := requireTool("systemd-nspawn", "systemd-container")
	if err != nil {
		return err
	}
	layers, err := layersOf(c.image)
	if err != nil {
		return err
	}
	group, err := c.cgroup.open(ctx)
	if err != nil {
		return err
	}
	defer group.Close()
	log, err := os.Create(filepath.Join(c.dir, consoleLog))
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := exec.Command(nspawn, append([]string{
		"--directory=" + filepath.Join(c.dir, "root"), "--machine=" + c.name, "--quiet", "--register=no", "--keep-unit",
		"--settings=no", "--resolv-conf=off", "--timezone=off", "--link-journal=no",
	}, c.args...)...)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "SYSTEMD_NSPAWN_LOCK=0", "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1"}
	cmd.Stdout, cmd.Stderr = log, log
	if c.socket != nil {
		cmd.Stdin, cmd.Stdout = c.socket, c.socket
	}
	return onOwnThread(func() error {
		if err := c.mountPrivately(layers); err != nil {
			return err
		}
		if c.connect != nil {
			if err := c.connect(); err != nil {
				return fmt.Errorf("connect it to the network: %w", err)
			}
		}
		return start(cmd, group)
	})
}

func isolateMounts() error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("create a mount namespace: %w", err)
	}
	unix.Umask(0o022) // this thread's own, now that it is unshared
	return unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "")
}

func (c container) mountPrivately(layers []string) error {
	const nspawnState = "/run/systemd/nspawn"
	if err := isolateMounts(); err != nil {
		return err
	}
	upper, work, mountpoint := filepath.Join(c.dir, "upper"), filepath.Join(c.dir, "work"), filepath.Join(c.dir, "root")
	for _, dir := range []string{upper, work, mountpoint, nspawnState} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	escape := strings.NewReplacer(`\`, `\\`, ",", `\,`, ":", `\:`).Replace
	lower := make([]string, len(layers))
	for i, layer := range layers {
		lower[i] = escape(layer)
	}
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,index=off", strings.Join(lower, ":"), escape(upper), escape(work))
	if c.volatile {
		options += ",volatile,metacopy=off"
	} else {
		options += ",metacopy=on" // hard-linking a file of the image then copies none of its data
	}
	if err := unix.Mount("overlay", mountpoint, "overlay", 0, options); err != nil {
		return fmt.Errorf("clone the image: %w; %s must be on ext4, XFS or Btrfs, or set %s", err, root(), RootVariable)
	}
	// Showing nspawn only the version 2 hierarchy makes hybrid hosts behave like the rest.
	return errors.Join(
		unix.Mount("tmpfs", nspawnState, "tmpfs", 0, "mode=700"),
		unix.Mount(cgroupRoot(), cgroupMount, "", unix.MS_BIND, ""))
}

// lastWords returns the end of what a container printed, for an error message.
func lastWords(dir string) string {
	log, _ := os.ReadFile(filepath.Join(dir, consoleLog))
	return strings.TrimSpace(string(log[max(0, len(log)-600):]))
}
