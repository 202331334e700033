// Package node carries out the CLI's operations on a node.
package node

import (
	"bufio"
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/load"
	"github.com/primetime-cli/primetime/internal/node/app"
	"github.com/primetime-cli/primetime/internal/node/backups"
	"github.com/primetime-cli/primetime/internal/node/cache"
	"github.com/primetime-cli/primetime/internal/node/cron"
	"github.com/primetime-cli/primetime/internal/node/galera"
	"github.com/primetime-cli/primetime/internal/node/haproxy"
	"github.com/primetime-cli/primetime/internal/node/inspect"
	"github.com/primetime-cli/primetime/internal/node/lobby"
	"github.com/primetime-cli/primetime/internal/node/mail"
	"github.com/primetime-cli/primetime/internal/node/redis"
	"github.com/primetime-cli/primetime/internal/node/steward"
	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/node/watch"
	"github.com/primetime-cli/primetime/internal/nodeapi"
)

// lock names what an operation must have to itself. An operation outlives a killed CLI, so the next command's
// may arrive while it still runs.
type lock string

const (
	unlocked   lock = ""
	services   lock = "services"          // the app, the database and the other units
	routing    lock = nodeapi.RoutingLock // separate, so that `emergency` never waits for a deploy
	files      lock = nodeapi.FilesLock
	rehearsal  lock = "rehearsal"
	inspection lock = "inspection"
)

type operation struct {
	name  string
	lock  lock
	serve func(ctx context.Context, input *bufio.Reader, output io.Writer) error
}

func operations() []operation {
	return []operation{
		query(nodeapi.Observe, unlocked, observe),
		command(nodeapi.Configure, services, configure),
		command(nodeapi.StartUnits, services, startUnits),
		query(nodeapi.StopUnits, services, stopUnits),
		command(nodeapi.DisableUnits, services, disableUnits),
		serving(nodeapi.HoldLease.Name, unlocked, holdLease),
		query(nodeapi.SendAlert, unlocked, watch.SendAlert),
		download(nodeapi.ReadHistory, watch.ReadHistory),
		serving(nodeapi.HoldUnderstudy.Name, rehearsal, holdUnderstudy),
		serving(load.Generate.Name, unlocked, generate),

		upload(nodeapi.PrepareRelease, files, app.PrepareRelease),
		upload(nodeapi.FillRelease, files, app.FillRelease),
		command(nodeapi.BuildRelease, files, app.BuildRelease),
		command(nodeapi.SeedSpares, files, app.SeedSpares),
		query(nodeapi.DescribeRelease, unlocked, app.DescribeRelease),
		download(nodeapi.PackRelease, app.PackRelease),

		command(nodeapi.Stage, services, app.Stage),
		command(nodeapi.RunTask, services, app.RunTask),
		command(nodeapi.Activate, services, app.Activate),
		command(nodeapi.Settle, services, app.Settle),
		query(nodeapi.PendingJobs, unlocked, app.PendingJobs),
		command(nodeapi.MoveJobs, unlocked, app.MoveJobs),
		query(nodeapi.ListFiles, files, app.ListFiles),
		query(nodeapi.LackedFiles, unlocked, app.LackedFiles),
		query(nodeapi.SharedPosition, unlocked, app.SharedPosition),
		command(nodeapi.AwaitShared, unlocked, app.AwaitShared),
		command(nodeapi.LeadCron, unlocked, cron.Mark),
		download(nodeapi.PackFiles, app.PackFiles),
		upload(nodeapi.MergeFiles, files, app.MergeFiles),
		query(nodeapi.Spool, unlocked, mail.Spool),
		query(nodeapi.TestMail, unlocked, mail.Test),
		command(nodeapi.PurgeNode, unlocked, cache.Purge),
		query(nodeapi.FetchPage, unlocked, cache.FetchOwn),
		query(nodeapi.StrayFiles, unlocked, app.StrayFiles),
		query(nodeapi.WarmNode, unlocked, cache.WarmNode),

		command(nodeapi.Route, routing, haproxy.Route),
		command(nodeapi.SetSwitch, routing, haproxy.SetSwitch),
		command(nodeapi.PurgeBalancer, unlocked, haproxy.Purge),
		query(nodeapi.WarmBalancer, unlocked, cache.WarmBalancer),
		command(nodeapi.Certify, unlocked, steward.Certify),
		command(nodeapi.OrderRoom, unlocked, lobby.Order),
		query(nodeapi.ViewRoom, unlocked, lobby.View),
		download(nodeapi.ReadInbox, mail.ReadInbox),

		command(nodeapi.SeedDatabase, services, galera.Seed),
		command(nodeapi.HaltDatabase, services, galera.Halt),
		query(nodeapi.DatabasePosition, services, galera.Position),
		command(nodeapi.ConveneDatabase, services, galera.Convene),
		command(nodeapi.StartDatabase, unlocked, galera.Start), // it may wait for a cluster that only Halt can bring back
		command(nodeapi.SetUpDatabase, services, galera.SetUp),
		command(nodeapi.LockApp, services, galera.LockApp),
		command(nodeapi.SetLeader, unlocked, galera.SetLeader),
		query(nodeapi.Checksums, unlocked, galera.Checksums),
		download(nodeapi.DumpDatabase, galera.Dump),
		query(nodeapi.Inspect, inspection, inspect.Run),
		query(nodeapi.CountTables, unlocked, galera.CountTables),
		command(nodeapi.Resign, unlocked, galera.Resign),
		command(nodeapi.RestartDatabase, services, galera.Restart),
		upload(nodeapi.StageDump, files, galera.StageDump),
		command(nodeapi.OfferStaged, files, galera.OfferStaged),
		command(nodeapi.FetchStaged, files, galera.FetchStaged),
		command(nodeapi.DiscardStaged, files, galera.DiscardStaged),
		command(nodeapi.AdoptStaged, files, galera.AdoptStaged),
		query(nodeapi.ListBackups, unlocked, backups.List),
		download(nodeapi.ReadBackup, backups.Read),

		download(nodeapi.SaveRedis, redis.Save),
		upload(nodeapi.CheckRedis, files, redis.Check),
		upload(nodeapi.LoadRedis, files, redis.Load),
	}
}

// ServeAll answers one request after another, until its input ends.
func ServeAll(ctx context.Context, input io.Reader, output io.Writer) error {
	for requests, replies := gob.NewDecoder(input), gob.NewEncoder(output); ctx.Err() == nil; {
		var request nodeapi.Request
		if err := requests.Decode(&request); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var result bytes.Buffer
		var reply nodeapi.Reply
		if err := Serve(ctx, request.Name, request.Allowed, bytes.NewReader(request.Input), &result); err != nil {
			reply.Error = strings.TrimSpace(err.Error())
		}
		reply.Output = result.Bytes()
		if err := replies.Encode(reply); err != nil {
			return err
		}
	}
	return nil
}

// Serve runs the named operation.
func Serve(ctx context.Context, name string, allowed time.Duration, input io.Reader, output io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, allowed)
	defer cancel()
	// An operation stuck on a connection that died silently would hold its lock for ever.
	defer time.AfterFunc(allowed+time.Minute, func() { log.Fatalf("%s ran out of time", name) }).Stop()
	for _, op := range operations() {
		if op.name != name {
			continue
		}
		if op.lock != unlocked {
			held, err := system.Lock(ctx, string(op.lock))
			if err != nil {
				return err
			}
			defer held.Close()
		}
		buffered := bufio.NewWriterSize(output, 64<<10)
		return errors.Join(op.serve(ctx, bufio.NewReaderSize(input, 64<<10), buffered), buffered.Flush())
	}
	return fmt.Errorf("no operation %q", name)
}

func serving[Request any](name string, lock lock, handle func(context.Context, Request, io.Reader, io.Writer) error) operation {
	return operation{name, lock, func(ctx context.Context, input *bufio.Reader, output io.Writer) error {
		var request Request
		if err := gob.NewDecoder(input).Decode(&request); err != nil {
			return err
		}
		return handle(ctx, request, input, output)
	}}
}

func upload[Request, Result any](op nodeapi.Op[Request, Result], lock lock, handle func(context.Context, Request, io.Reader) (Result, error)) operation {
	return serving(op.Name, lock, func(ctx context.Context, request Request, input io.Reader, output io.Writer) error {
		result, err := handle(ctx, request, input)
		if err != nil {
			return err
		}
		return gob.NewEncoder(output).Encode(result)
	})
}

func download[Request any](op nodeapi.Stream[Request], handle func(context.Context, Request, io.Writer) error) operation {
	return serving(op.Name, unlocked, func(ctx context.Context, request Request, _ io.Reader, output io.Writer) error {
		return handle(ctx, request, output)
	})
}

func query[Request, Result any](op nodeapi.Op[Request, Result], lock lock, handle func(context.Context, Request) (Result, error)) operation {
	return upload(op, lock, func(ctx context.Context, request Request, _ io.Reader) (Result, error) { return handle(ctx, request) })
}

func command[Request any](op nodeapi.Op[Request, nodeapi.None], lock lock, handle func(context.Context, Request) error) operation {
	return query(op, lock, func(ctx context.Context, request Request) (nodeapi.None, error) {
		return nodeapi.None{}, handle(ctx, request)
	})
}
