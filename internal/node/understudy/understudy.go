// Package understudy runs a copy of a node's work for a rehearsal, where it can touch nothing real.
package understudy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/emersion/go-smtp"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/primetime-cli/primetime/internal/container"
	"github.com/primetime-cli/primetime/internal/node/app"
	"github.com/primetime-cli/primetime/internal/node/galera"
	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/relay"
	"github.com/primetime-cli/primetime/internal/wait"
)

// Start returns once the node's part is ready. stop undoes it, even after a failure.
func Start(ctx context.Context, settings nodeapi.Understudy) (stop func(context.Context) error, err error) {
	if settings.Source != "" {
		return galera.DropRehearsal, galera.CopyForRehearsal(ctx, settings.Source, settings.Password)
	}
	stop = func(ctx context.Context) error {
		return errors.Join(system.Run(ctx, system.StopJob, nodeapi.RehearsalUnit), os.RemoveAll(nodeapi.RehearsalFile))
	}
	began := time.Now()
	if err := errors.Join(stop(ctx), system.WriteJSON(nodeapi.RehearsalFile, settings)); err != nil {
		return stop, err
	}
	if err := system.Start(ctx, nodeapi.RehearsalUnit); err != nil || settings.Command != nil {
		return stop, err
	}
	booting, cancel := context.WithTimeout(ctx, settings.BootTimeout)
	defer cancel()
	err = wait.Until(booting, 300*time.Millisecond, func() error {
		if states, err := system.States(booting, nodeapi.RehearsalUnit); err == nil && states[nodeapi.RehearsalUnit] == nodeapi.Stopped {
			return wait.GiveUp(errors.New("the app has stopped; it may need a value in rehearsal.secrets"))
		}
		return app.UnderstudyReady(booting)
	})
	if err != nil {
		err = fmt.Errorf("%w\n%s", err, system.Journal(began, nodeapi.RehearsalUnit))
	}
	return stop, err
}

// Run is the unit. It ends with the first of its processes, and systemd then ends the rest.
func Run(ctx context.Context) error {
	settings, err := system.ReadJSON[nodeapi.Understudy](nodeapi.RehearsalFile)
	if err != nil {
		return err
	}
	if settings.Command != nil {
		return system.Stream(ctx, strings.NewReader(settings.Input), os.Stdout, settings.Command[0], settings.Command[1:]...)
	}
	commands, err := app.Understudy(context.Background(), settings)
	if err != nil {
		return err
	}
	ended := make(chan error, len(commands))
	err = container.OnOwnThread(func() error { // what this thread opens or starts is inside; all else stays outside
		if err := isolate(ctx); err != nil {
			return err
		}
		if err := openDoors(settings.Relays); err != nil {
			return err
		}
		for _, cmd := range commands {
			cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
			if err := cmd.Start(); err != nil {
				return err
			}
			go func() { ended <- errors.Join(fmt.Errorf("%s has exited", cmd.Args[len(cmd.Args)-1]), cmd.Wait()) }()
		}
		return nil
	})
	if err != nil {
		return err
	}
	select {
	case err = <-ended:
	case <-ctx.Done():
	}
	return err
}

// disguise lets the app write wherever it could before, into memory that goes with the unit. With /run go the sockets
// of the real app, the real database and the resolver.
const disguise = `mount --make-rprivate /
ip link set lo up
mount -t tmpfs -o size=25% scratch /mnt
mkdir /mnt/own && mount --bind "$1" /mnt/own
for dir in /srv /var /home /opt /usr /etc; do
    mkdir -p "/mnt$dir/upper" "/mnt$dir/work"
    mount -t overlay -o "lowerdir=$dir,upperdir=/mnt$dir/upper,workdir=/mnt$dir/work" scratch "$dir"
done
for dir in /tmp /dev/shm /run; do mount -t tmpfs -o size=25% scratch "$dir"; done
mkdir "$1" /run/mysqld && mount --bind /mnt/own "$1"
rm -f /usr/sbin/sendmail
printf '#!/bin/sh\ncat >/dev/null\n' >/usr/sbin/sendmail && chmod 755 /usr/sbin/sendmail`

// isolate takes its network from a user namespace, because root on a container may configure no other.
func isolate(ctx context.Context) error {
	holder := exec.CommandContext(ctx, "sleep", "60")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNET}
	if err := holder.Start(); err != nil {
		return fmt.Errorf("make a network namespace: %w", err)
	}
	network, err := netns.GetFromPid(holder.Process.Pid)
	_ = holder.Process.Kill()
	_ = holder.Wait()
	if err != nil {
		return err
	}
	defer network.Close()
	if err := errors.Join(netns.Set(network), unix.Unshare(unix.CLONE_NEWNS)); err != nil {
		return err
	}
	return system.Stream(ctx, nil, nil, "sh", "-ec", disguise, "sh", nodeapi.RehearsalDir)
}

func openDoors(relays map[string]string) error {
	for inside, outside := range relays {
		network := "tcp"
		if filepath.IsAbs(inside) {
			network = "unix"
		}
		listener, err := net.Listen(network, inside)
		if err == nil && network == "unix" {
			err = os.Chmod(inside, 0o666)
		}
		if err != nil {
			return err
		}
		go relay.Serve(listener, func(net.Conn) (net.Conn, func(), error) {
			conn, err := net.DialTimeout("tcp", outside, 10*time.Second)
			return conn, nil, err
		})
	}
	mail, err := net.Listen("tcp", "127.0.0.1:25")
	if err == nil {
		go func() { log.Fatal(smtp.NewServer(bin{}).Serve(mail)) }()
	}
	return err
}

// bin takes any mail, and keeps none.
type bin struct{}

func (b bin) NewSession(*smtp.Conn) (smtp.Session, error) { return b, nil }
func (bin) Mail(string, *smtp.MailOptions) error          { return nil }
func (bin) Rcpt(string, *smtp.RcptOptions) error          { return nil }
func (bin) Data(io.Reader) error                          { return nil }
func (bin) Reset()                                        {}
func (bin) Logout() error                                 { return nil }
