// Primetime-node is the part of Primetime that runs on nodes. The CLI calls it over SSH, and systemd runs its
// daemons; people have no need to.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/primetime-cli/primetime/internal/node"
	"github.com/primetime-cli/primetime/internal/node/app"
	"github.com/primetime-cli/primetime/internal/node/backups"
	"github.com/primetime-cli/primetime/internal/node/cron"
	"github.com/primetime-cli/primetime/internal/node/galera"
	"github.com/primetime-cli/primetime/internal/node/haproxy"
	"github.com/primetime-cli/primetime/internal/node/lobby"
	"github.com/primetime-cli/primetime/internal/node/mail"
	"github.com/primetime-cli/primetime/internal/node/php"
	"github.com/primetime-cli/primetime/internal/node/replica"
	"github.com/primetime-cli/primetime/internal/node/steward"
	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/node/understudy"
)

func main() {
	log.SetFlags(0) // the journal adds the time
	if err := run(append(os.Args[1:], "", "", "", "")); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	switch args[0] { // these replace the process, so they leave its signals alone
	case "server":
		return app.BecomeServer(args[1])
	case "worker":
		return app.BecomeWorker()
	case "task":
		return app.BecomeTask(args[1])
	case "shared":
		return app.BecomeSyncthing()
	case "mariadb":
		return galera.BecomeServer(context.Background())
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if slices.Contains([]string{"cron", "monitor", "database-proxy", "watch"}, args[0]) {
		runtime.GOMAXPROCS(system.HelperThreads())
	}
	switch args[0] {
	case "serve":
		outliveTheCLI()
		return node.ServeAll(ctx, os.Stdin, os.Stdout)
	case "op":
		allowed, err := time.ParseDuration(args[2])
		if err != nil {
			return err
		}
		outliveTheCLI()
		return node.Serve(ctx, args[1], allowed, os.Stdin, os.Stdout)
	case "spares":
		time.Sleep(2 * time.Second) // for the deploy to end on the other nodes, which may share this processor
		return app.TendSpares(ctx, args[1])
	case "stop":
		return app.Stop(ctx, args[1])
	case "cron":
		return cron.Run(ctx)
	case "monitor":
		return galera.Monitor(ctx)
	case "database-proxy":
		return galera.Proxy(ctx)
	case "replica":
		return replica.Run(ctx)
	case "backups":
		return backups.Run(ctx)
	case "php":
		return php.Serve(ctx, args[1], args[2], args[3])
	case "room":
		return lobby.Run(ctx)
	case "steward":
		return steward.Run(ctx)
	case "watch":
		return node.Watch(ctx)
	case "understudy":
		return understudy.Run(ctx)
	case "inbox":
		return mail.ServeInbox(ctx)
	case "reload":
		return haproxy.Master(args[1]).Reload(ctx)
	}
	return fmt.Errorf("unknown command %q; this program is run by primetime and systemd", args[0])
}

func outliveTheCLI() { signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE) }
