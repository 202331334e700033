// Package timer has `schedule run` called with nobody there: by systemd, or by a CI service.
package timer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/userfs"
	"github.com/primetime-cli/primetime/internal/wait"
)

// Timer is a user's systemd timer, which needs no root.
type Timer struct{ Name string }

func unitDir() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "systemd", "user"), err
}

func run(ctx context.Context, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), "XDG_RUNTIME_DIR="+cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), fmt.Sprint("/run/user/", os.Geteuid()))) // sudo drops it
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w: %s", program, strings.Join(args, " "), err, bytes.TrimSpace(output))
	}
	return nil
}

func systemctl(ctx context.Context, args ...string) error {
	return run(ctx, "systemctl", append([]string{"--user"}, args...)...)
}

// Install arms the timer. The command and its variables go in a private script, so that systemd reads none of the user's text.
func (t Timer) Install(ctx context.Context, script string, every time.Duration) error {
	if _, err := exec.LookPath("systemctl"); err != nil {
		return errors.New("this machine has no systemd; run this on a Linux host that stays on, or use --github")
	}
	account, err := user.Current()
	dir, dirErr := unitDir()
	if err := cmp.Or(err, dirErr); err != nil {
		return err
	}
	if _, err := os.Stat("/var/lib/systemd/linger/" + account.Username); err != nil { // without which the timer would end with the login
		if err := run(ctx, "loginctl", "enable-linger", account.Username); err != nil {
			return fmt.Errorf("%w\nThe timer must outlast your login. On a host that systemd runs, try `sudo loginctl enable-linger %s`; or use --github", err, account.Username)
		}
	}
	err = userfs.MkdirAll(dir, 0o755)
	for suffix, text := range map[string]string{
		".sh": script,
		// A local fleet's new nodes must outlive the run that started them.
		".service": fmt.Sprintf("[Unit]\nDescription=Primetime's schedule\n\n[Service]\nType=oneshot\nKillMode=process\nExecStart=/bin/sh \"%%Y/%s.sh\"\n", t.Name),
		".timer":   fmt.Sprintf("[Unit]\nDescription=Primetime's schedule\n\n[Timer]\nOnActiveSec=1\nOnUnitInactiveSec=%dms\nAccuracySec=1\n\n[Install]\nWantedBy=timers.target\n", every.Milliseconds()),
	} {
		err = cmp.Or(err, userfs.WriteFile(filepath.Join(dir, t.Name+suffix), []byte(text)))
	}
	if err != nil {
		return err
	}
	starting, cancel := context.WithTimeout(ctx, 10*time.Second) // the user's manager may have only just been started
	defer cancel()
	if err := wait.Until(starting, time.Second, func() error { return systemctl(ctx, "daemon-reload") }); err != nil {
		return err
	}
	return cmp.Or(systemctl(ctx, "enable", t.Name+".timer"), systemctl(ctx, "restart", t.Name+".timer"))
}

// Remove disarms the timer, and reports whether there was one. It may be called by the timer's own run.
func (t Timer) Remove(ctx context.Context) (bool, error) {
	dir, err := unitDir()
	if _, missing := os.Stat(filepath.Join(dir, t.Name+".timer")); err != nil || missing != nil {
		return false, err
	}
	err = systemctl(ctx, "disable", "--now", t.Name+".timer")
	for _, suffix := range []string{".timer", ".service", ".sh"} {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, t.Name+suffix)))
	}
	return true, errors.Join(err, systemctl(ctx, "daemon-reload"))
}
