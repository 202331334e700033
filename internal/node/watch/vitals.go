// Package watch keeps a node's vitals. On a lookout it also watches the whole fleet, sends alerts and keeps the history.
package watch

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/primetime-cli/primetime/internal/node/app"
	"github.com/primetime-cli/primetime/internal/node/galera"
	"github.com/primetime-cli/primetime/internal/node/haproxy"
	"github.com/primetime-cli/primetime/internal/node/lobby"
	"github.com/primetime-cli/primetime/internal/node/mail"
	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/sqldump"
)

const (
	beat       = 2 * time.Second
	window     = int(nodeapi.VitalsWindow / beat)
	minute     = int(time.Minute / beat)
	vitalsFile = "/run/primetime-vitals.json"
)

// Vitals returns nil if the watcher has written none lately.
func Vitals() *nodeapi.Vitals {
	if file, err := os.Stat(vitalsFile); err != nil || time.Since(file.ModTime()) > 3*nodeapi.VitalsWindow {
		return nil
	}
	vitals, _ := system.ReadJSON[*nodeapi.Vitals](vitalsFile) // it is replaced whole
	return vitals
}

// counters only grow, until their daemon restarts.
type counters struct {
	real, rehearsed nodeapi.Tally
	cpu, paused     time.Duration
}

// interval is what happened in one beat.
type interval struct {
	took, cpu, paused                time.Duration
	answers                          nodeapi.Tally
	queued, busy, running, lockWaits float64
}

type sampler struct {
	db        *sql.DB
	last      counters
	lastTime  time.Time
	intervals []interval
	jobs      atomic.Int64
	served    atomic.Int64 // since the jobs were last counted
	warmed    bool         // a node's first requests warm its cache, and queue no job
	reported  time.Time
}

func (s *sampler) run(ctx context.Context, cpus int) {
	for tick := time.Tick(beat); ctx.Err() == nil; <-tick {
		sampling, cancel := context.WithTimeout(ctx, beat)
		if vitals := s.sample(sampling, cpus); vitals != nil {
			if err := system.WriteJSON(vitalsFile, vitals); err != nil {
				log.Print(err)
			}
		}
		cancel()
	}
}

// sample returns nil the first time, with nothing to compare with. An idle node reports only once in a window.
func (s *sampler) sample(ctx context.Context, cpus int) *nodeapi.Vitals {
	v, now, latest := &nodeapi.Vitals{Jobs: int(s.jobs.Load())}, s.last, interval{}
	switch {
	case system.IsEnabled(nodeapi.BalancerUnit):
		sampleBalancer(ctx, v, &now)
	case system.IsEnabled(nodeapi.QueueUnit):
		sampleQueue(ctx, nodeapi.QueueMaster, v, &now.real, &latest)
		sampleQueue(ctx, nodeapi.RehearsalMaster, v, &now.rehearsed, &latest)
	case system.IsEnabled(nodeapi.DatabaseUnit):
		s.sampleDatabase(ctx, v, &now, &latest)
	}
	// The root cgroup's, which unlike /proc/stat is a container's own.
	if usage, err := os.ReadFile("/sys/fs/cgroup/cpu.stat"); err == nil {
		if _, err := fmt.Sscanf(string(usage), "usage_usec %d", &now.cpu); err == nil {
			now.cpu *= time.Microsecond
		}
	}
	latest.took, latest.cpu, latest.paused = time.Since(s.lastTime), now.cpu-s.last.cpu, max(0, now.paused-s.last.paused)
	latest.answers = now.real.Minus(s.last.real).Plus(now.rehearsed.Minus(s.last.rehearsed))
	first := s.lastTime.IsZero()
	if s.last, s.lastTime = now, time.Now(); first {
		return nil
	}
	if s.warmed {
		s.served.Add(int64(latest.answers.Requests))
	}
	s.warmed = s.warmed || latest.answers.Requests > 0
	s.intervals = append(s.intervals[max(0, len(s.intervals)+1-minute):], latest)
	whole, recent := sum(s.intervals), s.intervals[max(0, len(s.intervals)-window):]
	lately, beats := sum(recent), float64(len(recent))
	if idle := whole.answers.Requests == 0 && whole.busy == 0 && whole.queued == 0 && v.Room == nil; idle && time.Since(s.reported) < nodeapi.VitalsWindow-beat/2 {
		return nil
	}
	s.reported, v.Disk = time.Now(), fullestDisk()
	if system.IsEnabled(nodeapi.QueueUnit) {
		v.Mail, v.StuckMail = mail.Backlog()
	}
	v.Answers, v.Rate, v.MinuteRate = lately.answers, float64(lately.answers.Requests)/lately.took.Seconds(), float64(whole.answers.Requests)/whole.took.Seconds()
	v.CPU, v.Paused = min(1, lately.cpu.Seconds()/lately.took.Seconds()/float64(max(1, cpus))), lately.paused.Seconds()/lately.took.Seconds()
	v.Queued, v.Busy, v.Running, v.LockWaits = lately.queued/beats, lately.busy/beats, lately.running/beats, lately.lockWaits/beats
	return v
}

func sum(intervals []interval) (total interval) {
	for _, i := range intervals {
		total = interval{
			total.took + i.took, total.cpu + i.cpu, total.paused + i.paused, total.answers.Plus(i.answers),
			total.queued + i.queued, total.busy + i.busy, total.running + i.running, total.lockWaits + i.lockWaits,
		}
	}
	return total
}

// A daemon that does not answer leaves its counters as they were, in each of these.

func sampleBalancer(ctx context.Context, v *nodeapi.Vitals, now *counters) {
	totals, _ := haproxy.Master(nodeapi.BalancerMaster).Totals(ctx)
	turnedAway := 0
	for _, total := range totals {
		if total.Server == haproxy.Frontend {
			now.real = total.Answers
		} else if total.Backend == nodeapi.RoomBackend {
			turnedAway = total.Answers.Errors
			if view, err := lobby.View(ctx, 0); err == nil {
				v.Room = &view.Status
			}
		}
	}
	// A form that must wait gets a 503, and is no error. One that is let in and fails has been counted twice.
	now.real.Errors -= turnedAway
}

func sampleQueue(ctx context.Context, queue haproxy.Master, v *nodeapi.Vitals, answers *nodeapi.Tally, latest *interval) {
	lines, err := queue.All(ctx)
	if err != nil {
		return
	}
	var pool haproxy.Stat
	before, places, taken := *answers, 0, 0
	*answers = nodeapi.Tally{}
	for _, line := range lines {
		switch inPool := line.Backend == nodeapi.MainPool; {
		case line.Server == haproxy.Backend && inPool:
			pool = line
		case line.Server != haproxy.Backend && line.Server != haproxy.Frontend: // so that a request which gave up queueing is no error of the app's
			if *answers = answers.Plus(line.Answers); inPool && strings.HasPrefix(line.Status, "UP") {
				places, taken = places+line.Limit, taken+line.Requests
			}
		}
	}
	latest.busy = max(latest.busy, float64(taken)/float64(max(1, places)))
	if latest.queued += float64(pool.Queued); v.LatencyMS == 0 || *answers != before {
		v.LatencyMS = float64(pool.LatencyMS)
	}
}

func (s *sampler) sampleDatabase(ctx context.Context, v *nodeapi.Vitals, now *counters, latest *interval) {
	if s.db == nil {
		s.db = galera.Root("")
	}
	var name string
	var value float64
	_ = sqldump.EachRow(ctx, s.db, `SELECT variable_name, variable_value FROM information_schema.global_status WHERE variable_name IN
		('QUESTIONS', 'THREADS_CONNECTED', 'THREADS_RUNNING', 'INNODB_ROW_LOCK_CURRENT_WAITS', 'WSREP_FLOW_CONTROL_PAUSED_NS') UNION SELECT 'LIMIT', @@max_connections`,
		[]any{&name, &value}, func() error {
			switch name {
			case "QUESTIONS":
				now.real.Requests = int(value)
			case "THREADS_CONNECTED":
				v.Connections = int(value)
			case "THREADS_RUNNING":
				latest.running = max(0, value-1) // less this one
			case "INNODB_ROW_LOCK_CURRENT_WAITS":
				latest.lockWaits = value
			case "LIMIT":
				v.MaxConnections = int(value)
			default:
				now.paused = time.Duration(value)
			}
			return nil
		})
}

// fullestDisk goes by the share that is used, unless one is too full.
func fullestDisk() (fullest nodeapi.Disk) {
	room := func(disk nodeapi.Disk) float64 {
		return float64(disk.Free)/float64(disk.Size) + min(1, math.Floor(disk.Spare()))
	}
	for _, path := range []string{"/", "/var/log", "/var/lib/mysql", "/var/spool/postfix", nodeapi.KeptDir, "/tmp"} {
		var usage unix.Statfs_t
		if unix.Statfs(path, &usage) != nil {
			continue
		}
		if disk := (nodeapi.Disk{Path: path, Free: usage.Bavail * uint64(usage.Bsize), Size: usage.Blocks * uint64(usage.Bsize)}); fullest.Path == "" || disk.Size != fullest.Size && room(disk) < room(fullest) {
			fullest = disk
		}
	}
	return fullest
}

// countJobs spends at most a hundredth of the time on it, since each count may boot the whole app, and far less on a
// node that is idle.
func (s *sampler) countJobs(ctx context.Context) {
	const longestPause = 5 * time.Minute
	// Nodes that booted together must not all count at once.
	for pause, began := 15*time.Second, time.Now().Add(longestPause/2-rand.N(longestPause)); ctx.Err() == nil; {
		if time.Sleep(pause); s.served.Swap(0) == 0 && s.jobs.Load() == 0 && time.Since(began) < longestPause {
			continue
		}
		began = time.Now()
		counting, cancel := context.WithTimeout(ctx, time.Minute)
		due, err := app.PendingJobs(counting, system.Hostname())
		if cancel(); err == nil {
			s.jobs.Store(int64(due))
		}
		pause = min(max(15*time.Second, 100*time.Since(began)), longestPause)
	}
}
