package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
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
)

// Activate starts a staged generation beside the live one, moves traffic once it is healthy, and stops the old
// processes when their last request is answered. Until the move, a failure leaves the old generation serving.
func Activate(ctx context.Context, generation string) error {
	next, err := slotOf(generation)
	if err != nil {
		return err
	}
	if err := boot(ctx, next); err != nil {
		if !next.live() {
			err = errors.Join(err, retire(context.WithoutCancel(ctx), next))
		}
		return err
	}
	previous := slots()[1-next.number]
	moving := !next.live() || len(previous.units()) > 0 && system.IsEnabled(previous.units()[0])
	if err := system.Link(next.dir(), nodeapi.LiveSlot); err != nil {
		return err
	}
	if err := followWithQueue(ctx, moving); err != nil {
		return err
	}
	if err := followWithWorker(ctx, next.app); err != nil {
		return err
	}
	if err := wait.Until(ctx, 100*time.Millisecond, func() error { return serving(ctx) }); err != nil {
		return fmt.Errorf("the app is healthy, but requests do not reach it: %w", err)
	}
	if !moving || previous.app.Release == "" {
		return nil
	}
	return drain(ctx, previous)
}

func boot(ctx context.Context, s slot) error {
	began := time.Now()
	if err := errors.Join(system.Enable(s.units()...), system.Systemctl(ctx, "start", s.units()...)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s.app.BootTimeout)
	defer cancel()
	lastLook := time.Now()
	for i, process := range s.app.Processes {
		err := wait.Until(ctx, 80*time.Millisecond, func() error {
			err := probe(ctx, s.app.Host, nodeapi.Port(s.number, i), process.Health)
			if err != nil && !s.live() && time.Since(lastLook) > time.Second {
				lastLook = time.Now()
				if state, _ := system.Show(ctx, s.units()[i]); len(state) == 1 && state[0].Restarts >= 2 {
					return wait.GiveUp(errors.New("it keeps exiting"))
				}
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("the app did not become healthy: %w\n%s", err, system.Journal(began, s.units()[i]))
		}
	}
	return nil
}

// fetch follows no redirect, and keeps no connection that would hold up a draining process.
func fetch(ctx context.Context, method, url string, header http.Header) (status int, body string, err error) {
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return 0, "", err
	}
	request.Header, request.Host = header, header.Get("Host")
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	start, _ := io.ReadAll(io.LimitReader(response.Body, 1<<20)) // hanging up early would show in the app's log
	return response.StatusCode, strings.Join(strings.Fields(string(start[:min(len(start), 400)])), " "), nil
}

// probe looks like a visitor's request that came in over HTTPS, which apps neither reject nor redirect.
func probe(ctx context.Context, host string, port int, health string) error {
	path := cmp.Or(health, "/")
	status, body, err := fetch(ctx, http.MethodGet, fmt.Sprintf("http://127.0.0.1:%d%s", port, path),
		http.Header{"Host": {host}, "X-Forwarded-Proto": {"https"}})
	switch {
	case err != nil:
		return fmt.Errorf("nothing answers on 127.0.0.1:$PORT (%w)", err)
	case status >= 500 || status >= 400 && health != "":
		return fmt.Errorf("GET %s with Host: %s answered %d: %s", path, host, status, body)
	}
	return nil
}

func followWithQueue(ctx context.Context, moving bool) error {
	if _, err := queue.OldWorkers(ctx); err != nil {
		return errors.Join(system.Enable(nodeapi.QueueUnit), system.Systemctl(ctx, "start", nodeapi.QueueUnit))
	}
	if !moving {
		return nil
	}
	return queue.Reload(ctx)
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

func drain(ctx context.Context, previous slot) error {
	dropPages := func() error {
		_, _, err := fetch(ctx, "BAN", "http://"+nodeapi.CacheAdmin+"/", http.Header{})
		return err
	}
	if err := dropPages(); err != nil {
		return err
	}
	// The queue's hard-stop-after bounds this.
	err := wait.Until(ctx, 50*time.Millisecond, func() error {
		if old, err := queue.OldWorkers(ctx); err != nil || old > 0 {
			return errors.Join(errors.New("the old release is still answering requests"), err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return errors.Join(dropPages(), retire(ctx, previous)) // again, for pages that it was still rendering
}

func serving(ctx context.Context) error {
	status, _, err := fetch(ctx, http.MethodGet, "http://"+nodeapi.CacheAdmin+nodeapi.HealthPath, http.Header{})
	if err == nil && status != http.StatusOK {
		return fmt.Errorf("the node's health check answered %d", status)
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
		facts.Serving = serving(ctx) == nil
	}
	return facts
}
