package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/tail"
	"github.com/primetime-cli/primetime/internal/tree"
)

const tasksFolder = "tasks-done"

func appOwner() (owner tree.Owner, err error) {
	account, err := user.Lookup(nodeapi.AppUser)
	if err != nil {
		return owner, err
	}
	_, err = fmt.Sscan(account.Uid+" "+account.Gid, &owner.UID, &owner.GID)
	return owner, err
}

// command is how every command of the app is run: through sh, unprivileged, in its release, with its
// environment and nothing of ours.
func command(ctx context.Context, app nodeapi.App, line string, extra map[string]string) (*exec.Cmd, error) {
	owner, err := appOwner()
	if err != nil {
		return nil, err
	}
	env := map[string]string{
		"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/home/" + nodeapi.AppUser,
		"USER": nodeapi.AppUser, "LOGNAME": nodeapi.AppUser, "LANG": "C.UTF-8",
		"QUEUE": system.Hostname(), "RELEASE": app.Version, "PORT": strconv.Itoa(nodeapi.Port(nodeapi.Slots, 0)),
	}
	maps.Copy(env, app.Env)
	maps.Copy(env, extra)
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", line)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		cmd.Env = append(cmd.Env, name+"="+env[name])
	}
	cmd.Dir = releaseDir(app.Release)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: &syscall.Credential{Uid: uint32(owner.UID), Gid: uint32(owner.GID)}}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second // for a command that leaves a child holding its output
	return cmd, nil
}

func run(cmd *exec.Cmd) error {
	if err := cmd.Run(); !errors.Is(err, exec.ErrWaitDelay) {
		return err
	}
	return nil
}

// runTask returns a command's standard output. A failure names its config key and carries what it printed.
func runTask(ctx context.Context, app nodeapi.App, key, line string, extra map[string]string) (string, error) {
	cmd, err := command(ctx, app, line, extra)
	if err != nil {
		return "", err
	}
	result, all := &tail.Buffer{Limit: 1000}, &tail.Buffer{Limit: 3000}
	cmd.Stdout, cmd.Stderr = io.MultiWriter(result, all), all
	if err := run(cmd); ctx.Err() != nil {
		return "", fmt.Errorf("%s was stopped when its time ran out\n%s", key, all)
	} else if err != nil {
		return "", fmt.Errorf("%s failed with %w\n%s", key, err, all)
	}
	return result.String(), nil
}

// RunLive runs a command in the live release.
func RunLive(ctx context.Context, line string, output io.Writer) error {
	live, err := liveSlot()
	if err != nil {
		return err
	}
	cmd, err := command(ctx, live.app, line, nil)
	if err != nil {
		return err
	}
	cmd.Stdout, cmd.Stderr = output, output
	return run(cmd)
}

// become replaces this process with an app command, so that systemd's signals reach it directly.
func become(app nodeapi.App, line string, extra map[string]string) error {
	cmd, err := command(context.Background(), app, line, extra)
	if err != nil {
		return err
	}
	who := cmd.SysProcAttr.Credential
	if err := errors.Join(os.Chdir(cmd.Dir), syscall.Setgroups(nil), syscall.Setgid(int(who.Gid)), syscall.Setuid(int(who.Uid))); err != nil {
		return err
	}
	return syscall.Exec(cmd.Path, cmd.Args, cmd.Env)
}

// BecomeServer turns this process into the app server for a port.
func BecomeServer(port string) error {
	for _, slot := range slots() {
		for i, process := range slot.app.Processes {
			if strconv.Itoa(nodeapi.Port(slot.number, i)) == port {
				if process.Pool != nodeapi.MainPool {
					// On a node that they share, the main app gets the processor first. Niceness is the thread's.
					runtime.LockOSThread()
					_ = syscall.Setpriority(syscall.PRIO_PROCESS, 0, 10)
				}
				return become(slot.app, process.Command, map[string]string{"PORT": port})
			}
		}
	}
	return fmt.Errorf("no app process has port %s", port)
}

// BecomeWorker turns this process into the live release's worker.
func BecomeWorker() error {
	live, err := liveSlot()
	if err != nil {
		return err
	}
	if err := os.WriteFile(workerFile, []byte(live.app.Generation()), 0o600); err != nil {
		return err
	}
	return become(live.app, live.app.Worker, nil)
}

// BecomeTask turns this process into a one-off command in the live release.
func BecomeTask(line string) error {
	live, err := liveSlot()
	if err != nil {
		return err
	}
	return become(live.app, line, map[string]string{"TERM": cmp.Or(os.Getenv("TERM"), "dumb")})
}

// RunTask runs a migration or a hook, unless it has succeeded since the generation was staged: the CLI may have
// died before it heard.
func RunTask(ctx context.Context, task nodeapi.Task) error {
	slot, err := slotOf(task.Generation)
	if err != nil {
		return err
	}
	done := filepath.Join(slot.dir(), tasksFolder, nodeapi.Fingerprint(task))
	if system.Exists(done) {
		return nil
	}
	if _, err := runTask(ctx, slot.app, task.Key, task.Command, nil); err != nil {
		return err
	}
	return system.WriteFile(done, nil, 0o600)
}

// PendingJobs asks the app how many jobs of a queue are due or running.
func PendingJobs(ctx context.Context, queue string) (int, error) {
	live, err := liveSlot()
	if err != nil || live.app.PendingJobs == "" {
		return 0, err
	}
	output, err := runTask(ctx, live.app, "app.pending_jobs", live.app.PendingJobs, map[string]string{"QUEUE": queue})
	if err != nil {
		return 0, err
	}
	// The last line only: frameworks print warnings as they boot.
	count, err := strconv.ParseUint(strings.TrimSpace(output[strings.LastIndexByte(output, '\n')+1:]), 10, 31)
	if err != nil {
		return 0, fmt.Errorf("app.pending_jobs must print a number on its last line, and printed %q", output)
	}
	return int(count), nil
}

// MoveJobs has the app hand one queue's jobs to another.
func MoveJobs(ctx context.Context, move nodeapi.JobMove) error {
	live, err := liveSlot()
	if err != nil || live.app.MoveJobs == "" {
		return err
	}
	_, err = runTask(ctx, live.app, "app.move_jobs", live.app.MoveJobs, map[string]string{"FROM": move.From, "TO": move.To})
	return err
}
