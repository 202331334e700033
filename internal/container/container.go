//go:build linux

// Package container runs systemd-nspawn on overlay clones, each in a cgroup that can be killed as one.
package container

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

// OnOwnThread runs work on a thread that ends with it, and so is free to change its namespaces.
func OnOwnThread(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		done <- work()
	}()
	return <-done
}

// Container is a systemd-nspawn process on a copy-on-write clone of an image.
type Container struct {
	Dir      string // holds upper, the changes to the image
	Name     string
	Layers   []string // the image's folders, the top one first
	Cgroup   Cgroup
	Volatile bool         // skip every fsync; for disks that a crash makes worthless anyway
	Connect  func() error // gives it a network of its own; nil shares the host's
	Socket   *os.File     // its standard input and output, if any
	Args     []string
}

const consoleLog = "console.log"

// Start returns once nspawn runs.
func (c Container) Start(ctx context.Context) error {
	nspawn, err := RequireTool("systemd-nspawn", "systemd-container")
	if err != nil {
		return err
	}
	group, err := c.Cgroup.Open(ctx)
	if err != nil {
		return err
	}
	defer group.Close()
	log, err := os.Create(filepath.Join(c.Dir, consoleLog))
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := exec.Command(nspawn, append([]string{
		"--directory=" + filepath.Join(c.Dir, "root"), "--machine=" + c.Name, "--quiet", "--register=no", "--keep-unit",
		"--settings=no", "--resolv-conf=off", "--timezone=off", "--link-journal=no",
	}, c.Args...)...)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "SYSTEMD_NSPAWN_LOCK=0", "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1"}
	cmd.Stdout, cmd.Stderr = log, log
	if c.Socket != nil {
		cmd.Stdin, cmd.Stdout = c.Socket, c.Socket
	}
	return OnOwnThread(func() error {
		if err := c.mountPrivately(); err != nil {
			return err
		}
		if c.Connect != nil {
			if err := c.Connect(); err != nil {
				return fmt.Errorf("connect it to the network: %w", err)
			}
		}
		return Start(cmd, group)
	})
}

// IsolateMounts keeps the calling thread's mounts from the host.
func IsolateMounts() error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("create a mount namespace: %w", err)
	}
	unix.Umask(0o022) // this thread's own, now that it is unshared
	return unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "")
}

func (c Container) mountPrivately() error {
	const nspawnState = "/run/systemd/nspawn"
	if err := IsolateMounts(); err != nil {
		return err
	}
	upper, work, mountpoint := filepath.Join(c.Dir, "upper"), filepath.Join(c.Dir, "work"), filepath.Join(c.Dir, "root")
	for _, dir := range []string{upper, work, mountpoint, nspawnState} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	escape := strings.NewReplacer(`\`, `\\`, ",", `\,`, ":", `\:`).Replace
	lower := make([]string, len(c.Layers))
	for i, layer := range c.Layers {
		lower[i] = escape(layer)
	}
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,index=off", strings.Join(lower, ":"), escape(upper), escape(work))
	if c.Volatile {
		options += ",volatile,metacopy=off"
	} else {
		options += ",metacopy=on" // hard-linking a file of the image then copies none of its data
	}
	if err := unix.Mount("overlay", mountpoint, "overlay", 0, options); err != nil {
		return fmt.Errorf("clone the image: %w; %s must be on ext4, XFS or Btrfs", err, c.Dir)
	}
	// Showing nspawn only the version 2 hierarchy makes hybrid hosts behave like the rest.
	return errors.Join(
		unix.Mount("tmpfs", nspawnState, "tmpfs", 0, "mode=700"),
		unix.Mount(cgroupRoot(), cgroupMount, "", unix.MS_BIND, ""))
}

// LastWords returns the end of what a container printed, for an error message.
func LastWords(dir string) string {
	log, _ := os.ReadFile(filepath.Join(dir, consoleLog))
	return strings.TrimSpace(string(log[max(0, len(log)-600):]))
}

// RequireTool names the package that a missing program comes in.
func RequireTool(program, debianPackage string) (string, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return "", fmt.Errorf("the local provider needs %s; install it with: apt-get install %s", program, debianPackage)
	}
	return path, nil
}
