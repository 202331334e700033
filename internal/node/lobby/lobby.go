// Package lobby runs the waiting room on a balancer.
package lobby

import (
	"context"
	"crypto/tls"
	"errors"
	"log"
	"net"
	"net/http"
	"net/rpc"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/room"
	"github.com/primetime-cli/primetime/internal/wait"
)

const (
	ordersFile = nodeapi.StateDir + "/room-orders.json"
	savedFile  = nodeapi.StateDir + "/room.json"
)

type saved struct {
	Head   room.Head   `json:"head"`
	Orders room.Orders `json:"orders"`
}

// Run follows its config file, because a restart would turn away the visitors of that moment.
func Run(ctx context.Context) error {
	config, err := system.ReadJSON[nodeapi.RoomConfig](nodeapi.RoomFile)
	if err != nil {
		return err
	}
	kept, _ := system.ReadJSON[saved](savedFile) // there is none at first
	d := &desk{started: time.Now(), peers: map[string]*peer{}, ledger: &room.Ledger{}, head: kept.Head, orders: kept.Orders, config: config}
	if d.tls, err = mutualTLS(config); err != nil {
		return err
	}
	server, err := d.listen()
	if err != nil {
		return err
	}
	var latest atomic.Pointer[saved]
	go keepSaving(&latest, kept)
	go func() {
		var read time.Time
		for range time.Tick(room.Step) {
			if file, err := os.Stat(nodeapi.RoomFile); err == nil && !file.ModTime().Equal(read) {
				if fresh, err := system.ReadJSON[nodeapi.RoomConfig](nodeapi.RoomFile); err == nil {
					config, read = fresh, file.ModTime()
				}
			}
			orders, _ := system.ReadJSON[room.Orders](ordersFile) // there may be none
			latest.Store(new(d.tick(context.WithoutCancel(ctx), config, orders, siteClosed())))
		}
	}()
	_, _ = daemon.SdNotify(false, daemon.SdNotifyReady)
	<-ctx.Done()
	return server.Shutdown(context.WithoutCancel(ctx))
}

func siteClosed() bool {
	return slices.ContainsFunc(nodeapi.SwitchNames(), func(name nodeapi.SwitchName) bool {
		file, err := os.Stat(name.File())
		return err == nil && file.Size() > 0
	})
}

func (d *desk) listen() (*http.Server, error) {
	calls := rpc.NewServer()
	balancers, err := tls.Listen("tcp", endpoint(d.config.Self), d.tls)
	if err := errors.Join(err, calls.Register(Calls{d}), os.RemoveAll(nodeapi.RoomSocket)); err != nil {
		return nil, err
	}
	visitors, err := net.Listen("unix", nodeapi.RoomSocket)
	if err := errors.Join(err, os.Chmod(nodeapi.RoomSocket, 0o666)); err != nil {
		return nil, err
	}
	server := &http.Server{Handler: d}
	go func() {
		calls.Accept(balancers)
		log.Fatal("the other balancers can no longer connect")
	}()
	go func() {
		if err := server.Serve(visitors); !errors.Is(err, http.ErrServerClosed) {
			log.Fatal(err)
		}
	}()
	return server, nil
}

// keepSaving is apart from the ticks, which a slow disk must not hold up.
func keepSaving(latest *atomic.Pointer[saved], kept saved) {
	for range time.Tick(time.Second) {
		if next := latest.Load(); next != nil && *next != kept {
			if err := system.WriteJSON(savedFile, next); err != nil {
				log.Print(err)
			} else {
				kept = *next
			}
		}
	}
}

// Order leaves the operator's orders for the daemon, which need not be running yet.
func Order(_ context.Context, orders room.Orders) error { return system.WriteJSON(ordersFile, orders) }

// Heard is when the latest orders that the node knows were given.
func Heard() room.Instant {
	orders, _ := system.ReadJSON[room.Orders](ordersFile) // either may be missing
	kept, _ := system.ReadJSON[saved](savedFile)
	return max(orders.Given, kept.Orders.Given)
}

// View returns the room once its leader follows orders no older than the given ones.
func View(ctx context.Context, given room.Instant) (view nodeapi.RoomView, err error) {
	config, err := system.ReadJSON[nodeapi.RoomConfig](nodeapi.RoomFile)
	if err != nil {
		return view, err
	}
	self := &link{address: config.Self}
	if self.tls, err = mutualTLS(config); err != nil {
		return view, err
	}
	err = wait.Until(ctx, room.Step, func() error {
		news, err := self.call[News](ctx, "Greet", Greeting{Onlooker: true})
		if view = news.View; err == nil && (view.Leader == "" || view.Orders.Given < given) {
			return errNotLeading
		}
		return err
	})
	if self.client != nil {
		self.drop(self.client)
	}
	return view, err
}
