// Package operator runs commands on this machine as the person at the keyboard, even under sudo.
package operator

import (
	"context"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"syscall"
	"time"
)

// Command is exec.CommandContext without the privileges that sudo lent.
func Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.WaitDelay = os.Environ(), time.Second
	uid, uidErr := strconv.ParseUint(os.Getenv("SUDO_UID"), 10, 32)
	gid, gidErr := strconv.ParseUint(os.Getenv("SUDO_GID"), 10, 32)
	if os.Geteuid() != 0 || uidErr != nil || gidErr != nil {
		return cmd
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
	if account, err := user.LookupId(os.Getenv("SUDO_UID")); err == nil {
		cmd.Env = append(cmd.Env, "HOME="+account.HomeDir, "USER="+account.Username)
	}
	return cmd
}
