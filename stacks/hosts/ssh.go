package hosts

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/shell"
	"github.com/primetime-cli/primetime/internal/tail"
)

// command runs a line as root on a host. It goes through OpenSSH, so that the user's agent, known_hosts, jump
// hosts and config all mean what they always do.
func (p *provider) command(ctx context.Context, host config.Host, line string) (*exec.Cmd, *tail.Buffer) {
	args := []string{"-T", "-o", "BatchMode=yes", "-o", "StrictHostKeyChecking=yes", "-o", "ConnectTimeout=7", "-o", "ServerAliveInterval=10", "-o", "LogLevel=ERROR"}
	option := func(flag, value string) {
		if value != "" && value != "0" {
			args = append(args, flag, value)
		}
	}
	option("-F", p.settings.SSHConfig)
	option("-J", p.settings.Jump)
	option("-l", cmp.Or(host.User, p.settings.User))
	option("-p", strconv.Itoa(host.Port))
	asRoot := fmt.Sprintf(`if [ "$(id -u)" = 0 ]; then exec sh -c %s; else exec sudo -n sh -c %[1]s; fi`, shell.Join(line))
	cmd, complaint := exec.CommandContext(ctx, "ssh", append(args, "--", host.Address, shell.Join("sh", "-c", asRoot))...), &tail.Buffer{Limit: 1500}
	cmd.Stderr, cmd.WaitDelay = complaint, time.Second
	return cmd, complaint
}

func explain(host config.Host, err error, complaint *tail.Buffer) error {
	words := cmp.Or(strings.Join(strings.Fields(complaint.String()), " "), err.Error())
	switch {
	case strings.Contains(words, "Host key verification failed"):
		words += " Check its key by connecting once with ssh"
	case strings.Contains(words, "sudo:"):
		words += "; log in as root, or as a user whose sudo needs no password"
	}
	return fmt.Errorf("%s: %s", host.Address, words)
}

// jumpers is below the ten unfinished logins at which sshd starts to drop them.
const jumpers = 8

// takeTurn keeps the jump host from being asked for too many logins at once.
func (p *provider) takeTurn() (done func()) {
	if p.settings.Jump == "" {
		return func() {}
	}
	p.jumping <- struct{}{}
	return func() { <-p.jumping }
}

// run sends the script as input, because it may hold keys.
func (p *provider) run(ctx context.Context, host config.Host, script []byte) ([]byte, error) {
	defer p.takeTurn()()
	cmd, complaint := p.command(ctx, host, "exec sh -s")
	cmd.Stdin = strings.NewReader("{\n" + string(script) + "\n} </dev/null\n") // read whole before any of it runs
	output, err := cmd.Output()
	if err != nil {
		return nil, explain(host, err, complaint)
	}
	return output, nil
}

// dial returns a connection to the sshd that a line starts.
func (p *provider) dial(ctx context.Context, host config.Host, line string) (net.Conn, error) {
	defer p.takeTurn()()
	alive, hangUp := context.WithCancel(context.Background())
	cmd, complaint := p.command(alive, host, line)
	input, _ := cmd.StdinPipe() // both fail only if the stream is already set
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		hangUp()
		return nil, fmt.Errorf("the hosts provider needs OpenSSH: %w", err)
	}
	output := bufio.NewReader(stdout)
	stop := context.AfterFunc(ctx, hangUp)
	if _, err := output.Peek(1); !stop() || err != nil {
		defer hangUp()
		return nil, &net.OpError{Op: "dial", Net: "ssh", Err: explain(host, cmp.Or(cmd.Wait(), err, ctx.Err()), complaint)}
	}
	ours, theirs := net.Pipe()
	go func() {
		_, _ = io.Copy(input, theirs) // until either side hangs up
		hangUp()
	}()
	go func() {
		_, _ = io.Copy(theirs, output)
		theirs.Close()
		_ = cmd.Wait()
	}()
	return ours, nil
}
