//go:build linux

package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/primetime-cli/primetime/internal/container"
	"github.com/primetime-cli/primetime/stacks"
)

const (
	buildFile = "build.json"
	stockID   = "debian-13-" + runtime.GOARCH
)

// builder is a container on the host's network. Its sshd speaks over a socket pair, so it opens no port and it
// ends when the CLI does.
type builder struct {
	dir    string
	parent string
	lock   *os.File // held while it lives; sweepBuilds removes the unlocked
}

func newBuilder(parent string) (*builder, error) {
	builds := filepath.Join(root(), "builds")
	if err := os.MkdirAll(builds, 0o700); err != nil {
		return nil, err
	}
	// Shared with other new builders; sweepBuilds takes it exclusively, and so never sees one not yet locked.
	gate, err := lockDir(builds, syscall.LOCK_SH)
	if err != nil {
		return nil, err
	}
	defer gate.Close()
	dir, err := os.MkdirTemp(builds, "")
	if err != nil {
		return nil, err
	}
	lock, err := lockDir(dir, syscall.LOCK_EX)
	if err != nil {
		return nil, err
	}
	return &builder{dir, parent, lock}, writeJSON(filepath.Join(dir, buildFile), stacks.NetworkSpec{Image: parent})
}

func lockDir(dir string, how int) (*os.File, error) {
	handle, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(handle.Fd()), how); err != nil {
		return nil, errors.Join(err, handle.Close())
	}
	return handle, nil
}

func (b *builder) cgroup() container.Cgroup {
	return container.TopCgroup("primetime-build-" + filepath.Base(b.dir))
}

// StartBuilder prepares a builder, which boots when it is dialled.
func (Images) StartBuilder(ctx context.Context, parent string, identity stacks.Identity) (stacks.Builder, error) {
	if err := sweepBuilds(); err != nil {
		return nil, err
	}
	if parent == "" {
		parent = stockID
		if err := ensureStock(ctx); err != nil {
			return nil, err
		}
	}
	b, err := newBuilder(parent)
	if err != nil {
		return nil, err
	}
	keys := filepath.Join(b.dir, "keys")
	return b, errors.Join(os.Mkdir(keys, 0o700),
		os.WriteFile(filepath.Join(keys, "host"), identity.HostKey, 0o600),
		os.WriteFile(filepath.Join(keys, "authorized"), identity.AuthorizedKey, 0o600))
}

func (b *builder) Dial(ctx context.Context) (net.Conn, error) {
	layers, err := layersOf(b.parent)
	if err != nil {
		return nil, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "ssh"), os.NewFile(uintptr(pair[1]), "sshd")
	defer ours.Close()
	defer theirs.Close()
	err = container.Container{
		Dir: b.dir, Name: "builder", Layers: layers, Cgroup: b.cgroup(), Volatile: true, Socket: theirs,
		Args: []string{
			"--console=pipe", "--as-pid2", "--tmpfs=/run/sshd:mode=755", "--bind-ro=/etc/resolv.conf", "--bind-ro=/etc/hosts",
			"--bind-ro=" + filepath.Join(b.dir, "keys") + ":/run/keys",
			"/usr/sbin/sshd", "-i", "-f", "/dev/null", "-h", "/run/keys/host", "-o", "AuthorizedKeysFile=/run/keys/authorized",
		},
	}.Start(ctx)
	if err != nil {
		return nil, err
	}
	return net.FileConn(ours)
}

func (b *builder) Snapshot(ctx context.Context, id, label string) error {
	if err := b.cgroup().Destroy(ctx); err != nil {
		return err
	}
	image := stacks.Image{ID: id, Parent: b.parent, Label: label, Created: time.Now()}
	draft := filepath.Join(b.dir, "layer")
	if err := errors.Join(os.Mkdir(draft, 0o700), os.Rename(filepath.Join(b.dir, "upper"), filepath.Join(draft, "fs"))); err != nil {
		return err
	}
	err := filepath.WalkDir(draft, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			image.Bytes += info.Size()
		}
		return err
	})
	// The builder skipped every fsync, so flush before the layer takes the name that says it is whole.
	err = errors.Join(err, writeJSON(filepath.Join(draft, imageFile), image), unix.Syncfs(int(b.lock.Fd())), os.MkdirAll(filepath.Dir(layerDir(id)), 0o700))
	if err != nil {
		return err
	}
	if err := os.Rename(draft, layerDir(id)); !errors.Is(err, fs.ErrExist) { // another fleet may have built it first
		return err
	}
	return nil
}

func (b *builder) Close() error {
	defer b.lock.Close()
	if err := b.cgroup().Destroy(context.Background()); err != nil {
		return err
	}
	return os.RemoveAll(b.dir)
}

// sweepBuilds removes the builders of commands that were killed.
func sweepBuilds() error {
	builds := filepath.Join(root(), "builds")
	gate, err := lockDir(builds, syscall.LOCK_EX)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer gate.Close()
	entries, err := os.ReadDir(builds)
	for _, entry := range entries {
		dir := filepath.Join(builds, entry.Name())
		if lock, busy := lockDir(dir, syscall.LOCK_EX|syscall.LOCK_NB); busy == nil {
			err = errors.Join(err, (&builder{dir: dir, lock: lock}).Close())
		}
	}
	return err
}

// ensureStock makes what a cloud would supply: a minimal Debian 13 that answers SSH.
func ensureStock(ctx context.Context) (err error) {
	if exists(layerDir(stockID)) {
		return nil
	}
	mmdebstrap, err := container.RequireTool("mmdebstrap", "mmdebstrap debian-archive-keyring")
	if err != nil {
		return err
	}
	b, err := newBuilder("")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Close()) }()
	group, err := b.cgroup().Open(ctx)
	if err != nil {
		return err
	}
	defer group.Close()
	cmd := exec.CommandContext(ctx, mmdebstrap, "--quiet", "--variant=minbase", "--dpkgopt=force-unsafe-io",
		"--include=systemd,systemd-sysv,openssh-server,ca-certificates",
		`--customize-hook=cd "$1" && rm -f etc/ssh/ssh_host_* etc/hostname etc/resolv.conf && touch etc/resolv.conf etc/hosts && : >etc/machine-id`,
		"trixie", filepath.Join(b.dir, "upper"))
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(group.Fd()), Pdeathsig: syscall.SIGKILL}
	cmd.WaitDelay = time.Second
	err = container.OnOwnThread(func() error {
		if err := container.IsolateMounts(); err != nil {
			return err
		}
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("download Debian 13: %w\n%s", err, output[max(0, len(output)-2000):])
		}
		return nil
	})
	if err != nil {
		return err
	}
	return b.Snapshot(ctx, stockID, "stock Debian 13")
}
