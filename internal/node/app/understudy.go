package app

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/primetime-cli/primetime/internal/node/haproxy"
	"github.com/primetime-cli/primetime/internal/nodeapi"
)

// Understudy returns what runs the live release beside itself, with other settings: its servers, its queue and its
// worker.
func Understudy(ctx context.Context, settings nodeapi.Understudy) (commands []*exec.Cmd, err error) {
	live, err := liveSlot()
	if err != nil {
		return nil, err
	}
	queueing, err := os.ReadFile(filepath.Join(live.dir(), nodeapi.QueueConfigFile))
	if err != nil {
		return nil, err
	}
	const queueFile = nodeapi.RehearsalDir + "/" + nodeapi.QueueConfigFile
	marked := strings.NewReplacer(nodeapi.QueueSocket, nodeapi.RehearsalSocket,
		"\nfrontend queue\n", "\nfrontend queue\n    http-after-response set-header "+nodeapi.RehearsalHeader+" 1\n").Replace(string(queueing))
	if err := os.WriteFile(queueFile, []byte(marked), 0o600); err != nil {
		return nil, err
	}
	commands = append(commands, exec.CommandContext(ctx, "/usr/sbin/haproxy", "-W", "-S", nodeapi.RehearsalMaster+",mode,600", "-f", queueFile))
	live.app.Env = settings.Env
	add := func(line string, extra map[string]string) {
		cmd, failure := command(ctx, live.app, line, extra)
		commands, err = append(commands, cmd), errors.Join(err, failure)
	}
	for i, process := range live.app.Processes {
		add(process.Command, map[string]string{"PORT": strconv.Itoa(nodeapi.Port(live.number, i))})
	}
	if settings.Worker != "" {
		add(settings.Worker, nil)
	}
	return commands, err
}

// UnderstudyReady fails until every one of those servers has passed a health check.
func UnderstudyReady(ctx context.Context) error {
	servers, err := haproxy.Master(nodeapi.RehearsalMaster).Servers(ctx)
	if slices.ContainsFunc(servers, func(server haproxy.Stat) bool {
		return server.Status != "MAINT" && (server.Status != "UP" || !server.Passed)
	}) {
		return errors.New("the app fails its health check with a rehearsal's secrets, and no network")
	}
	return err
}
