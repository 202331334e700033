// Package haproxy steers a running HAProxy through its master socket.
package haproxy

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
)

// Master is the path of a master socket.
type Master string

// ErrNotRunning means that nothing listens on the socket.
var ErrNotRunning = errors.New("HAProxy is not running")

func (m Master) ask(ctx context.Context, command string) (string, error) {
	conn, err := (&net.Dialer{}).DialContext(ctx, "unix", string(m))
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrNotRunning, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	if _, err := io.WriteString(conn, command+"\n"); err != nil {
		return "", err
	}
	if err := conn.(*net.UnixConn).CloseWrite(); err != nil {
		return "", err
	}
	answer, err := io.ReadAll(conn)
	return strings.TrimSpace(string(answer)), err
}

// tell sends the current worker a command that answers nothing, or something that starts as expected.
func (m Master) tell(ctx context.Context, command string, expected ...string) error {
	answer, err := m.ask(ctx, "@1 "+command)
	if err != nil || answer == "" || slices.ContainsFunc(expected, func(start string) bool { return strings.HasPrefix(answer, start) }) {
		return err
	}
	return fmt.Errorf("HAProxy answered %q with: %s", command, answer)
}

// SetStates makes servers ready, drain or maint.
func (m Master) SetStates(ctx context.Context, servers []Stat, state string) (err error) {
	for _, server := range servers {
		err = errors.Join(err, m.tell(ctx, "set server "+server.Backend+"/"+server.Server+" state "+state))
	}
	return err
}

// Reload returns once a new worker has taken over the listening sockets.
func (m Master) Reload(ctx context.Context) error {
	if m == balancer { // or a switch that is thrown meanwhile could be lost
		held, err := system.Lock(ctx, nodeapi.RoutingLock)
		if err != nil {
			return err
		}
		defer held.Close()
	}
	return m.reload(ctx)
}

// reload is for a caller that holds the routing lock.
func (m Master) reload(ctx context.Context) error {
	answer, err := m.ask(ctx, "reload")
	if err == nil && !strings.HasPrefix(answer, "Success=1") {
		return fmt.Errorf("HAProxy did not reload: %s", answer)
	}
	return err
}

// OldWorkers counts the processes that are still finishing connections from before a reload.
func (m Master) OldWorkers(ctx context.Context) (int, error) {
	answer, err := m.ask(ctx, "show proc")
	_, old, _ := strings.Cut(answer, "# old workers")
	return strings.Count(old, " worker "), err
}

// Stat is one line of `show stat`.
type Stat struct {
	Backend, Server, Status  string
	Requests                 int // running or queued
	Answers                  nodeapi.Tally
	Queued, Limit, LatencyMS int
	Passed                   bool // its last health check; it starts as UP before any
}

// Servers returns the current worker's view of every server.
func (m Master) Servers(ctx context.Context) ([]Stat, error) { return m.stats(ctx, "-1 4 -1") }

// The Server of the lines that are no server's.
const (
	Frontend = "FRONTEND"
	Backend  = "BACKEND"
)

// Totals returns a line for each frontend and backend.
func (m Master) Totals(ctx context.Context) ([]Stat, error) { return m.stats(ctx, "-1 3 -1") }

// All returns the lines of both Totals and Servers.
func (m Master) All(ctx context.Context) ([]Stat, error) { return m.stats(ctx, "-1 7 -1") }

func (m Master) stats(ctx context.Context, selection string) (stats []Stat, err error) {
	answer, err := m.ask(ctx, "@1 show stat "+selection)
	if err != nil {
		return nil, err
	}
	rows, err := csv.NewReader(strings.NewReader(answer)).ReadAll()
	if err != nil || len(rows) == 0 || !slices.Contains(rows[0], "svname") {
		return nil, fmt.Errorf("HAProxy gave no statistics: %.200s", answer)
	}
	columns := map[string]int{}
	for i, name := range rows[0] {
		columns[name] = i
	}
	for _, row := range rows[1:] {
		text := func(column string) string { return row[columns[column]] }
		number := func(column string) int {
			n, _ := strconv.Atoi(text(column)) // empty means none
			return n
		}
		failed := number("hrsp_5xx") + number("eresp") // the second counts answers that were broken off
		stats = append(stats, Stat{row[0], text("svname"), text("status"), number("scur") + number("qcur"), nodeapi.Tally{
			Requests: failed + number("hrsp_2xx") + number("hrsp_3xx") + number("hrsp_4xx"), Errors: failed,
		}, number("qcur"), number("slim"), number("qtime") + number("ctime") + number("rtime"), strings.Contains(text("check_status"), "OK")})
	}
	return stats, nil
}
