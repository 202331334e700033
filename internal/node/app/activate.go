package app

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/primetime-cli/primetime/internal/node/haproxy"
	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/wait"
)

const (
	queue = haproxy.Master(nodeapi.QueueMaster)
	// workerFile names the generation that the running worker was started from.
	workerFile = "/run/primetime-worker.generation"
	// switchFile describes the queue's last reload. Its counters start again at each one.
	switchFile = "/run/primetime-switch.json"
)

type lastSwitch struct {
	Generation string        `json:"generation"`
	Before     nodeapi.Tally `json:"before"`
}

// Activate starts a staged generation beside the live one, and moves traffic once it is healthy. Any failure
// leaves the old generation serving.
func Activate(ctx context.Context, activation nodeapi.Activation) error {
	next, err := slotOf(activation.Generation)
	if err != nil {
		return err
	}
	began, moving, atStart := time.Now(), !next.live(), tally(ctx)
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
	before := tally(ctx)
	if lately := (nodeapi.Tally{Requests: before.Requests - atStart.Requests, Errors: before.Errors - atStart.Errors}); lately.Rate() > before.Rate() {
		before = lately
	}
	if err := goLive(ctx, next, before); err != nil || !moving {
		return err
	}
	for end := time.Now().Add(activation.Watch); time.Now().Before(end) && ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		if err := errors.Join(errorCounts(ctx).Jump(), serving(ctx)); err != nil && next.other().running() {
			return errors.Join(withLog(err), goLive(ctx, next.other(), before))
		}
	}
	return ctx.Err()
}

func boot(ctx context.Context, s slot) error {
	if err := errors.Join(system.Enable(s.units()...), system.Systemctl(ctx, "start", s.units()...)); err != nil {
		return err
	}
	booting, cancel := context.WithTimeout(ctx, s.app.BootTimeout)
	defer cancel()
	lastLook := time.Now()
	for i, process := range s.app.Processes {
		err := wait.Until(booting, 80*time.Millisecond, func() error {
			err := s.healthy(booting, i)
			if err != nil && !s.live() && time.Since(lastLook) > time.Second {
				lastLook = time.Now()
				if state, _ := system.Show(booting, s.units()[i]); len(state) == 1 && state[0].Restarts >= 2 {
					return wait.GiveUp(errors.New("it keeps exiting"))
				}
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
	last, _ := system.ReadJSON[lastSwitch](switchFile)
	_, stopped := queue.OldWorkers(ctx)
	var err error
	if stopped != nil {
		err = errors.Join(system.Enable(nodeapi.QueueUnit), system.Systemctl(ctx, "start", nodeapi.QueueUnit))
	} else if last.Generation != s.app.Generation() {
		err = errors.Join(queue.Reload(ctx), dropPages(ctx))
	}
	if err != nil {
		return err
	}
	if err := errors.Join(system.WriteJSON(switchFile, lastSwitch{s.app.Generation(), before}), followWithWorker(ctx, s.app)); err != nil {
		return err
	}
	if err := wait.Until(ctx, 100*time.Millisecond, func() error { return serving(ctx) }); err != nil {
		return fmt.Errorf("the app is healthy, but requests do not reach it: %w", err)
	}
	return nil
}

// followWithWorker does not wait: the old worker takes as long as its job does.
func followWithWorker(ctx context.Context, app nodeapi.App) error {
	if app.Worker == "" {
		if !system.IsEnabled(nodeapi.WorkerUnit) {
			return nil
		}
		return errors.Join(system.Systemctl(ctx, "stop --no-block", nodeapi.WorkerUnit), system.Disable(nodeapi.WorkerUnit))
	}
	verb := "restart --no-block"
	if running, _ := os.ReadFile(workerFile); string(running) == app.Generation() {
		verb = "start --no-block"
	}
	return errors.Join(system.Enable(nodeapi.WorkerUnit), system.Systemctl(ctx, verb, nodeapi.WorkerUnit))
}

// dropPages causes no stampede: Varnish fetches each page once, however many visitors ask.
func dropPages(ctx context.Context) error {
	_, _, err := fetch(ctx, "BAN", "http://"+nodeapi.CacheAdmin+"/", http.Header{})
	if errors.Is(err, syscall.ECONNREFUSED) { // a Varnish that is not running has none
		return nil
	}
	return err
}

func tally(ctx context.Context) (sum nodeapi.Tally) {
	servers, _ := queue.Servers(ctx) // a queue that is not running has answered nothing
	for _, server := range servers {
		sum = sum.Plus(server.Answers)
	}
	return sum
}

func errorCounts(ctx context.Context) nodeapi.ErrorCounts {
	last, _ := system.ReadJSON[lastSwitch](switchFile)
	return nodeapi.ErrorCounts{Before: last.Before, Since: tally(ctx)}
}

func serving(ctx context.Context) error {
	status, _, err := fetch(ctx, http.MethodGet, "http://"+nodeapi.CacheAdmin+nodeapi.HealthPath, http.Header{})
	if err == nil && status != http.StatusOK {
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
		facts.Serving, facts.Settled, facts.Errors = serving(ctx) == nil, !live.other().running(), errorCounts(ctx)
	}
	return facts
}
