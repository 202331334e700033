package app

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/node/cache"
	"github.com/primetime-cli/primetime/internal/node/haproxy"
	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/wait"
)

const (
	queue = haproxy.Master(nodeapi.QueueMaster)
	// workerFile names the generation that the running worker was started from.
	workerFile = "/run/primetime-worker.generation"
	// switchFile describes the queue's last switch of generation.
	switchFile = "/run/primetime-switch.json"
)

type lastSwitch struct {
	Generation string `json:"generation"`
	// Shape identifies the queue's config, apart from which slot is live.
	Shape  string        `json:"shape"`
	Before nodeapi.Tally `json:"before"`
	// Start is what the slot's counters showed at the switch.
	Start nodeapi.Tally `json:"start"`
}

// Activate starts a staged generation beside the live one, and moves traffic once it is healthy. A failure before
// the switch, or during the watch, leaves the old generation serving.
func Activate(ctx context.Context, activation nodeapi.Activation) error {
	next, err := slotOf(activation.Generation)
	if err != nil {
		return err
	}
	began, moving, atStart := time.Now(), !next.live(), errorCounts(ctx).Since
	withLog := func(err error) error { return fmt.Errorf("%w\n%s", err, system.Journal(began, next.units()...)) }
	if err = boot(ctx, next); err == nil && moving {
		err = next.smoke(ctx, activation.Smoke)
	}
	if err != nil {
		if err = withLog(err); moving {
			err = errors.Join(err, next.stop(context.WithoutCancel(ctx)))
		}
		return err
	}
	// In an incident the old release's last seconds are the fair comparison, not its whole life.
	before := errorCounts(ctx).Since
	if lately := before.Minus(atStart); lately.Rate() > before.Rate() {
		before = lately
	}
	workerWasWell := activation.Watch > 0 && system.Crashes(began.Add(-time.Minute), nodeapi.WorkerUnit) == 0
	switched := time.Now()
	if err := goLive(ctx, next, before); err != nil || !moving {
		return err
	}
	for end := time.Now().Add(activation.Watch); time.Now().Before(end) && ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		if err := errors.Join(errorCounts(ctx).Jump(), serving(ctx)); err != nil && next.other().running() {
			return errors.Join(withLog(err), goLive(ctx, next.other(), before))
		}
	}
	if workerWasWell && next.other().running() && system.Crashes(switched, nodeapi.WorkerUnit) >= 2 {
		return errors.Join(fmt.Errorf("the worker keeps crashing\n%s", system.Journal(switched, nodeapi.WorkerUnit)), goLive(ctx, next.other(), before))
	}
	return ctx.Err()
}

func boot(ctx context.Context, s slot) error {
	if err := errors.Join(system.Enable(s.units()...), system.Start(ctx, s.units()...)); err != nil {
		return err
	}
	booting, cancel := context.WithTimeout(ctx, s.app.BootTimeout)
	defer cancel()
	began := time.Now()
	for i, process := range s.app.Processes {
		err := wait.Until(booting, 80*time.Millisecond, func() error {
			err := s.healthy(booting, i)
			if err != nil && !s.live() && time.Since(began) > 2*time.Second && system.Restarts(booting, s.units()[i]) >= 2 {
				return wait.GiveUp(errors.New("it keeps exiting"))
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("the %s process did not become healthy: %w", process.Pool, err)
		}
	}
	path, settings := filepath.Join(s.dir(), nodeapi.QueueConfigFile), s.app.QueueConfig[s.number]
	if system.Exists(path) {
		return nil
	}
	for i, process := range s.app.Processes {
		if blank := nodeapi.DetectedConcurrency(process.Pool); strings.Contains(settings, blank) {
			settings = strings.ReplaceAll(settings, blank, strconv.Itoa(s.concurrency(ctx, i)))
		}
	}
	return system.WriteFile(path, []byte(settings), 0o644)
}

// goLive points requests, cron and the worker at a slot whose processes are healthy.
func goLive(ctx context.Context, s slot, before nodeapi.Tally) error {
	if err := system.Link(s.dir(), nodeapi.LiveSlot); err != nil {
		return err
	}
	if err := errors.Join(followWithQueue(ctx, s, before), followWithWorker(ctx, s.app)); err != nil {
		return err
	}
	if err := wait.Until(ctx, 100*time.Millisecond, func() error { return serving(ctx) }); err != nil {
		return fmt.Errorf("the app is healthy, but requests do not reach it: %w", err)
	}
	return nil
}

var serverLines = regexp.MustCompile(`(?m)^ +server .*`)

// followWithQueue reloads only for a new shape: a reload costs about as much as starting a small app.
func followWithQueue(ctx context.Context, s slot, before nodeapi.Tally) error {
	settings, err := os.ReadFile(filepath.Join(s.dir(), nodeapi.QueueConfigFile))
	if err != nil {
		return err
	}
	last, _ := system.ReadJSON[lastSwitch](switchFile)
	now := lastSwitch{Generation: s.app.Generation(), Shape: nodeapi.Fingerprint(serverLines.ReplaceAll(settings, []byte("server"))), Before: before}
	switch _, stopped := queue.OldWorkers(ctx); {
	case stopped != nil:
		err = errors.Join(system.Enable(nodeapi.QueueUnit), system.Start(ctx, nodeapi.QueueUnit))
	case last.Generation == now.Generation:
		return nil
	case last.Shape != now.Shape:
		err = queue.Reload(ctx)
	default:
		now.Start = s.tally(ctx)
		if err = queue.SetStates(ctx, s.servers(ctx), "ready"); err == nil {
			err = queue.SetStates(ctx, s.other().servers(ctx), "drain")
		}
	}
	if err != nil {
		return err
	}
	return errors.Join(system.WriteJSON(switchFile, now), cache.Purge(ctx, nodeapi.EveryURL))
}

// followWithWorker does not wait: the old worker takes as long as its job does.
func followWithWorker(ctx context.Context, app nodeapi.App) error {
	if app.Worker == "" {
		if !system.IsEnabled(nodeapi.WorkerUnit) {
			return nil
		}
		return errors.Join(system.Begin(ctx, system.StopJob, nodeapi.WorkerUnit), system.Disable(nodeapi.WorkerUnit))
	}
	job := system.RestartJob
	if running, _ := os.ReadFile(workerFile); string(running) == app.Generation() {
		job = system.StartJob
	}
	return errors.Join(system.Enable(nodeapi.WorkerUnit), system.Begin(ctx, job, nodeapi.WorkerUnit))
}

// servers returns the queue's view of the slot's ports, which is none if the queue is not running.
func (s slot) servers(ctx context.Context) []haproxy.Stat {
	all, _ := queue.Servers(ctx)
	return slices.DeleteFunc(all, func(server haproxy.Stat) bool {
		port, _ := strconv.Atoi(strings.TrimPrefix(server.Server, "port"))
		return port < nodeapi.Port(s.number, 0) || port >= nodeapi.Port(s.number+1, 0)
	})
}

func (s slot) tally(ctx context.Context) (sum nodeapi.Tally) {
	for _, server := range s.servers(ctx) {
		sum = sum.Plus(server.Answers)
	}
	return sum
}

func errorCounts(ctx context.Context) nodeapi.ErrorCounts {
	last, _ := system.ReadJSON[lastSwitch](switchFile)
	live, _ := liveSlot()
	return nodeapi.ErrorCounts{Before: last.Before, Since: live.tally(ctx).Minus(last.Start)}
}

func serving(ctx context.Context) error {
	answer, err := system.Fetch(ctx, system.Direct, http.MethodGet, "http://"+nodeapi.CacheAdmin+nodeapi.HealthPath, http.Header{})
	if err == nil && answer.Code != http.StatusOK {
		return errors.New("the app fails its health check")
	}
	return err
}

// Observe describes the node's app, if it has one.
func Observe(ctx context.Context) nodeapi.WebFacts {
	facts := nodeapi.WebFacts{Releases: releases()}
	if live, err := liveSlot(); err == nil {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		facts.Release, facts.Version, facts.Generation = live.app.Release, live.app.Version, live.app.Generation()
		// The queue's health check takes a moment to notice that the app has been halted.
		facts.Serving, facts.Settled, facts.Errors = live.running() && serving(ctx) == nil, !live.other().running(), errorCounts(ctx)
	}
	return facts
}
